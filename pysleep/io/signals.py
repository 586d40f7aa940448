"""Named signals from a whole recording, or from samples as they arrive. Both give the same values."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pysleep.errors import InputError, InputWarning
from pysleep.io.channels.montage import Overrides, choose_channels, choose_montage
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.io.derived.derivations import derivations
from pysleep.io.leads import leads_in
from pysleep.io.modality import Wanted, as_modalities, signals_of
from pysleep.io.recordings.edf import Channel, Epochs, Signal, microvolts_per_unit
from pysleep.io.recordings.opening import Recording, open_recording
from pysleep.io.resampling import SignalEpocher, as_samples

Finished = tuple[np.ndarray, np.ndarray]  # epochs, valid


def read_signals(
    recording: Any, rates: Wanted, overrides: Overrides | None = None, threads: int | None = None
) -> Epochs:
    """Named signals in physical units. Those that are absent are left out, and a second lead is `eeg#2`.

    rates: as in {"eeg": 100, "spo2": 4}, for signals as they were recorded. A list of `Modality`, such as a model's
        `inputs`, gives them filtered and judged as a model reads them.
    overrides: choices that replace the automatic ones, as {"eeg": "C4 - M1", "ecg": None}.
    """
    modalities, recording = as_modalities(rates), open_recording(recording)
    montage, channels = choose_montage(recording, overrides, modalities), recording.header.channels
    ways = {name: derivations(signal, montage, channels) for name, signal in signals_of(modalities).items()}
    result = Epochs({}, {})
    while chosen := {name: leads for name, rest in ways.items() if (leads := next(rest, None))}:
        for dead in [lead for name in chosen for lead in leads_in(result.valid, name)]:
            del result.signals[dead], result.valid[dead]
        by_lead = {lead: way for leads in chosen.values() for lead, way in leads.items()}
        read = _read_sources(recording, {lead: way.source for lead, way in by_lead.items()}, threads)
        for lead, way in by_lead.items():
            result.signals[lead], result.valid[lead] = way.finish(read.signals[lead], read.valid[lead])
        # A source that is dead all night gives way to the next.
        ways = {name: ways[name] for name in chosen if not any(result.valid[lead].any() for lead in chosen[name])}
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

    def __init__(self, channels: Sequence[Channel], rates: Wanted, overrides: Overrides | None = None) -> None:
        modalities = as_modalities(rates)
        montage = choose_channels(channels, overrides, modalities=modalities)
        self._labels = [channel.label for channel in channels]
        self._ways = {
            lead: way
            for signal in signals_of(modalities).values()
            for lead, way in next(derivations(signal, montage, channels), {}).items()
        }
        self._epochers = {lead: SignalEpocher(way.source, channels, EPOCH_SECONDS) for lead, way in self._ways.items()}
        self.names = tuple(self._ways)
        self.positions = {at for epocher in self._epochers.values() for at in epocher.positions}  # that are read
        self._ended = False

    def push(self, chunks: Mapping[Any, ArrayLike]) -> dict[str, Finished]:
        """Take the next samples of any of the channels, by label or position. Gives each signal's new epochs."""
        if self._ended:
            raise InputError("This stream has been flushed. Start another for the next night.")
        samples = self.check(chunks)  # all of them first, so that a refused push changes nothing
        return {lead: way.finish(*self._epochers[lead].take(samples)) for lead, way in self._ways.items()}

    def check(self, chunks: Mapping[Any, ArrayLike]) -> dict[int, np.ndarray]:
        """The chunks as arrays by position, or the error that pushing them would raise."""
        return {self._position(channel): as_samples(_listed(chunk), channel) for channel, chunk in chunks.items()}

    def flush(self) -> dict[str, Finished]:
        """End the night: gives the whole epochs that were waiting for the filter's tail."""
        self._ended = True
        return {lead: way.finish(*self._epochers[lead].flush()) for lead, way in self._ways.items()}

    def _position(self, channel: str | int) -> int:
        if isinstance(channel, str) and channel in self._labels:
            return self._labels.index(channel)
        if channel in range(len(self._labels)):
            return int(channel)
        raise InputError(f"This stream has no channel {channel!r}. It has: {', '.join(self._labels)}.")


def _listed(chunk: Any) -> Any:
    """A slow channel may be pushed a bare number at a time."""
    return [chunk] if isinstance(chunk, int | float) or getattr(chunk, "ndim", 1) == 0 else chunk
