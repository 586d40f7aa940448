"""A linear probe on a large synthetic cohort: `python -m bench.evaluation.probe [NIGHTS ...]`.

The features have the shape of a `small` Omni-Sleep model's. Each size stores its features, fits on four fifths of
the people (choosing the penalty too), predicts the rest and bootstraps the metrics.
"""

import argparse
import resource
import time

import numpy as np
import torch

from pysleep.evaluation.fitting.linear_probe import LinearProbe
from pysleep.evaluation.fitting.store import FeatureStore
from pysleep.evaluation.report.outcome import Outcome
from pysleep.inference.features import Features
from tests.evaluation.synthetic import STAGING, labelled

EPOCHS, HIDDEN, MODALITIES = 1000, 24, ("eeg", "eog", "emg", "ecg", "resp")


def run(count, width):
    """Features mix a few hidden causes, so that they are as correlated as real embeddings, and people differ."""
    torch.manual_seed(0)
    nights = labelled(STAGING, np.random.default_rng(0).integers(5, size=(count, EPOCHS)))
    codes, mixing = 0.25 * torch.randn(len(MODALITIES), 5, HIDDEN), torch.randn(len(MODALITIES), HIDDEN, width)
    noise = 0.3 * torch.randn(len(MODALITIES), 50 * EPOCHS, width)

    def extract(night, rows, view):
        hidden = codes[:, torch.from_numpy(nights.labels[night][:, 0]).long()]
        hidden += torch.randn_like(hidden) + 0.5 * torch.randn_like(hidden[:, :1])
        start = int(torch.randint(49 * EPOCHS, ()))
        features = torch.baddbmm(noise[:, start : start + EPOCHS], hidden, mixing)
        valid = dict.fromkeys(MODALITIES, torch.ones(EPOCHS, dtype=torch.bool))
        return Features(dict(zip(MODALITIES, features, strict=True)), valid)

    probe = LinearProbe(nights, FeatureStore(extract, nights.labels, MODALITIES, width, ""))
    split = nights.folds(5, seed=0)[:1]
    probe.prepare(split)
    wall, cpu = time.perf_counter(), time.process_time()
    kappa = Outcome(nights, probe.run(split, MODALITIES, 0).predictions).scores["kappa"].value
    return time.perf_counter() - wall, time.process_time() - cpu, kappa


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nights", type=int, nargs="*", default=[250, 1000, 2000])
    parser.add_argument("--width", type=int, default=192, help="features per modality; 512 for `base`")
    arguments = parser.parse_args()
    print(f"Target: 2,000,000 epochs in minutes and under 8 GB, in linear time. Threads: {torch.get_num_threads()}")
    print(f"{'epochs':>10} {'seconds':>8} {'CPU s':>8} {'s/million':>10} {'peak GB':>8} {'kappa':>6}")
    for count in arguments.nights:
        wall, cpu, kappa = run(count, arguments.width)
        peak, epochs = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, count * EPOCHS
        print(f"{epochs:10,} {wall:8.1f} {cpu:8.1f} {wall / epochs * 1e6:10.1f} {peak:8.2f} {kappa:6.3f}", flush=True)
