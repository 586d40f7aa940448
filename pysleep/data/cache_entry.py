"""One night's place in the cache: its name, whether it is current, and filling it."""

import hashlib
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock, Timeout

from pysleep.data.cache_folder import unwritable
from pysleep.data.night_file import Summary, read_summary, write_night
from pysleep.data.normaliser import make_track
from pysleep.errors import InputError
from pysleep.io.recordings.mne_recording import MneRecording
from pysleep.io.recordings.opening import is_raw, source_files
from pysleep.io.signals import read_signals

# Raise this with any change to the file layout, or to the values that a recording gives.
VERSION = 1
_HASHED_FRAMES = 2**18


class Entry(NamedTuple):
    """Named for the source and the settings. A changed source has a new stamp, and its file is replaced."""

    source: Any
    rates: Mapping[str, float]
    overrides: Mapping[str, str | None]
    file: str
    stamp: str

    def current(self) -> Summary | None:
        summary = read_summary(self.file)
        return summary if summary and summary.stamp == self.stamp else None


class Outcome(NamedTuple):
    result: Summary | str | None  # or why the night failed, or None if another process is filling it
    warnings: list[tuple[str, type[Warning]]]


def find_entry(folder: Path, source: Any, rates: Mapping[str, float], overrides: Mapping[str, str | None]) -> Entry:
    if is_raw(source):
        place = stamp = _hash_content(MneRecording(source))
    else:
        # The change time catches a rewrite that restores the size and the modification time.
        states = [(each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in map(os.stat, source_files(source))]
        place, stamp = os.path.abspath(source), _hash(states)  # noqa: PTH100 (quicker)
    settings = sorted((name, float(rate)) for name, rate in rates.items()), sorted(overrides.items())
    return Entry(source, rates, overrides, f"{folder}{os.sep}{_hash((VERSION, place, settings))}.night", stamp)


def fill(entry: Entry, wait: bool, threads: int | None) -> Outcome:
    """Make an entry current. A bad night is an outcome; only a cache that cannot be written raises."""
    file = Path(entry.file)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            with FileLock(file.with_suffix(".lock"), timeout=-1 if wait else 0, mode=0o600):
                result: Summary | str | None = entry.current() or _read_and_write(entry, threads)
        except Timeout:
            result = None
        except OSError as error:
            raise unwritable(file.parent, error) from error
    return Outcome(result, list(dict.fromkeys((str(each.message), each.category) for each in caught)))


def describe(error: Exception) -> str:
    return str(error) if isinstance(error, InputError | OSError) else f"{type(error).__name__}: {error}"


def _read_and_write(entry: Entry, threads: int | None) -> Summary | str:
    try:
        epochs = read_signals(entry.source, entry.rates, entry.overrides, threads)
        tracks = {
            name: make_track(epochs.signals[name], epochs.valid[name], overwrite=True)
            for name in sorted(epochs.signals)
        }
    except Exception as error:  # whatever is wrong with one night, the cohort goes on
        return describe(error)
    return write_night(Path(entry.file), tracks, entry.stamp)


def _hash(value: object) -> str:
    return hashlib.blake2b(repr(value).encode(), digest_size=16).hexdigest()


def _hash_content(recording: MneRecording) -> str:
    """A Raw can be changed in memory, so only its samples tell whether it is the same."""
    digest = hashlib.sha256(repr(recording.header.channels).encode())
    channels = list(range(len(recording.header.channels)))
    for first in range(0, recording.frames, _HASHED_FRAMES):
        for samples in recording.read_frames(channels, first, min(first + _HASHED_FRAMES, recording.frames)):
            digest.update(np.ascontiguousarray(samples).data)
    return digest.hexdigest()
