import numpy as np
import pandas as pd

import pysleep
from pysleep.evaluation.baselines import Demographics
from pysleep.evaluation.report.outcome import Outcome
from pysleep.models.heads import Output, Task
from tests.evaluation.synthetic import YES_OR_NO, labelled


def test_demographics_use_age_for_a_diagnosis_and_never_to_predict_age():
    age = np.random.default_rng(0).uniform(20, 80, 60)
    table = pd.DataFrame({"age": age, "sex": ["F", "M", None] * 20, "site": None})
    nights = labelled(Task("night", (YES_OR_NO, Output("age"))), np.column_stack([age > 50, age]))
    predictions = Demographics(table, nights).run(nights.folds(2, seed=0), [], 0).predictions
    scores = Outcome(nights, predictions).scores
    assert scores["ill/auroc"].value > 0.95
    assert scores["age/mae"].value > 12


def test_the_summaries_are_a_baseline_for_any_recipe(model, nights):
    report = pysleep.probe(model, nights[:6], test=nights[6:], modalities="CNS")
    assert report.baselines["summaries"]["kappa"] > report.baselines["untrained"]["kappa"] + 0.1
    assert f"ridge penalty: {report.setup['penalties']['stage']:.2g}" in str(report)
