"""Arrays in memory as a recording."""

import math
import reprlib
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pysleep.errors import InputError
from pysleep.io.channels.names import channel_kind
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.io.derived.levels import UNITS
from pysleep.io.recordings.array_recording import ArrayRecording, exact_rate
from pysleep.io.recordings.edf import Channel, Header
from pysleep.io.resampling import as_samples


class Arrays(ArrayRecording):
    """What `from_arrays` gives. A frame is a sample of the fastest channel."""

    def __init__(self, channels: list[Channel], samples: list[np.ndarray], name: str) -> None:
        seconds = [len(row) / channel.rate for channel, row in zip(channels, samples, strict=True)]
        if max(seconds) - min(seconds) >= EPOCH_SECONDS:
            lengths = ", ".join(f"{each.label} {float(time):g} s" for each, time in zip(channels, seconds, strict=True))
            raise InputError(f"The channels differ in length: {lengths}. Check their rates, or fill the rest with NaN.")
        self.name, self._samples, self.header = name, samples, Header(tuple(channels), float(max(seconds)))
        self.frame_rate = max(channel.rate for channel in channels)
        self.frames = math.ceil(max(seconds) * self.frame_rate)

    def __repr__(self) -> str:
        labels = ", ".join(channel.label for channel in self.header.channels)
        return f"<{self.name}: {self.header.duration:g} s of {labels}>"

    def read_frames(self, channels: list[int], first: int, last: int) -> list[np.ndarray]:
        rows = []
        for at in channels:
            start, stop = (
                math.ceil(frame * self.header.channels[at].rate / self.frame_rate) for frame in (first, last)
            )
            row = self._samples[at][start:stop]
            rows.append(np.pad(row, (0, stop - start - len(row)), constant_values=np.nan))
        return rows


def from_arrays(signals: Mapping[str, tuple[ArrayLike, float]], name: str = "arrays") -> Arrays:
    """A recording from {label: (samples, rate in Hz)}, to use wherever a path goes.

    The channels start together, and NaN is a missing sample. SpO2 is in percent and inter-beat intervals are in
    milliseconds; other signals may have any unit, if electrodes that are to be subtracted share it.
    `name` stands for the recording in messages.
    """
    if not (isinstance(signals, Mapping) and signals):
        raise InputError("from_arrays takes {label: (samples, rate in Hz)}, as in {'C4-M1': (samples, 256)}.")
    for label, pair in signals.items():
        if not (isinstance(pair, tuple | list) and len(pair) == 2):
            raise InputError(f"Give the channel {label!r} as (samples, rate in Hz).")
    channels = [plain_channel(label, rate) for label, (_, rate) in signals.items()]
    return Arrays(channels, [as_samples(row, label) for label, (row, _) in signals.items()], name)


def plain_channel(label: str, rate: Any) -> Channel:
    """A channel that is known only by its label and rate, in the usual unit of its kind."""
    if not (isinstance(label, str) and isinstance(rate, Real) and 0.001 <= float(rate) <= 1e6):
        advice = "Give a label, and a rate from 0.001 Hz to 1 MHz."
        raise InputError(f"The channel {label!r} has the rate {reprlib.repr(rate)}. {advice}")
    unit = UNITS.get(channel_kind(label))
    return Channel(label, exact_rate(float(rate)), unit.name if unit else "uV")
