"""Small recordings whose heartbeats, breathing and saturation are known."""

from fractions import Fraction

import edfio
import numpy as np
from scipy.signal import lfilter

from pysleep.io.recordings.edf import Channel


def heartbeats(seconds, mean=0.9, seed=0):
    rng = np.random.default_rng(seed)
    count = int(seconds / mean * 1.2)
    beats = np.cumsum(mean * (1 + 0.1 * np.sin(np.arange(count) / 3) + rng.normal(0, 0.01, count))) - mean / 2
    return beats[beats < seconds]


def ecg_of(beats, seconds, rate, seed=0):
    """P, Q, R, S and T waves in microvolts, over wander and noise."""
    time = np.arange(round(seconds * rate)) / rate
    ecg = 200 * np.sin(2 * np.pi * 0.2 * time) + np.random.default_rng(seed).normal(0, 15, len(time))
    waves = [(-0.16, 0.025, 120), (-0.03, 0.01, -120), (0, 0.011, 1000), (0.03, 0.01, -250), (0.24, 0.045, 300)]
    for beat in beats:
        near = slice(max(int((beat - 0.4) * rate), 0), int((beat + 0.5) * rate))
        for delay, width, height in waves:
            ecg[near] += height * np.exp(-0.5 * ((time[near] - beat - delay) / width) ** 2)
    return ecg


def true_intervals(beats, epochs, rate=4):
    time = (np.arange(epochs * 30 * rate) + 0.5) / rate
    return np.interp(time, beats[1:], 1000 * np.diff(beats)).reshape(epochs, -1)


def brainwaves(rng, seconds, rate):
    """Noise of unit spread that is mostly slow, as EEG is. White noise would fail the quality rule."""
    pole = np.exp(-2 * np.pi * 2 / rate)
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.normal(size=round(seconds * rate)))


def breathing(seconds, rate, hertz=0.25):
    return np.sin(2 * np.pi * hertz * np.arange(seconds * rate) / rate)


def polysomnogram(seconds=240, seed=0):
    """{label: (samples, rate, unit, physical range)}"""
    rng = np.random.default_rng(seed)
    return {
        "C4": (50 * brainwaves(rng, seconds, 200), 200, "uV", (-500, 500)),
        "M1": (rng.normal(0, 0.01, seconds * 200), 200, "mV", (-0.5, 0.5)),
        "ECG": (ecg_of(heartbeats(seconds, seed=seed), seconds, 256, seed), 256, "uV", (-5000, 5000)),
        "Thorax": (breathing(seconds, 32) + rng.normal(0, 0.05, seconds * 32), 32, "", (-5, 5)),
        "SpO2": (np.rint(94 + 3 * breathing(seconds, 1, 0.01)), 1, "%", (0, 255)),
    }


def write_edf(path, signals, **header):
    stored = [
        edfio.EdfSignal(samples, rate, label=label, physical_dimension=unit, physical_range=limits)
        for label, (samples, rate, unit, limits) in signals.items()
    ]
    edfio.Edf(stored, **header).write(path)
    return path


def channels_of(signals):
    return [Channel(label, Fraction(rate), unit) for label, (_, rate, unit, _) in signals.items()]
