"""The signals that recipes ask for by name, and how each is made from a recording's channels."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from pysleep.errors import InputError
from pysleep.io.channels.montage import SOURCES
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.io.derived.beats import BeatIntervals
from pysleep.io.derived.breathing import BreathingFilter
from pysleep.io.derived.levels import IBI, SPO2, LevelCleaner
from pysleep.io.derived.qrs import LOWEST_ECG_RATE
from pysleep.io.recordings.edf import Channel, Signal

# Each name's sources, best first.
MADE_FROM = {source: (source,) for source in SOURCES} | {
    "belt": ("abdomen", "thorax"),
    "resp": ("abdomen", "thorax", "airflow"),
    "ibi": ("ibi", "ecg"),
}
_LEVELS = {"spo2": SPO2, "ibi": IBI}


class Step(Protocol):
    def push(self, epochs: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One epoch out for each epoch in, depending on none later."""


@dataclass(frozen=True)
class Derivation:
    """Cut `source` into epochs, then `finish` them, in order. Files and streams differ only in how they cut."""

    source: Signal
    step: Step | None = None

    def finish(self, epochs: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.step.push(epochs, valid) if self.step else (epochs, valid)


def derivations(
    name: str, rate: float, montage: Mapping[str, Signal], channels: Sequence[Channel]
) -> Iterator[Derivation]:
    """The ways to make a signal from a montage, best first."""
    for source in MADE_FROM[name]:
        if source not in montage:
            continue
        signal = montage[source]
        channel = channels[int(signal.channel)]
        native = max(math.ceil(channel.rate), 1)  # a whole number, so that epochs hold whole samples
        if source in _LEVELS:
            cleaner = LevelCleaner(_LEVELS[source], channel, native, rate)
            yield Derivation(replace(signal, rate=native, step=True), cleaner)
        elif name == "ibi":
            if native >= LOWEST_ECG_RATE:
                yield Derivation(replace(signal, rate=native), BeatIntervals(native, rate))
        else:
            yield Derivation(replace(signal, rate=rate), BreathingFilter(rate) if name == "resp" else None)


def check_rates(rates: Mapping[str, float]) -> None:
    for name, rate in rates.items():
        if name not in MADE_FROM:
            raise InputError(f"There is no signal {name!r}. Choose from: {', '.join(MADE_FROM)}.")
        samples = rate * EPOCH_SECONDS
        if not 1 <= samples < math.inf or not math.isclose(samples, round(samples)):
            raise InputError(f"{name} at {rate} Hz does not give a whole number of samples in {EPOCH_SECONDS} s.")
        if name == "resp" and rate < 2:
            raise InputError(f"resp needs at least 2 Hz, not {rate}.")
