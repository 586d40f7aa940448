"""Breathing, the heartbeat that it sways, and the oxygen that follows it."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

from pysleep.simulator.noise import add_waves, drift, stretch
from pysleep.simulator.physiology import Night

_LUNG_TO_FINGER_SECONDS = 14


@dataclass(frozen=True)
class Breathing:
    rate: int
    phase: np.ndarray
    depth: np.ndarray
    obstruction: np.ndarray


def breathe(rng: np.random.Generator, night: Night, rate: int) -> Breathing:
    pace, depth = night.traits["breath_unrest"] * drift(rng, night.seconds, 2, memory=6).T
    hz = stretch(night.traits["breath_rate"] / 60 * np.exp(0.6 * pace), rate)
    phase = 2 * np.pi * np.cumsum(hz, dtype=float) / rate
    return Breathing(
        rate, phase, stretch(np.exp(depth) * (1 + 0.6 * night.arousal), rate), stretch(night.obstruction, rate)
    )


def airflow(breathing: Breathing) -> np.ndarray:
    wave = np.cos(breathing.phase) + 0.2 * np.cos(2 * breathing.phase + 0.6)
    return breathing.depth * (1 - breathing.obstruction) * wave


def belt(breathing: Breathing, paradox: float) -> np.ndarray:
    """Effort goes on against a closed airway, and the chest then moves `paradox` radians out of step."""
    wave = np.sin(breathing.phase - paradox * breathing.obstruction)
    return breathing.depth * (1 - 0.5 * breathing.obstruction) * wave


def heartbeats(rng: np.random.Generator, night: Night, breathing: Breathing) -> np.ndarray:
    """Times of the R peaks: a beat falls each time the integral of the heart rate passes a whole number."""
    slow = night.traits["slow_swing"] * 1.3 * gaussian_filter1d(drift(rng, night.seconds, 1, memory=6)[:, 0], 1.5)
    hz = night.traits["heart_rate"] / 60 * np.exp(slow + 0.12 * night.arousal - 0.06 * night.obstruction)
    sway = 1 + 1.4 * stretch(night.traits["vagal_swing"], breathing.rate) * np.sin(breathing.phase)
    count = np.cumsum(stretch(hz, breathing.rate) * sway) / breathing.rate
    return np.interp(np.arange(1, int(count[-1])), count, np.arange(len(count)) / breathing.rate)


def ecg(night: Night, breathing: Breathing, beats: np.ndarray, rate: int) -> np.ndarray:
    """A PQRST complex at every beat, in microvolts. Its height follows the breath."""
    lead_in, shifts = 0.25, 16
    # A beat falls between samples, so there is a template for each fraction of a sample.
    time = (np.arange(int(0.7 * rate)) - np.arange(shifts)[:, None] / shifts) / rate - lead_in
    waves = ((0.1, -0.16, 0.025), (-0.12, -0.03, 0.01), (1, 0, 0.012), (-0.22, 0.03, 0.011))
    height, centre, width = np.array([*waves, (night.person.t_wave, 0.25, 0.05)]).T
    templates = (np.exp(-0.5 * ((time[..., None] - centre) / width) ** 2) @ height).astype(np.float32)
    onsets = beats - lead_in
    heights = 900 * (1 + 0.08 * np.sin(breathing.phase[(beats * breathing.rate).astype(int)], dtype=np.float32))
    samples = np.zeros(night.seconds * rate, dtype=np.float32)
    add_waves(samples, rate, onsets, heights[:, None] * templates[(onsets * rate % 1 * shifts).astype(int)])
    return samples


def spo2(rng: np.random.Generator, night: Night) -> np.ndarray:
    """Whole percent, once a second. It falls through an apnea, and the finger learns of it late."""
    debt = lfilter(np.append(np.zeros(_LUNG_TO_FINGER_SECONDS), 0.07), [1, -0.93], night.obstruction**2)
    wander = drift(rng, night.seconds, 1, memory=400)[:, 0] + 0.6 * drift(rng, night.seconds, 1, memory=15)[:, 0]
    return np.clip(np.round(night.person.resting_spo2 + 0.7 * wander - rng.uniform(6, 12) * debt), 60, 100)
