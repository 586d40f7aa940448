"""How a modality's signal is made from a recording's channels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from pysleep.io.channels.montage import Montage
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.io.derived.band_pass import BandPass
from pysleep.io.derived.beats import BeatIntervals
from pysleep.io.derived.levels import LevelCleaner
from pysleep.io.derived.qrs import LOWEST_ECG_RATE
from pysleep.io.derived.quality import RULES, Judge
from pysleep.io.leads import lead_name
from pysleep.io.modality import Modality
from pysleep.io.recordings.edf import Channel, Signal


class Step(Protocol):
    def push(self, epochs: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One epoch out for each epoch in, depending on none later."""


@dataclass(frozen=True)
class Derivation:
    """Cut `source` into epochs, then `finish` them, in order. Files and streams differ only in how they cut."""

    source: Signal
    steps: Sequence[Step]

    def finish(self, epochs: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        for step in self.steps:
            epochs, valid = step.push(epochs, valid)
        return epochs, valid


def derivations(signal: Modality, montage: Montage, channels: Sequence[Channel]) -> Iterator[dict[str, Derivation]]:
    """The ways to make a signal from a montage, best first. Each has a derivation for every lead, by its name."""
    is_named = signal.is_own and signal.name in montage
    for source in [signal.name] if is_named else signal.kind:
        made = (_derive(signal, source, lead, channels[int(lead.channel)]) for lead in montage.get(source, ()))
        if leads := {lead_name(signal.name, number): way for number, way in enumerate(filter(None, made))}:
            yield leads


def _derive(signal: Modality, source: str, lead: Signal, channel: Channel) -> Derivation | None:
    rate, kind = signal.samples_per_epoch / EPOCH_SECONDS, next(iter(signal.kind), None)
    native = max(math.ceil(channel.rate), 1)  # a whole number, so that epochs hold whole samples
    low, high = signal.readings or (None, None)
    readings = (-math.inf if low is None else low, math.inf if high is None else high)
    steps: list[Step] = []
    if (kind, source) == ("ibi", "ecg"):
        if native < LOWEST_ECG_RATE:
            return None
        lead, steps = replace(lead, rate=native), [BeatIntervals(native, rate, readings)]
    elif (low, high) != (None, None):
        lead, steps = replace(lead, rate=native, step=True), [LevelCleaner(kind, readings, channel, native, rate)]
    else:
        lead = replace(lead, rate=rate, step=signal.level is not None)
    return Derivation(lead, steps + _filter_and_judge(signal, rate))


def _filter_and_judge(signal: Modality, rate: float) -> list[Step]:
    low, high = signal.band or (None, None)
    high = high if high and high < rate / 2 else None  # resampling has then done its work
    steps: list[Step] = [BandPass(low, high, rate)] if low or high else []
    if (rule := RULES.get(signal.quality or "")) and rate >= rule.lowest_rate:
        steps.insert(0 if rule.before_filter else len(steps), Judge(rule))
    return steps
