"""What one night's files hold. Every verb scans its data, so the answers are remembered until a file changes."""

import math
import warnings
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import lru_cache, wraps
from pathlib import Path
from typing import Any, TypeVar

from pysleep.cohort.manifest import night_hypnogram
from pysleep.errors import InputError, InputWarning
from pysleep.hypnogram import STAGES
from pysleep.hypnogram.entries import NoStagesError
from pysleep.hypnogram.reading import read_events, read_hypnogram
from pysleep.hypnogram.stage_names import stage_name
from pysleep.io.channels.spot_checks import digest_recording, sample_recording
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.io.recordings.edf import Channel
from pysleep.io.recordings.opening import in_memory, open_recording, own_annotations, source_files

_Result = TypeVar("_Result")
_FEWEST_CLASSES = ("W", "NREM", "REM")  # that any target has
_REMEMBERED = 65_536


@dataclass(frozen=True)
class Survey:
    channels: tuple[Channel, ...] = ()
    seconds: float = math.nan
    live: frozenset[int] = frozenset()
    identity: Hashable | None = None
    """Equal for two copies of a recording. It is no proof: `content` is."""
    repairs: tuple[str, ...] = ()
    problem: str | None = None


def _stamp(file: Any) -> tuple[int, ...]:
    status = Path(file).stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def stamps(recording: Any) -> Hashable:
    """Different once any of a recording's files has changed."""
    return tuple(map(_stamp, source_files(recording)))


def remembered(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """Remember a function of a recording. One in memory can change unseen, so it is always looked at afresh."""
    cached = lru_cache(_REMEMBERED)(lambda _version, *arguments: function(*arguments))

    @wraps(function)
    def call(recording: Any, *arguments: Hashable) -> _Result:
        if in_memory(recording):
            return function(recording, *arguments)
        return cached(stamps(recording), recording, *arguments)

    return call


def survey(recording: Any) -> Survey:
    if not in_memory(recording) and not isinstance(recording, str):
        return Survey(problem="the path is empty")
    try:
        return _survey(recording)
    except (InputError, OSError) as error:
        return Survey(problem=_cause(error))


@remembered
def _survey(source: Any) -> Survey:
    with warnings.catch_warnings(record=True, action="always", category=InputWarning) as caught:
        recording = open_recording(source)
    with quietly():
        header, sample = recording.header, sample_recording(recording)
    problem = None
    if not header.channels:
        problem = f"{recording.name} holds annotations and no signals"
    elif header.duration < EPOCH_SECONDS:
        problem = f"{recording.name} lasts {header.duration:g} s, less than one epoch"
    # With no samples to go by, only the very same file is a copy.
    identity = sample.fingerprint or (id(source) if in_memory(source) else Path(source).resolve())
    repairs = tuple(str(warning.message) for warning in caught if warning.category is InputWarning)
    return Survey(tuple(header.channels), header.duration, sample.live, identity, repairs, problem)


def content(recording: Any) -> Hashable:
    """Equal only for recordings with the same samples throughout. One that cannot be read to its end equals none."""
    try:
        return _content(recording)
    except (InputError, OSError):
        return object()


@remembered
def _content(source: Any) -> bytes:
    with quietly():
        return digest_recording(open_recording(source))


@remembered
def holds_stages(path: str, records: int | None) -> bool:
    """Whether a recording has its stages among its own annotations, in so many records or in all."""
    try:
        with quietly():
            texts = {annotation.text for annotation in own_annotations(Path(path), records)}
    except InputError:
        return False
    stages = {text for text in texts if stage_name(text) in STAGES}
    return len(stages) > 1 or any("stage" in text.lower() for text in stages)  # a lone "R" may be a technician's note


def hypnogram_problem(recording: Any, settings: dict[str, str | None]) -> str | None:
    """Why a night's stages cannot be read. `settings` are its cells that `night_hypnogram` needs, less the path."""
    try:
        return _hypnogram_problem(recording, tuple(settings.items()), _stamp(settings["hypnogram"]))
    except (InputError, OSError) as error:
        return _cause(error)


@remembered
def _hypnogram_problem(recording: Any, settings: tuple[tuple[str, str | None], ...], _version: Hashable) -> str | None:
    night = {"path": recording, **dict(settings)}
    with quietly():
        stages = night_hypnogram(night, _FEWEST_CLASSES).stages
    return None if (stages >= 0).any() else f"{night['hypnogram']} scores no epoch of this recording"


def has_no_stages(file: str, codes: str | None) -> bool:
    """Whether a file is something other than a hypnogram, and not just one with a fault."""
    try:
        with quietly():
            read_hypnogram(file, codes=codes)
    except InputError as error:
        return isinstance(error, NoStagesError)
    return False


def lists_events(file: str, recording: str) -> bool:
    try:
        with quietly():
            return not read_events(file, recording).empty
    except InputError as error:
        return not isinstance(error, NoStagesError)  # its fault is told when events are wanted


def quietly() -> AbstractContextManager[object]:
    """What reading has to warn of is told when the night is used."""
    return warnings.catch_warnings(action="ignore", category=InputWarning)


def _cause(error: Exception) -> str:
    return f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
