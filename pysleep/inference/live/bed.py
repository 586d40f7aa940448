"""One person's live signals: from chunks of samples to a queue of normalised epochs. No network runs here."""

import math
import warnings
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pysleep.data.normaliser import LiveNormaliser
from pysleep.errors import InputError, InputWarning
from pysleep.inference.live.lag import Lag
from pysleep.inference.live.timeline import Timeline
from pysleep.inference.nights import nothing_to_read
from pysleep.io.channels.montage import Overrides
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.io.leads import signal_of
from pysleep.io.modality import Modality, signals_of
from pysleep.io.recordings.arrays import plain_channel
from pysleep.io.recordings.edf import Channel
from pysleep.io.signals import Finished, SignalStream

Inputs = Mapping[str, float | Channel] | Sequence[Channel]
Chunks = Mapping[Any, ArrayLike]  # by label, or by position
Epoch = dict[str, np.ndarray]  # the normalised samples of each valid lead

PATIENCE = 60.0
LONGEST_GAP = 7 * 24 * 3600
_MISSING = np.full(2**16, np.nan, np.float32)  # passed on piece by piece, so that a long gap needs no more memory


class Bed:
    def __init__(
        self, inputs: Inputs, modalities: Sequence[Modality], overrides: Overrides | None, patience: float
    ) -> None:
        if not _is_between(patience, 0, math.inf):
            raise InputError(f"patience={patience!r} must be a number of seconds from 0 up.")
        self._channels = _as_channels(inputs)
        self._signals = SignalStream(self._channels, modalities, overrides)
        if not self._signals.names:
            raise InputError(f"The stream {nothing_to_read(self._channels, modalities)}")
        self.positions = self._signals.positions
        self._timeline = Timeline((float(channel.rate) for channel in self._channels), patience)
        signals = signals_of(modalities)
        self._normalisers = {name: LiveNormaliser(signals[signal_of(name)].scale) for name in self._signals.names}
        self._waiting: dict[str, deque[np.ndarray | None]] = {name: deque() for name in self._signals.names}
        self._lags = [Lag(patience) for _ in self._channels]
        self._finished = 0
        self.ready: deque[Epoch] = deque()  # finished in every signal, and not yet encoded

    @property
    def signals(self) -> tuple[str, ...]:
        return self._signals.names

    def check(self, chunks: Chunks, time: float | None = None) -> dict[int, np.ndarray]:
        """The chunks by position. Changes nothing, so that a refused push can be made again."""
        if not isinstance(chunks, Mapping):
            raise InputError(f"Give the samples by channel, as in {{{self._channels[0].label!r}: samples}}.")
        if time is not None and not _is_between(time, -LONGEST_GAP, self._timeline.now + LONGEST_GAP):
            raise InputError(f"time={time!r} must be in seconds from the start of the night. Subtract the start's own.")
        return self._signals.check(chunks)

    def feed(self, checked: Mapping[int, np.ndarray], time: float | None = None) -> None:
        if time is not None:
            checked = {at: self._aligned(at, chunk, float(time)) for at, chunk in checked.items() if len(chunk)}
        if not any(map(len, checked.values())):
            return
        missing, fresh, lost = self._timeline.place(checked)
        self._settle(lost)
        if time is None:
            self._watch(checked)
        self._mark_missing(missing)
        self._pass_on(fresh)
        if labels := [self._channels[at].label for at in lost if at in self.positions]:
            message = f"No samples of {', '.join(labels)} for a time before {self._timeline.now:.0f} s."
            advice = "That time counts as missing. If they are only late, pass patience=math.inf."
            warnings.warn(f"{message} {advice}", InputWarning, stacklevel=2)

    def _watch(self, chunks: Mapping[int, np.ndarray]) -> None:
        now = self._timeline.now
        for at, seconds in self._timeline.lags(chunks).items():
            lag, was_adrift = self._lags[at], self._lags[at].adrift
            lag.note(seconds, now)
            self._timeline.set_adrift(at, lag.adrift)
            if lag.adrift and not was_adrift:
                self._tell_of_lag(at, f"has fallen {seconds:.0f} s behind at {now:.0f} s, and is left out")
            elif lag.is_newly_late(now):
                self._tell_of_lag(at, f"has been {lag.usual:.0f} s behind from the start, and is taken to be late")

    def _tell_of_lag(self, at: int, text: str) -> None:
        if at in self.positions:
            advice = "If it lost samples, pass time= with each push, or declare them with gap()."
            warnings.warn(f"{self._channels[at].label} {text}. {advice}", InputWarning, stacklevel=2)

    def _settle(self, positions: Iterable[int]) -> None:
        for at in positions:
            self._timeline.set_adrift(at, False)
            if len(held := self._lags[at].settle(self._timeline.now)):
                self._collect(self._signals.push({at: held}))

    def _pass_on(self, samples: Mapping[int, np.ndarray]) -> None:
        self._collect(self._signals.push({at: self._lags[at].passed(each) for at, each in samples.items()}))

    def _aligned(self, at: int, chunk: np.ndarray, time: float) -> np.ndarray:
        self._settle([at])
        missing, chunk = self._timeline.align(at, chunk, time)
        self._mark_missing(missing)
        return chunk

    def gap(self, seconds: float, channels: str | Iterable[str | int] | None) -> None:
        if not _is_between(seconds, 0, LONGEST_GAP):
            raise InputError(f"A gap of {seconds!r} must be a number of seconds, from 0 to a week.")
        named = [channels] if isinstance(channels, str) else channels
        positions = None if named is None else self._signals.check(dict.fromkeys(named, ()))
        self._settle(positions or ())
        self._mark_missing(self._timeline.skip(float(seconds), positions))

    def end(self) -> None:
        """Finish every whole epoch that any channel has reached."""
        self._settle(range(len(self._channels)))
        self._collect(self._signals.flush())
        left = math.floor(self._timeline.now / EPOCH_SECONDS + 1e-9) - self._finished
        for waiting in self._waiting.values():
            waiting.extend([None] * (left - len(waiting)))
        self._collect({})

    def _mark_missing(self, counts: Mapping[int, int]) -> None:
        for done in range(0, max(counts.values(), default=0), len(_MISSING)):
            pieces = {at: _MISSING[: count - done] for at, count in counts.items() if count > done}
            self._pass_on(pieces)

    def _collect(self, finished: Mapping[str, Finished]) -> None:
        for name, (epochs, valid) in finished.items():
            if len(valid):
                rows = self._normalisers[name].push(epochs, valid)
                self._waiting[name].extend(row if usable else None for row, usable in zip(rows, valid, strict=True))
        while all(self._waiting.values()):
            rows_by_name = {name: waiting.popleft() for name, waiting in self._waiting.items()}
            self.ready.append({name: row for name, row in rows_by_name.items() if row is not None})
            self._finished += 1


def _is_between(value: Any, low: float, high: float) -> bool:
    return isinstance(value, Real) and low <= float(value) <= high


def _as_channels(inputs: Inputs) -> list[Channel]:
    if isinstance(inputs, Mapping):
        channels = [_as_channel(label, given) for label, given in inputs.items()]
    else:
        channels = list(inputs) if isinstance(inputs, Iterable) else []
    if not channels or not all(isinstance(channel, Channel) for channel in channels):
        raise InputError(f"A stream needs labels and rates, as in {{'C4-M1': 256}}, or Channels; not {inputs!r}.")
    return channels


def _as_channel(label: str, given: float | Channel) -> Channel:
    return replace(given, label=label) if isinstance(given, Channel) else plain_channel(label, given)
