"""Telling dead channels from live ones, and recognising copies, from three epochs wherever that is enough."""

import hashlib
import math
import warnings
from collections import Counter
from dataclasses import dataclass

import numpy as np

from pysleep.errors import InputWarning
from pysleep.io.channels.candidates import kind_of
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.io.recordings.edf import Channel, Epochs, Signal
from pysleep.io.recordings.opening import Recording

_EPOCHS_WANTED = 3
# Fractions of the night. The later ones stand in where the earlier fall in gaps or after the sensors came off.
_PLACES = (0.5, 0.25, 0.75, 0.375, 0.625, 0.125, 0.875, 0.0)
_POINTS = 32  # of each epoch; plenty for both purposes
_BLOCK_EPOCHS = 120  # bounds memory
_NOISE_LEVELS = 4  # an unplugged input flickers between a few neighbouring values


@dataclass(frozen=True)
class Sample:
    live: frozenset[int]
    """The positions of the channels that carry a signal in most of the epochs looked at."""
    fingerprint: bytes | None
    """Equal for copies, whatever their headers say, and now and then for others. None if nothing was seen."""


def sample_recording(recording: Recording) -> Sample:
    count = int(recording.header.duration // EPOCH_SECONDS)
    kinds, signals = _every_signal(recording)
    votes: Counter[int] = Counter()
    digest = hashlib.blake2b(str(count).encode())
    seen, varied = 0, False
    for index in dict.fromkeys(int(place * count) for place in _PLACES) if count and signals else ():
        epochs = _read_quietly(recording, signals, index, index + 1)
        live = []
        for at, kind in kinds.items():
            if any(epochs.valid[str(at)].tolist()):
                samples = epochs.signals[str(at)][0]
                points = samples[:: max(1, len(samples) // _POINTS) | 1]
                levels = set(points.tolist())
                digest.update(points.tobytes())
                varied |= len(levels) > 1
                if _is_saturation(points) if kind == "spo2" else len(levels) > _NOISE_LEVELS:
                    live.append(at)
        votes.update(live)
        seen += bool(live)
        if seen == _EPOCHS_WANTED:
            break
    return Sample(frozenset(at for at in votes if 2 * votes[at] > seen), digest.digest() if varied else None)


def digest_recording(recording: Recording) -> bytes:
    """Equal only for recordings that give the same samples and validity in every epoch. It reads them all."""
    count = int(recording.header.duration // EPOCH_SECONDS)
    _, signals = _every_signal(recording)
    digest = hashlib.sha256()
    for start in range(0, count, _BLOCK_EPOCHS):
        epochs = _read_quietly(recording, signals, start, min(start + _BLOCK_EPOCHS, count))
        for name in signals:
            digest.update(epochs.valid[name].tobytes())
            digest.update(epochs.signals[name][epochs.valid[name]].tobytes())
    return digest.digest()


def _every_signal(recording: Recording) -> tuple[dict[int, str], dict[str, Signal]]:
    """The kind of each channel that has samples, and how to read it."""
    channels = recording.header.channels
    kinds = {at: kind_of(channel) for at, channel in enumerate(channels) if channel.rate > 0}
    return kinds, {str(at): _signal(at, channels[at], kind) for at, kind in kinds.items()}


def _read_quietly(recording: Recording, signals: dict[str, Signal], start: int, stop: int) -> Epochs:
    with warnings.catch_warnings(action="ignore", category=InputWarning):  # told when the night is used
        return recording.read_epochs(signals, threads=1, start=start, stop=stop)


def _signal(position: int, channel: Channel, kind: str) -> Signal:
    if EPOCH_SECONDS % channel.rate.denominator == 0:
        return Signal(position, step=kind == "spo2")
    return Signal(position, rate=math.ceil(channel.rate), step=True)  # an epoch must hold whole samples


def _is_saturation(points: np.ndarray) -> bool:
    highest = points.max()
    return bool(highest >= 50 or 0.5 <= highest <= 1)  # in percent, or as a fraction
