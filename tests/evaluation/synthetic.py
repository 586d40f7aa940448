"""Probes on features that a test makes up."""

import numpy as np
import torch

from pysleep.evaluation.fitting.linear_probe import LinearProbe
from pysleep.evaluation.fitting.store import FeatureStore
from pysleep.evaluation.report.outcome import Outcome
from pysleep.evaluation.splits import Labelled
from pysleep.inference.features import Features
from pysleep.models.heads import Output, Task

STAGING = Task("stage", (Output("stage", ("W", "N1", "N2", "N3", "REM")),))
YES_OR_NO = Output("ill", ("no", "yes"))


def labelled(task, labels, person=None, site=None, covariates=None):
    labels = [np.asarray(each, np.float32).reshape(-1, len(task.outputs)) for each in labels]
    person = np.arange(len(labels)) if person is None else person
    site = np.zeros(len(labels), int) if site is None else site
    return Labelled(task, labels, person, site, np.zeros((len(labels), 0)) if covariates is None else covariates)


def probe_on(nights, features, **options):
    """`features[night]` is {modality: (rows, width)}, with NaN rows where it is unusable."""

    def extract(night, rows, view):
        own = {name: torch.tensor(values[rows], dtype=torch.float32) for name, values in features[night].items()}
        valid = {name: values.isfinite().all(-1) for name, values in own.items()}
        return Features({name: values.nan_to_num() for name, values in own.items()}, valid)

    names = sorted({name for night in features for name in night})
    width = next(iter(features[0].values())).shape[1]
    return LinearProbe(nights, FeatureStore(extract, nights.labels, names, width, ""), **options)


def estimates(probe, predictions):
    return {name: score.value for name, score in Outcome(probe.labelled, predictions).scores.items()}


def cross_validated(probe, splits=None):
    splits = splits or probe.labelled.folds(3, seed=0)
    return estimates(probe, probe.run(splits, probe.store.modalities, 0).predictions)


def staged_nights(noise, people=9, epochs=200, width=12, seed=0):
    """Each modality sees the stage through its own code, under its own amount of noise."""
    rng = np.random.default_rng(seed)
    stages = rng.integers(5, size=(people, epochs))
    codes = {name: rng.standard_normal((5, width)) for name in noise}
    features = [
        {name: 3 + codes[name][night] + size * rng.standard_normal((epochs, width)) for name, size in noise.items()}
        for night in stages
    ]
    return labelled(STAGING, stages), features
