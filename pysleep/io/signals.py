"""Named signals from a whole recording, or from samples as they arrive. Both give the same values."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pysleep.errors import InputError, InputWarning
from pysleep.io.channels.montage import Overrides, choose_channels, choose_montage
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.io.derived.derivations import Derivation, check_rates, derivations
from pysleep.io.recordings.edf import Channel, Epochs, Signal, microvolts_per_unit
from pysleep.io.recordings.opening import Recording, open_recording
from pysleep.io.resampling import Epocher

Finished = tuple[np.ndarray, np.ndarray]  # epochs, valid
_NOTHING = np.empty(0, np.float32)


def read_signals(
    recording: Any,
    rates: Mapping[str, float],
    overrides: Overrides | None = None,
    threads: int | None = None,
) -> Epochs:
    """Named signals in physical units, such as {"eeg": 100, "spo2": 4}. Those that are absent are left out."""
    check_rates(rates)
    recording = open_recording(recording)
    montage = choose_montage(recording, overrides)
    ways = {name: derivations(name, rate, montage, recording.header.channels) for name, rate in rates.items()}
    result = Epochs({}, {})
    while chosen := {name: way for name, rest in ways.items() if (way := next(rest, None))}:
        read = _read_sources(recording, {name: way.source for name, way in chosen.items()}, threads)
        for name, way in chosen.items():
            result.signals[name], result.valid[name] = way.finish(read.signals[name], read.valid[name])
        # A source that is dead all night gives way to the next.
        ways = {name: ways[name] for name in chosen if not result.valid[name].any()}
    return result


def _read_sources(recording: Recording, sources: Mapping[str, Signal], threads: int | None) -> Epochs:
    known = [microvolts_per_unit(channel.unit) is not None for channel in recording.header.channels]
    pairs = [(int(each.channel), int(each.reference)) for each in sources.values() if each.reference is not None]
    with warnings.catch_warnings():
        # Most belts have no unit, and after normalising it matters only between a channel and its reference.
        if all(known[channel] == known[reference] for channel, reference in pairs):
            warnings.filterwarnings("ignore", ".* so its values are unscaled", InputWarning)
        return recording.read_epochs(sources, EPOCH_SECONDS, threads)


class SignalStream:
    """`read_signals` for chunks of any length. Each channel's samples are in its own unit, and NaN is a gap."""

    def __init__(
        self, channels: Sequence[Channel], rates: Mapping[str, float], overrides: Overrides | None = None
    ) -> None:
        check_rates(rates)
        montage = choose_channels(channels, overrides)
        self._labels = [channel.label for channel in channels]
        self._lanes = {
            name: _Lane(derivation, channels)
            for name, rate in rates.items()
            if (derivation := next(derivations(name, rate, montage, channels), None))
        }
        self.names = tuple(self._lanes)
        # The positions of the channels that each signal is made from.
        self.positions = {name: lane.positions for name, lane in self._lanes.items()}
        self._ended = False

    def push(self, chunks: Mapping[Any, ArrayLike]) -> dict[str, Finished]:
        """Take the next samples of any of the channels, by label or position. Gives each signal's new epochs."""
        if self._ended:
            raise InputError("This stream has been flushed. Start another for the next night.")
        samples = self.check(chunks)  # all of them first, so that a refused push changes nothing
        return {name: lane.push(samples) for name, lane in self._lanes.items()}

    def check(self, chunks: Mapping[Any, ArrayLike]) -> dict[int, np.ndarray]:
        """The chunks as arrays by position, or the error that pushing them would raise."""
        return {self._position(channel): _as_samples(channel, chunk) for channel, chunk in chunks.items()}

    def flush(self) -> dict[str, Finished]:
        """End the night: gives the whole epochs that were waiting for the filter's tail."""
        self._ended = True
        return {name: lane.flush() for name, lane in self._lanes.items()}

    def _position(self, channel: str | int) -> int:
        if isinstance(channel, str) and channel in self._labels:
            return self._labels.index(channel)
        if channel in range(len(self._labels)):
            return int(channel)
        raise InputError(f"This stream has no channel {channel!r}. It has: {', '.join(self._labels)}.")


class _Lane:
    """One signal's way from samples to epochs."""

    def __init__(self, derivation: Derivation, channels: Sequence[Channel]) -> None:
        source, self._derivation = derivation.source, derivation
        self.positions = tuple(int(at) for at in (source.channel, source.reference) if at is not None)
        reference = None if source.reference is None else channels[self.positions[1]]
        self._epocher = Epocher(channels[self.positions[0]], source.rate, reference, source.step, EPOCH_SECONDS)

    def push(self, samples: Mapping[int, np.ndarray]) -> Finished:
        return self._derivation.finish(*self._epocher.push(*(samples.get(at, _NOTHING) for at in self.positions)))

    def flush(self) -> Finished:
        return self._derivation.finish(*self._epocher.flush())


def _as_samples(channel: str | int, chunk: ArrayLike) -> np.ndarray:
    try:
        samples = np.atleast_1d(np.asarray(chunk, np.float32))
    except (TypeError, ValueError) as error:
        raise InputError(f"The samples of {channel!r} are not numbers: {error}") from error
    if samples.ndim != 1:
        raise InputError(f"The samples of {channel!r} have shape {samples.shape}; give one row of numbers.")
    return samples
