"""Playing a recording through a stream, as if it were arriving now."""

import math
import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from pysleep.errors import InputError, InputWarning
from pysleep.inference.model import Modalities, Model
from pysleep.inference.nights import open_night
from pysleep.io.channels.montage import Overrides, choose_montage, describe
from pysleep.io.modality import SOURCES
from pysleep.io.recordings.edf import Signal, microvolts_per_unit
from pysleep.io.recordings.opening import Recording

_BLOCK_SECONDS = 600  # read at a time


def replay(
    model: Model,
    recording: Any,
    *,
    lookahead: int = 0,
    modalities: Modalities = None,
    channels: Overrides | None = None,
    speed: float | None = None,
) -> Iterator[dict[str, Any]]:
    """Yield each epoch as a JSON-ready dict. `speed` is a multiple of real time; by default nothing waits."""
    if speed is not None and not speed > 0:
        raise InputError(f"speed={speed!r} must be above 0. Real time is 1.")
    model.check_prediction(modalities, lookahead)
    night, overrides = open_night(recording, channels, model.inputs)
    montage, recorded = choose_montage(night, overrides, model.inputs), night.header.channels
    chosen = dict.fromkeys([*SOURCES, *overrides]) | describe(montage, recorded, model.inputs)
    try:
        stream = model.stream(recorded, lookahead, modalities, channels=chosen)
    except InputError as error:
        raise InputError(f"{night.name}: {error}") from None

    began = time.monotonic()
    for reached, chunks in _chunks(night, stream.positions, _BLOCK_SECONDS if speed is None else 1):
        if speed is not None:
            time.sleep(max(0, began + reached / speed - time.monotonic()))
        yield from (epoch.to_dict() for epoch in stream.push(chunks))
    yield from (epoch.to_dict() for epoch in stream.flush())


def _chunks(night: Recording, positions: set[int], seconds: int) -> Iterator[tuple[float, dict[int, np.ndarray]]]:
    """The time at which each chunk is complete, and its samples by position."""
    duration, rates = night.header.duration, {at: night.header.channels[at].rate for at in positions}
    for start in range(0, math.ceil(duration), _BLOCK_SECONDS):
        block = {at: _read_samples(night, at, start, start + _BLOCK_SECONDS) for at in positions}
        for offset in range(0, min(_BLOCK_SECONDS, math.ceil(duration) - start), seconds):
            cuts = {at: slice(int(offset * rate), int((offset + seconds) * rate)) for at, rate in rates.items()}
            is_last = offset + seconds >= _BLOCK_SECONDS
            chunks = {at: block[at][cut.start : None if is_last else cut.stop] for at, cut in cuts.items()}
            yield min(start + offset + seconds, duration), chunks


def _read_samples(night: Recording, position: int, start: int, stop: int) -> np.ndarray:
    """A channel as it was recorded: in its own unit, with NaN where samples are missing."""
    channel = night.header.channels[position]
    first, last = int(start * channel.rate), int(stop * channel.rate)
    # A step signal at its own rate is passed through. An epoch of one sample is invalid if missing or at a limit.
    one_sample: Any = 1 / channel.rate
    with warnings.catch_warnings(action="ignore", category=InputWarning):  # they would come again with every block
        read = night.read_epochs({"samples": Signal(position, step=True)}, one_sample, 1, first, last)
    samples = read.signals["samples"][:, 0] / np.float32(microvolts_per_unit(channel.unit) or 1)
    at_limit = np.isclose(samples, channel.physical_min) | np.isclose(samples, channel.physical_max)
    samples[~read.valid["samples"] & ~at_limit] = np.nan
    for gap in night.header.gaps:  # these read as zeros, which may be a limit
        low, high = (max(0, round(seconds * channel.rate) - first) for seconds in gap)
        samples[low:high] = np.nan
    return samples
