"""The random processes that every simulated signal is built from."""

import numpy as np
from scipy import fft, signal

_FRAME_SECONDS = 2


def drift(rng: np.random.Generator, seconds: int, columns: int, memory: float) -> np.ndarray:
    """Unit-variance wander, (seconds, columns), that forgets its past over `memory` seconds."""
    keep = np.exp(-1 / memory)
    steps = rng.standard_normal((seconds, columns))
    steps[1:] *= np.sqrt(1 - keep**2)
    return signal.lfilter([1], [1, -keep], steps, axis=0)


def frequencies(rate: int) -> np.ndarray:
    """The frequencies at which `shaped_noise` takes its spectrum."""
    return fft.rfftfreq(_FRAME_SECONDS * rate, 1 / rate)


def bump(rate: int, centre: float, width: float) -> np.ndarray:
    """A spectral peak of unit power."""
    shape = np.exp(-0.5 * ((frequencies(rate) - centre) / width) ** 2)
    shape[0] = 0
    return shape / shape.sum()


def shaped_noise(rng: np.random.Generator, power: np.ndarray, rate: int) -> np.ndarray:
    """Noise whose spectrum is `power` (seconds, frequencies), from overlapping frames so that no seam shows."""
    seconds, bins = power.shape
    spectrum = rng.standard_normal((seconds, 2 * bins), dtype=np.float32).view(np.complex64)
    frames = fft.irfft(spectrum * np.sqrt(power, dtype=np.float32), norm="forward")
    frames *= signal.windows.cosine(_FRAME_SECONDS * rate).astype(np.float32) / 2
    return (frames[:, :rate] + np.roll(frames[:, rate:], 1, axis=0)).ravel()


def happenings(rng: np.random.Generator, per_minute: np.ndarray) -> np.ndarray:
    """Random times in seconds, at a rate that is given for each second."""
    seconds = np.flatnonzero(rng.random(len(per_minute)) < per_minute / 60)
    return seconds + rng.random(len(seconds))


def add_waves(samples: np.ndarray, rate: int, onsets: np.ndarray, waves: np.ndarray) -> None:
    """Add each row of `waves` at its onset, in place. Waves that would cross either end are dropped."""
    where = (onsets * rate).astype(int)[:, None] + np.arange(waves.shape[1])
    inside = (where[:, 0] >= 0) & (where[:, -1] < len(samples))
    np.add.at(samples, where[inside].ravel(), waves[inside].astype(samples.dtype).ravel())


def stretch(per_second: np.ndarray, rate: int) -> np.ndarray:
    """Interpolate one value a second up to `rate`."""
    values = per_second.astype(np.float32)
    slope = np.diff(values, append=values[-1:])
    return (values[:, None] + slope[:, None] * (np.arange(rate, dtype=np.float32) / rate)).ravel()
