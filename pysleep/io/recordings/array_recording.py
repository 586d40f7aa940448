"""Epochs from recordings that another library decodes, through the same resampler and validity rules as EDF."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from fractions import Fraction

import numpy as np

from pysleep.errors import InputError
from pysleep.io.clock import DAY_SECONDS
from pysleep.io.recordings.edf import Epochs, Header, Signal
from pysleep.io.resampling import SignalEpocher

MAX_DAYS, MAX_RATE = 60, 100_000  # as for EDF, in csrc/include/pysleep/types.hpp

_BLOCK_SECONDS = 1800  # bounds memory
_MARGIN_SECONDS = 120  # read on each side of a span, so that the filter sees what it would in the whole night


class ArrayRecording(ABC):
    name: str
    header: Header
    frames: int  # a frame holds a whole number of samples of every channel
    frame_rate: Fraction

    @abstractmethod
    def read_frames(self, channels: list[int], first: int, last: int) -> Sequence[np.ndarray]:
        """The channels' samples in frames [first, last), in their own units, with NaN in gaps."""

    def read_epochs(
        self,
        signals: Mapping[str, Signal | float],
        epoch_seconds: int = 30,
        threads: int | None = None,
        start: int = 0,
        stop: int | None = None,
    ) -> Epochs:
        wanted = {name: by_position(name, signal, self.header, self.name) for name, signal in signals.items()}
        epochers = {name: SignalEpocher(signal, self.header.channels, epoch_seconds) for name, signal in wanted.items()}
        channels = sorted({at for epocher in epochers.values() for at in epocher.positions})

        epoch_frames = self.frame_rate * Fraction(str(epoch_seconds))
        span = range(self.frames // epoch_frames)[start:stop]
        margin = math.ceil(_MARGIN_SECONDS / epoch_seconds)
        # Reading must begin with an epoch that starts exactly on a frame.
        first_epoch = max(span.start - margin, 0) // epoch_frames.denominator * epoch_frames.denominator
        end = min(math.ceil((span.stop + margin) * epoch_frames), self.frames) if channels else 0
        block = math.ceil(_BLOCK_SECONDS * self.frame_rate)

        pieces: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {name: [] for name in wanted}
        for first in range(int(first_epoch * epoch_frames), end, block):
            arrays = self.read_frames(channels, first, min(first + block, end))
            samples = dict(zip(channels, arrays, strict=True))
            for name, epocher in epochers.items():
                pieces[name].append(epocher.take(samples))

        result = Epochs({}, {})
        keep = slice(span.start - first_epoch, span.stop - first_epoch)
        for name, epocher in epochers.items():
            epochs, valid = zip(*pieces.pop(name), epocher.flush(), strict=True)
            result.signals[name], result.valid[name] = np.concatenate(epochs)[keep], np.concatenate(valid)[keep]
        return result


def by_position(name: str, signal: Signal | float, header: Header, source: str) -> Signal:
    """An entry of `read_epochs`' signals, with positions in the place of labels."""
    labels = [each.label for each in header.channels]

    def position(channel: str | int) -> int:
        if isinstance(channel, str) and channel in labels:
            return labels.index(channel)
        if channel in range(len(labels)):
            return int(channel)
        raise InputError(f"{source}: no channel {channel!r}. It has: {', '.join(labels)}.")

    if not isinstance(signal, Signal):
        signal = Signal(name, rate=signal)
    reference = None if signal.reference is None else position(signal.reference)
    return Signal(position(signal.channel), reference, signal.rate, signal.step)


def check_extent(source: object, rate: float | Fraction, seconds: float) -> None:
    if not (rate <= MAX_RATE and seconds <= MAX_DAYS * DAY_SECONDS):
        raise InputError(f"{source}: its rate or its length is over the limit of {MAX_RATE:,} Hz or {MAX_DAYS} days.")


def exact_rate(rate: float) -> Fraction:
    """The fraction that a rate stored as a float stands for, such as 1000/3 for 333.3333."""
    return Fraction(rate).limit_denominator(1001)
