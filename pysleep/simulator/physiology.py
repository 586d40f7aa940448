"""The hidden state of a sleeper, second by second. Every signal is a noisy view of it."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from pysleep.hypnogram import STAGES
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.simulator.noise import drift, happenings

WAKE, N1, N2, N3, REM = range(5)
_CYCLE_EPOCHS = 180

# Typical values in W, N1, N2, N3 and REM; then the log spread between people, and within a night.
_TRAITS = {
    "delta": ((9, 11, 16, 30, 10), 0.22, 0.22),  # microvolts
    "theta": ((5, 7, 7.5, 8, 7), 0.22, 0.20),
    "alpha": ((9, 5, 4, 3.5, 4.5), 0.35, 0.25),
    "sigma": ((2.5, 2.4, 2.8, 2.6, 2.1), 0.25, 0.20),
    "beta": ((5, 3.8, 3, 2.4, 3.6), 0.28, 0.22),
    "chin": ((11, 7, 6, 5.5, 3.2), 0.40, 0.35),
    "slow_eyes": ((14, 20, 8, 6, 11), 0.30, 0.35),
    "spindles": ((0.03, 0.15, 3, 1.2, 0.04), 0.35, 0.30),  # a minute
    "k_complexes": ((0.02, 0.1, 1.6, 1.2, 0.03), 0.30, 0.30),
    "saccades": ((4, 0.4, 0.1, 0.05, 7), 0.35, 0.70),
    "blinks": ((5, 0.2, 0.03, 0.02, 0.05), 0.40, 0.60),
    "heart_rate": ((71, 66, 62, 60, 67), 0.10, 0.03),
    "breath_rate": ((16, 14.8, 14, 13.6, 16), 0.12, 0.04),
    "vagal_swing": ((0.02, 0.026, 0.036, 0.046, 0.018), 0.30, 0.20),  # fractions
    "slow_swing": ((0.05, 0.04, 0.028, 0.016, 0.055), 0.25, 0.20),
    "breath_unrest": ((0.28, 0.17, 0.1, 0.06, 0.25), 0.25, 0.25),
}
_TYPICAL = np.log([values for values, _, _ in _TRAITS.values()]).T
_BETWEEN, _WITHIN = np.array([spreads for _, *spreads in _TRAITS.values()]).T
_CHANGE_PER_DECADE = {"delta": -0.05, "spindles": -0.1, "vagal_swing": -0.12, "beta": 0.04}
_CHANGE_IF_FEMALE = {"sigma": 0.12, "heart_rate": 0.04}
_APNEA_RISK = np.array([0, 1.3, 1, 0.4, 1.5])


@dataclass(frozen=True)
class Person:
    age: int
    sex: str
    osa: bool
    apneas_per_hour: float
    traits: np.ndarray  # log values, (stages, traits)
    alpha_hz: float
    spindle_hz: float
    resting_spo2: float
    t_wave: float  # height, as a fraction of the R wave


@dataclass(frozen=True)
class Night:
    person: Person
    stages: np.ndarray  # one an epoch
    apneas: np.ndarray  # (events, 2): onset and duration in seconds
    traits: dict[str, np.ndarray]  # these three hold one value a second
    obstruction: np.ndarray  # 0 to 1
    arousal: np.ndarray  # 0 to about 1

    @property
    def seconds(self) -> int:
        return len(self.stages) * EPOCH_SECONDS


def draw_person(rng: np.random.Generator, osa: bool) -> Person:
    age = int(np.clip(rng.normal(56 if osa else 48, 14), 18, 88))
    sex = "F" if rng.random() < (0.4 if osa else 0.6) else "M"
    level = _BETWEEN * rng.standard_normal(len(_TRAITS))
    level += [_CHANGE_PER_DECADE.get(name, 0) * (age - 50) / 10 for name in _TRAITS]
    level += [_CHANGE_IF_FEMALE.get(name, 0) * (sex == "F") for name in _TRAITS]
    centre = _TYPICAL.mean(axis=0)
    contrast = rng.lognormal(0, 0.15, len(_TRAITS))
    return Person(
        age=age,
        sex=sex,
        osa=osa,
        apneas_per_hour=rng.uniform(18, 45) if osa else rng.uniform(1, 7),
        traits=centre + level + contrast * (_TYPICAL - centre),
        alpha_hz=rng.normal(10 - 0.015 * (age - 50), 0.6),
        spindle_hz=rng.normal(13.2, 0.6),
        resting_spo2=rng.normal(95 if osa else 96, 0.9),
        t_wave=rng.uniform(0.12, 0.32),
    )


def draw_night(rng: np.random.Generator, person: Person, epochs: int) -> Night:
    stages = _draw_stages(rng, person, epochs)
    by_second = np.repeat(stages, EPOCH_SECONDS)
    seconds = len(by_second)
    apneas = _draw_apneas(rng, person, by_second)

    obstruction = np.zeros(seconds)
    for onset, duration in apneas:
        obstruction[onset : onset + duration] = rng.uniform(0.55, 0.97)
    startles = np.zeros(seconds)
    startles[happenings(rng, np.where(by_second == WAKE, 0.6, 0.12)).astype(int)] = 1
    startles[apneas.sum(axis=1)] = rng.uniform(0.3, 1, len(apneas))
    arousal = np.convolve(startles, np.hanning(12))[:seconds]

    # The body lies between stages and wanders. All signals share this blend, and no scorer could undo it.
    blend = gaussian_filter1d(np.eye(len(STAGES))[by_second], 10, axis=0)
    blend *= 0.85
    blend += 0.024 * np.exp(1.1 * drift(rng, seconds, len(STAGES), memory=70))
    blend[:, WAKE] += arousal
    blend /= blend.sum(axis=1, keepdims=True)
    wander = 0.75 * drift(rng, seconds, len(_TRAITS), memory=40) + 0.65 * drift(rng, seconds, len(_TRAITS), memory=900)
    traits = np.exp(blend @ person.traits + _WITHIN * wander).astype(np.float32)
    named = dict(zip(_TRAITS, traits.T, strict=True))
    return Night(person, stages, apneas, named, gaussian_filter1d(obstruction, 1.5), arousal)


def _draw_stages(rng: np.random.Generator, person: Person, epochs: int) -> np.ndarray:
    """Cycles of about 90 minutes, with deep sleep early and REM late. A shorter night is one squeezed cycle."""
    cycles = max(1, round(epochs / _CYCLE_EPOCHS))
    bouts, shares = [], []
    for cycle in range(cycles):
        late = (cycle + 0.5) / cycles
        deep = 0.36 * (1 - late) * np.exp(-(person.age - 50) / 90)
        plan = [(WAKE, 0.14 if cycle == 0 else 0.06), (N1, 0.05), (N2, 0.22), (N3, 0.7 * deep), (N2, 0.03)]
        plan += [(N3, 0.3 * deep), (N2, 0.15), (REM, 0.08 + 0.22 * late)]
        bouts += [stage for stage, _ in plan]
        shares += [share * rng.lognormal(0, 0.3) for _, share in plan]
    ends = np.round(np.cumsum(shares) / np.sum(shares) * epochs).astype(int)
    stages = np.repeat(bouts, np.diff(ends, prepend=0)).astype(np.int8)

    for start in np.flatnonzero(rng.random(epochs) < (0.025 if person.osa else 0.015)):
        if stages[start] != WAKE:
            awakening = np.repeat([WAKE, N1], rng.integers(1, 3, 2))[: epochs - start]
            stages[start : start + len(awakening)] = awakening
    # Nobody drops from wake or N1 straight into deep sleep.
    stages[1:][(stages[1:] == N3) & (stages[:-1] <= N1)] = N2
    return stages


def _draw_apneas(rng: np.random.Generator, person: Person, stages: np.ndarray) -> np.ndarray:
    """Apneas come in runs, and each leaves time to recover."""
    risk = _APNEA_RISK[stages] * np.exp(0.8 * drift(rng, len(stages), 1, memory=600)[:, 0])
    apneas, free_from = [], 0
    for onset in happenings(rng, risk * person.apneas_per_hour / 60).astype(int):
        duration = int(rng.integers(12, 40))
        if onset >= free_from and onset + duration < len(stages):
            apneas.append((onset, duration))
            free_from = onset + duration + 15
    return np.array(apneas, dtype=int).reshape(-1, 2)
