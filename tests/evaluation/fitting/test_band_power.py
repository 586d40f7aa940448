import numpy as np
import pytest
import torch

from pysleep.data.normaliser import make_track
from pysleep.evaluation.fitting.band_power import band_power


def describe(samples, lookahead=None):
    track = make_track(samples.astype(np.float32), np.ones(len(samples), bool))
    return band_power({"eeg": track}, {"eeg": ["eeg"], "ecg": ["ecg"]}, lookahead, lookahead is not None).epochs


def test_a_tone_lands_in_its_band():
    features = describe(np.sin(2 * np.pi * 10 * np.arange(9000) / 100).reshape(3, -1))
    assert list(features) == ["eeg"]
    assert features["eeg"][1, 7:14].exp().tolist() == pytest.approx([0, 0, 0, 1, 0, 0, 0], abs=1e-3)


@pytest.mark.parametrize("rate", [4, 100])
def test_with_a_lookahead_the_baseline_sees_no_further_than_the_model(rate):
    samples = np.random.default_rng(0).standard_normal((12, 30 * rate))
    before = describe(samples, lookahead=1)["eeg"]
    samples[8:] *= 5
    after = describe(samples, lookahead=1)["eeg"]
    torch.testing.assert_close(after[:7], before[:7])
    assert not torch.allclose(after[7], before[7])
