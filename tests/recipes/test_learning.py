"""A falling loss is not enough: pretraining must make the learned features better, on people whom it has not met."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pysleep


def test_eeg_and_heartbeats_teach_each_other_about_sleep_stages(tmp_path):
    nights = pysleep.scan(pysleep.simulate(tmp_path, people=10, hours=1.5, sites=1, seed=3))
    settings = {"modalities": ["ibi", "eeg"], "steps": 120, "window": 16, "precision": "fp32", "validations": 1}
    model = pysleep.pretrain(nights[:6], size="tiny", **settings)
    labels = [night[2].numpy() for night in model.dataset(nights, target="stage")]

    def auroc(encoder, name):
        learned = [encoder.embed(row, modalities=name)[:, : model.config.features] for _, row in nights.iterrows()]
        x, y = (np.concatenate(each) for each in (learned, labels))
        known, trains = np.isfinite(x).all(1) & (y >= 0), np.arange(len(y)) < sum(map(len, labels[:6]))
        head = make_pipeline(StandardScaler(), LogisticRegression(C=0.01)).fit(x[known & trains], y[known & trains])
        return roc_auc_score(y[known & ~trains], head.predict_proba(x[known & ~trains]), multi_class="ovr")

    assert np.mean([auroc(model, name) - auroc(model.untrained(), name) for name in model.modalities]) > 0.02
