"""Short stretches of one signal, by which a cropped copy of a recording is recognised without reading it all.

They are taken at fixed times of day, so two exports of one night take the same ones. Only whether each sample rises
or falls is kept, which survives a change of unit or gain.
"""

import math
import zlib
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from pysleep.io.channels.candidates import candidates
from pysleep.io.recordings.edf import Signal
from pysleep.io.recordings.opening import Recording

_SPACING_SECONDS = 2 * 3600
_SAMPLES = 512
# Once compressed. A flat line, mains hum or a calibration wave takes fewer, and is alike in different people.
_FEWEST_BYTES = 48


class Landmark(NamedTuple):
    onset: float  # in seconds from the first sample
    slopes: bytes  # compressed


def find_landmarks(recording: Recording, live: Collection[int]) -> tuple[Landmark, ...]:
    """Those of the best live channel, which an export with fewer channels is the likeliest to keep."""
    header = recording.header
    if (channel := _best_channel(recording, live)) is None:
        return ()
    time = header.start_time
    clock = 3600 * time.hour + 60 * time.minute + time.second + time.microsecond / 1e6 if time else 0
    onsets = np.arange(-clock % _SPACING_SECONDS, header.duration, _SPACING_SECONDS).tolist()
    found = [Landmark(onset, zlib.compress(_slopes(recording, channel, onset))) for onset in onsets]
    return tuple(landmark for landmark in found if len(landmark.slopes) >= _FEWEST_BYTES)


def holds_landmark(recording: Recording, live: Collection[int], landmark: Landmark, delay: float) -> bool:
    """Whether another recording's landmark is in this one, up to `delay` seconds after its onset there."""
    channel = _best_channel(recording, live)
    return channel is not None and zlib.decompress(landmark.slopes) in _slopes(
        recording, channel, landmark.onset, delay
    )


def _best_channel(recording: Recording, live: Collection[int]) -> int | None:
    ranked = candidates(recording.header.channels).values()
    return next((option[0] for options in ranked for option in options if option[0] in live), None)


def _slopes(recording: Recording, channel: int, onset: float, more_seconds: float = 0) -> bytes:
    rate = math.ceil(recording.header.channels[channel].rate)
    second, skipped = divmod(round(onset * rate), rate)
    count = _SAMPLES + math.ceil(more_seconds * rate)
    stop = second + math.ceil((skipped + count) / rate)
    seconds = recording.read_epochs({"": Signal(channel, rate=rate, step=True)}, 1, 1, second, stop)
    samples = seconds.signals[""].ravel()[skipped : skipped + count]
    return ((samples[1:] > samples[:-1]).view(np.int8) - (samples[1:] < samples[:-1])).tobytes()
