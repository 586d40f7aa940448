"""EEG, EOG and chin EMG, in microvolts."""

import numpy as np

from pysleep.simulator.noise import add_waves, bump, frequencies, happenings, shaped_noise
from pysleep.simulator.physiology import Night


def eeg(rng: np.random.Generator, night: Night, rate: int) -> np.ndarray:
    """Rhythms over a 1/f floor, with spindles and K-complexes."""
    peaks = {"delta": (1, 1), "theta": (5.5, 1.6), "alpha": (night.person.alpha_hz, 0.8), "sigma": (13.5, 1.5)}
    peaks |= {"beta": (21, 5), "chin": (45, 14)}
    shapes = np.array([bump(rate, *peak) for peak in peaks.values()], dtype=np.float32)
    shapes[-1] *= 0.05  # a little muscle reaches the scalp
    floor = (25 / (1 + frequencies(rate)) ** 1.7).astype(np.float32)
    samples = shaped_noise(rng, np.stack([night.traits[name] for name in peaks], axis=1) ** 2 @ shapes + floor, rate)

    time = np.arange(2 * rate) / rate - 1
    onsets = happenings(rng, night.traits["spindles"])
    height, width, hz = rng.normal((20, 0.25, night.person.spindle_hz), (5, 0.04, 0.3), (len(onsets), 3)).T[..., None]
    add_waves(samples, rate, onsets, height * np.exp(-0.5 * (time / width) ** 2) * np.sin(2 * np.pi * hz * time))

    onsets = happenings(rng, night.traits["k_complexes"])
    k_complex = 0.6 * np.exp(-0.5 * ((time - 0.2) / 0.22) ** 2) - np.exp(-0.5 * ((time + 0.2) / 0.12) ** 2)
    add_waves(samples, rate, onsets, rng.uniform(45, 100, (len(onsets), 1)) * k_complex)
    return samples


def eog(rng: np.random.Generator, night: Night, rate: int, brain: np.ndarray) -> np.ndarray:
    """Slow rolling, rapid eye movements and blinks, over the part of the EEG that reaches the eyes."""
    rolling = night.traits["slow_eyes"][:, None] ** 2 * bump(rate, 0.3, 0.3).astype(np.float32)
    samples = 0.3 * brain + shaped_noise(rng, rolling + (20 / (1 + frequencies(rate)) ** 1.5).astype(np.float32), rate)

    time = np.arange(2 * rate) / rate
    onsets = happenings(rng, night.traits["saccades"])
    saccade = (1 - np.exp(-time / 0.04)) * np.exp(-time / 0.4)
    add_waves(samples, rate, onsets, rng.normal(0, 90, (len(onsets), 1)) * saccade)

    onsets = happenings(rng, night.traits["blinks"])
    add_waves(samples, rate, onsets, rng.uniform(50, 130, (len(onsets), 1)) * np.exp(-0.5 * ((time - 0.4) / 0.08) ** 2))
    return samples


def emg(rng: np.random.Generator, night: Night, rate: int) -> np.ndarray:
    """Muscle tone, with bursts on arousal and twitches that come with rapid eye movements."""
    tone = night.traits["chin"] * (1 + 1.5 * night.arousal)
    samples = np.diff(rng.standard_normal(night.seconds * rate + 1, dtype=np.float32))
    samples *= np.repeat((tone / np.sqrt(2)).astype(np.float32), rate)
    onsets = happenings(rng, 0.2 * night.traits["saccades"])
    add_waves(samples, rate, onsets, rng.normal(0, 25, (len(onsets), rate // 4)) * np.hanning(rate // 4))
    return samples
