"""Reads EDF, EDF+, BDF and BDF+ into epochs. The work is done in csrc/; docs/core.md gives the rules."""

import datetime
import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from numbers import Integral
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from pysleep import _core
from pysleep._core import microvolts_per_unit as microvolts_per_unit
from pysleep.errors import InputError, InputWarning
from pysleep.io.exact import Number, exact, parts
from pysleep.io.recordings.gzipped import call_unpacked
from pysleep.io.refusals import brief_refusals


@dataclass(frozen=True)
class Channel:
    """A signal as it was recorded. The rate is in Hz, and the limits are in `unit`."""

    label: str
    rate: Fraction
    unit: str = ""
    physical_min: float = -math.inf
    physical_max: float = math.inf
    stated_kind: str = ""  # by a BIDS sidecar or MNE: eeg, eog, emg, ecg, ppg or other
    is_bad: bool = False  # likewise

    def __post_init__(self) -> None:
        object.__setattr__(self, "rate", exact(self.rate, f"the rate of {self.label!r}"))


@dataclass(frozen=True)
class Signal:
    """A signal to read: `channel` less `reference`, each a label or a position in the header's channels.

    `rate` is in Hz, and the channel's own by default. A `step` signal, such as SpO2, is held or averaged instead of
    filtered, and may be steady.
    """

    channel: str | int
    reference: str | int | None = None
    rate: Number | None = None
    step: bool = False


@dataclass(frozen=True)
class Header:
    """`duration` is in elapsed seconds, gaps included. The start is that of the first sample, or None if withheld."""

    channels: tuple[Channel, ...]
    duration: float
    start_time: datetime.time | None = None
    start_date: datetime.date | None = None
    gaps: tuple[tuple[float, float], ...] = ()  # where each starts and stops, in seconds
    cropped: float = 0  # seconds that MNE cut off before the first sample


class Annotation(NamedTuple):
    """Times are in seconds, the onset from the first sample. An annotation with no duration has 0."""

    onset: float
    duration: float
    text: str


@dataclass(frozen=True, eq=False)
class Epochs:
    """By name: float32 (epochs, samples), in microvolts for any voltage, and bool (epochs,)."""

    signals: dict[Any, np.ndarray]
    valid: dict[Any, np.ndarray]


def read_header(path: str | PathLike[str]) -> Header:
    """The channels, length and start of a recording, without reading its samples. Patient fields are left out."""
    with brief_refusals(path):
        fields, duration, nanoseconds, date, gaps, notes = call_unpacked(_core.read_header, path)
    _warn(notes)
    channels = tuple(Channel(label, Fraction(*rate), unit, low, high) for label, rate, unit, low, high in fields)
    time = None
    if nanoseconds is not None:
        time = (datetime.datetime.min + datetime.timedelta(microseconds=nanoseconds // 1000)).time()
    return Header(channels, duration, time, datetime.date(*date) if date else None, tuple(gaps))


def read_annotations(path: str | PathLike[str], records: int | None = None) -> list[Annotation]:
    """The annotations of an EDF+ or BDF+ file, in order of onset. For a quick look, only its first `records`."""
    with brief_refusals(path):
        count = None if records is None else _count(records, "records")
        fields, notes = call_unpacked(_core.read_annotations, path, count)
    _warn(notes)
    return [Annotation(*annotation) for annotation in fields]


def read_epochs(
    path: str | PathLike[str],
    signals: Mapping[Any, Signal | Number | None],
    epoch_seconds: Number = 30,
    threads: int | None = None,
    start: int = 0,
    stop: int | None = None,
    *,
    seconds: tuple[Number, Number | None] | None = None,
) -> Epochs:
    """Reads `signals`, each `name: Signal` or `label: rate`, resampled and cut into whole epochs.

    Part of a recording is asked for by epoch number, from `start` up to `stop`, or as `seconds=(start, stop)` from the
    first sample. Either way the samples equal those of a whole read. `threads` defaults to the cores available.
    """
    if not isinstance(signals, Mapping):
        raise InputError(f"signals must map each label to a rate, or each name to a Signal, not be {signals!r}")
    if seconds is None:
        length = exact(epoch_seconds, "epoch_seconds")
        seconds = _count(start, "start") * length, None if stop is None else _count(stop, "stop") * length
    elif start != 0 or stop is not None:
        raise InputError("give the range either in epochs, as start and stop, or as seconds, not both")
    with brief_refusals(path):
        arrays, notes = call_unpacked(
            _core.read_epochs,
            path,
            [_fields(name, signal) for name, signal in signals.items()],
            parts(epoch_seconds, "epoch_seconds"),
            0 if threads is None else _count(threads, "threads", least=1),
            parts(seconds[0], "the start"),
            None if seconds[1] is None else parts(seconds[1], "the stop"),
        )
    _warn(notes)
    named = dict(zip(signals, arrays, strict=True))
    return Epochs({name: pair[0] for name, pair in named.items()}, {name: pair[1] for name, pair in named.items()})


def to_half(samples: np.ndarray) -> np.ndarray:
    """The same as `astype(np.float16)` on float32 samples, in vector code: NumPy converts one value at a time."""
    flat = np.require(samples, np.float32, ["C", "A"]).ravel()
    return _core.half_bits(flat).view(np.float16).reshape(samples.shape)


def _fields(name: Any, wanted: Signal | Number | None) -> "_core._Signal":
    signal = wanted if isinstance(wanted, Signal) else Signal(name, rate=wanted)
    return (
        _label_or_position(signal.channel),
        None if signal.reference is None else _label_or_position(signal.reference),
        None if signal.rate is None else parts(signal.rate, f"the rate of {name!r}"),
        bool(signal.step),
    )


def _label_or_position(channel: str | int) -> str | int:
    return channel if isinstance(channel, str) else _count(channel, "a channel that is not a label")


def _count(value: Any, name: str, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) < 2**31:
        raise InputError(f"{name} must be a whole number from {least} up, not {value!r}")
    return int(value)


def _warn(notes: list[str]) -> None:
    for note in notes:
        warnings.warn(note, InputWarning, stacklevel=3)
