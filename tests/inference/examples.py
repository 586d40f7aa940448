"""Models with random heads, and a small night that holds every signal."""

from functools import cache

import edfio
import numpy as np
import torch

from pysleep.hypnogram import STAGES
from pysleep.inference.model import Model
from pysleep.io.recordings.edf import Channel
from pysleep.models.heads import Head, Output, Task
from pysleep.recipes import configure
from tests.io.physiology import brainwaves, breathing, ecg_of, heartbeats, write_edf

STAGING = Task("stage", (Output("stage", STAGES),))
APNEA = Task("event", (Output("Apnea", ("no", "yes")),))
PER_NIGHT = Task("night", (Output("osa", ("no", "yes")), Output("age")))
EPOCHS = 20  # more than a tiny model's live window


@cache
def model_of(recipe, task=STAGING, size="tiny", modalities=None, inputs=None):
    """Untrained, with a head that is sensitive enough for any slip to show in the probabilities."""
    method, config = configure(recipe, size, {})
    model = Model(method.untrained(config, inputs))
    if task is None:
        return model
    width = model.network.feature_width
    head = Head(task, modalities or model.modalities, width, config.fusion)
    generator = torch.Generator().manual_seed(0)
    for fusion in head.fusions:
        fusion.weight.data = 2 * torch.randn(fusion.weight.shape, generator=generator) / width**0.5
    return model.with_head(head)


def make_signals(epochs=EPOCHS, seed=0):
    """{label: (samples, rate, unit, physical range)}. Amplitudes drift, so that the two normalisations differ."""
    rng, seconds = np.random.default_rng(seed), 30 * epochs

    def noise(rate):
        return brainwaves(rng, seconds, rate) * np.repeat(
            np.geomspace(8, 40, epochs) * rng.uniform(1, 2, epochs), 30 * rate
        )

    return {
        "C4-M1": (noise(256), 256, "uV", (-1000, 1000)),
        "E1-M2": (noise(100), 100, "uV", (-1000, 1000)),
        "ECG": (ecg_of(heartbeats(seconds, seed=seed), seconds, 200, seed), 200, "uV", (-5000, 5000)),
        "Thorax": (breathing(seconds, 25) + noise(25) / 200, 25, "", (-5, 5)),
        "SpO2": (np.rint(94 + 3 * breathing(seconds, 1, 0.01)), 1, "%", (0, 255)),
    }


class Night:
    """A file, and the same samples to push."""

    def __init__(self, path, signals):
        self.path = write_edf(path, signals)
        stored = edfio.read_edf(path, lazy_load_data=False).signals
        self.samples = {signal.label: signal.data.astype(np.float32) for signal in stored}
        self.rates = {label: rate for label, (_, rate, _, _) in signals.items()}
        self.channels = [Channel(label, rate, unit, *limits) for label, (_, rate, unit, limits) in signals.items()]
        self.seconds = min(len(self.samples[label]) // rate for label, rate in self.rates.items())

    def between(self, start, stop, without=()):
        return {
            label: self.samples[label][round(start * rate) : round(stop * rate)].copy()
            for label, rate in self.rates.items()
            if label not in without
        }

    def with_nan(self, start, stop, labels):
        samples = self.between(0, self.seconds)
        for label in labels:
            samples[label][start * self.rates[label] : stop * self.rates[label]] = np.nan
        return samples


def play(stream, pushes):
    return [epoch for chunks in pushes for epoch in stream.push(chunks)] + stream.flush()


def probabilities(epochs):
    return np.array([epoch.probabilities for epoch in epochs])


def assert_same(epochs, expected, tolerance=1e-4):
    """`expected` is a Hypnogram, or another stream's epochs."""
    wanted = probabilities(expected) if isinstance(expected, list) else expected.probabilities
    assert [epoch.onset for epoch in epochs] == list(range(0, 30 * len(wanted), 30))
    np.testing.assert_allclose(probabilities(epochs), wanted, atol=tolerance, rtol=0)
