"""One night's place in the cache: its name, whether it is current, and filling it."""

import hashlib
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock, Timeout

from pysleep.cache_folder import unwritable
from pysleep.data.night_file import Summary, read_summary, write_night
from pysleep.data.normaliser import make_tracks
from pysleep.errors import InputError
from pysleep.io.modality import Modality
from pysleep.io.recordings.opening import in_memory, open_recording, source_files
from pysleep.io.signals import read_signals

# Raise this with any change to the file layout, or to the values that a recording gives.
VERSION = 4
_HASHED_FRAMES = 2**18


@dataclass(frozen=True)
class Reading:
    """What to read from a night. Nothing else may cost time or change its entry's name."""

    modalities: tuple[Modality, ...]
    overrides: Mapping[str, str | None]

    @cached_property
    def digest(self) -> str:
        return _hash((sorted(map(repr, self.modalities)), sorted(self.overrides.items())))


class Entry(NamedTuple):
    """Named for the source and the settings. A changed source has a new stamp, and its file is replaced."""

    source: Any
    reading: Reading
    file: str
    stamp: str

    def current(self, thorough: bool = False) -> Summary | None:
        summary = read_summary(self.file, thorough)
        return summary if summary and summary.stamp == self.stamp else None


class Outcome(NamedTuple):
    result: Summary | str | None  # or why the night failed, or None if another process is filling it
    warnings: list[tuple[str, type[Warning]]]


def find_entry(folder: Path, source: Any, reading: Reading) -> Entry:
    if in_memory(source):
        place = stamp = _hash_content(open_recording(source))
    else:
        # The change time catches a rewrite that restores the size and the modification time.
        states = [(each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in map(os.stat, source_files(source))]
        place, stamp = os.path.abspath(source), _hash(states)  # noqa: PTH100 (quicker)
    return Entry(source, reading, f"{folder}{os.sep}{_hash((VERSION, place, reading.digest))}.night", stamp)


def fill(entry: Entry, wait: bool, threads: int | None) -> Outcome:
    """Make an entry current. A bad night is an outcome; only a cache that cannot be written raises."""
    file = Path(entry.file)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            with FileLock(file.with_suffix(".lock"), timeout=-1 if wait else 0, mode=0o600):
                result: Summary | str | None = entry.current(thorough=True) or _read_and_write(entry, threads)
        except Timeout:
            result = None
        except OSError as error:
            raise unwritable(file.parent, error) from error
    return Outcome(result, list(dict.fromkeys((str(each.message), each.category) for each in caught)))


def describe(error: Exception) -> str:
    return str(error) if isinstance(error, InputError | OSError) else f"{type(error).__name__}: {error}"


def _read_and_write(entry: Entry, threads: int | None) -> Summary | str:
    try:
        modalities, overrides = entry.reading.modalities, entry.reading.overrides
        tracks = make_tracks(read_signals(entry.source, modalities, overrides, threads), modalities)
    except Exception as error:  # whatever is wrong with one night, the cohort goes on
        return describe(error)
    if not tracks:
        return f"no channel for any of {', '.join(modality.name for modality in modalities)}"
    return write_night(Path(entry.file), tracks, entry.stamp)


def _hash(value: object) -> str:
    return hashlib.blake2b(repr(value).encode(), digest_size=16).hexdigest()


def _hash_content(recording: Any) -> str:
    """A recording in memory can be changed, so only its samples tell whether it is the same."""
    digest = hashlib.sha256(repr(recording.header.channels).encode())
    channels = list(range(len(recording.header.channels)))
    for first in range(0, recording.frames, _HASHED_FRAMES):
        for samples in recording.read_frames(channels, first, min(first + _HASHED_FRAMES, recording.frames)):
            digest.update(np.ascontiguousarray(samples).data)
    return digest.hexdigest()
