import numpy as np
import pytest
from scipy import signal

from pysleep.io.derived.band_pass import BandPass


@pytest.mark.parametrize(
    ("low", "high", "design"),
    [(0.3, None, (4, 0.3, "highpass")), (None, 35, (4, 35, "lowpass")), (0.05, 0.8, (2, (0.05, 0.8), "bandpass"))],
)
def test_pushes_of_any_length_give_what_scipy_gives(low, high, design):
    epochs = 20 + np.random.default_rng(0).standard_normal((5, 3000), np.float32)
    sections, step = signal.butter(*design, fs=100, output="sos"), BandPass(low, high, 100)
    expected, _ = signal.sosfilt(sections, epochs.ravel(), zi=signal.sosfilt_zi(sections) * epochs[0].mean())
    found = [step.push(part, np.ones(len(part), bool))[0] for part in np.split(epochs, [1, 1, 4])]
    np.testing.assert_allclose(np.concatenate(found).ravel(), expected, rtol=1e-6, atol=1e-6)
