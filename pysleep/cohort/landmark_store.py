"""Every night's landmarks. They take a whole read, so a large cohort's are kept in the cache folder."""

import hashlib
import random
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from joblib import cpu_count

from pysleep.cache_folder import cache_folder, make_room
from pysleep.cohort.landmarks import LANDMARK, find_landmarks
from pysleep.cohort.survey import Survey, quietly, remembered, stamps
from pysleep.errors import InputError
from pysleep.io.recordings.opening import in_memory, open_recording
from pysleep.progress import progress_bar

# About a second's work: 1 GB of EDF, where a second of any night also costs as much as a hundred samples.
_QUICK_SAMPLES, _OVERHEAD_RATE = 5e8, 100
_MOST_THREADS = 8


def is_quick_to_read(surveys: Sequence[Survey]) -> bool:
    rates = ((night, sum(float(channel.rate) for channel in night.channels)) for night in surveys if not night.problem)
    return sum(night.seconds * (rate + _OVERHEAD_RATE) for night, rate in rates) <= _QUICK_SAMPLES


def landmarks_of(recordings: Sequence[Any], surveys: Sequence[Survey]) -> list[np.ndarray]:
    """A night that cannot be read has none."""
    found = [np.empty(0, LANDMARK)] * len(recordings)
    folder = None if is_quick_to_read(surveys) else cache_folder()

    def find(row: int) -> None:
        source, live = recordings[row], surveys[row].live
        with suppress(InputError, OSError):
            found[row] = (
                _stored(source, live, folder) if folder and not in_memory(source) else _remembered(source, live)
            )

    rows = [row for row, night in enumerate(surveys) if not night.problem]
    random.Random().shuffle(rows)  # so that the ranks of one run share the work
    pool = ThreadPoolExecutor(min(cpu_count(), _MOST_THREADS))
    with quietly(), progress_bar("Looking for copies", len(rows), show=bool(folder)) as advance:
        try:
            for _ in pool.map(find, rows):
                advance()
        finally:
            pool.shutdown(cancel_futures=True)
    return found


@remembered
def _remembered(source: Any, live: frozenset[int]) -> np.ndarray:
    return find_landmarks(open_recording(source), live)


def _stored(source: str, live: frozenset[int], folder: Path) -> np.ndarray:
    name = hashlib.blake2b(repr((source, stamps(source))).encode(), digest_size=16).hexdigest()
    file = folder / f"{name}.landmarks"
    with suppress(OSError, ValueError, EOFError):  # absent, or cut short
        return np.load(file)
    found = find_landmarks(open_recording(source), live)
    with suppress(InputError, OSError):  # a cache that cannot be written costs only time here
        make_room(folder, found.nbytes)
        with file.open("wb") as stream:
            np.save(stream, found)
    return found
