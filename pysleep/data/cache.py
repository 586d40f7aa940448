"""A cohort as memory-mapped half-precision arrays, filled on demand."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import cpu_count
from rich.filesize import decimal

from pysleep.cache_folder import cache_folder, cache_info, clear_cache, make_room
from pysleep.cohort.repairs import tell_repairs
from pysleep.cohort.scan import row_overrides
from pysleep.cohort.workers import in_workers
from pysleep.data.cache_entry import Entry, Outcome, Reading, describe, fill, find_entry
from pysleep.data.night_file import Summary, map_night, night_bytes, read_summary
from pysleep.data.normaliser import Track
from pysleep.errors import InputError, SkippedNightWarning
from pysleep.io.channels.montage import choice_names
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.io.modality import Modality, Wanted, as_modalities, signals_of
from pysleep.io.recordings.opening import in_memory
from pysleep.progress import console, progress_bar

__all__ = ["Prepared", "cache_info", "clear_cache", "prepare_cache"]

_HOURS_PER_WORKER = 80  # with less to do, a worker takes longer to start than it saves
_MOST_WORKERS = 32  # each holds a night in memory
_FAILURES_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False)
class Prepared:
    nights: pd.DataFrame  # the usable rows, index reset
    failures: pd.DataFrame  # path, problem
    modalities: tuple[Modality, ...]  # that were asked for
    rows: list[int]  # each night's place in the table given
    epochs: np.ndarray
    usable: dict[str, np.ndarray]  # per signal, each night's epochs in which any lead is valid
    leads: dict[str, int]  # per signal, the most leads that a night has
    keys: list[str]  # each night's content key, which survives moving the recording or the cache
    folder: Path
    entries: list[Entry]
    _checked: set[int] = field(default_factory=set)

    @property
    def files(self) -> list[str]:
        return [entry.file for entry in self.entries]

    def read(self, night: int) -> dict[str, Track]:
        """`open`, for those who read it all. The first time, it is checked and if damaged is filled again."""
        if night not in self._checked and not read_summary(self.entries[night].file, thorough=True):
            fill(self.entries[night], wait=True, threads=None)
        self._checked.add(night)
        return self.open(night)

    def open(self, night: int) -> dict[str, Track]:
        """The night's signals, memory-mapped and read-only. Its file is open for as long as they are kept."""
        try:
            summary, tracks = map_night(self.entries[night].file)
            if summary.key == self.keys[night]:
                return tracks
        except (FileNotFoundError, ValueError):
            pass
        raise InputError(
            f"{self.nights['path'].iloc[night]}: changed, or was cleared from the cache in {self.folder}, while in "
            "use. Run again."
        )

    def usable_epochs(self, modality: Modality) -> np.ndarray:
        """For each night, the valid epochs of the modality's best part."""
        return np.max([self.usable[signal] for signal in modality.signals], axis=0)

    def __repr__(self) -> str:
        hours = self.epochs.sum() * EPOCH_SECONDS / 3600
        return f"{len(self.nights)} nights ({hours:.1f} hours) prepared in {self.folder}; {len(self.failures)} failed"


def prepare_cache(
    nights: pd.DataFrame,
    rates: Wanted,
    cache: str | os.PathLike[str] | None = None,
    workers: int | None = None,
) -> Prepared:
    """Cache the named signals of scanned nights, reading only those that are new or have changed.

    rates: as in {"eeg": 100, "spo2": 4}, for signals as they were recorded. A list of `Modality`, such as a model's
        `inputs`, gives them filtered and judged as a model reads them.
    """
    if workers is not None and workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}.")
    folder, modalities = cache_folder(cache), as_modalities(rates)
    signals = signals_of(modalities)
    found: dict[int, Summary | str] = {}  # by row: a cached night, or its problem
    entries, missing = {}, {}
    for row, entry in enumerate(_entries(nights, modalities, folder)):
        if isinstance(entry, str):
            found[row] = entry
            continue
        entries[row] = entry
        if summary := entry.current():
            found[row] = summary
        else:
            missing[row] = entry
    if missing:
        found |= _fill_missing(missing, nights["hours"].to_numpy(float, na_value=0), folder, workers)

    good, problems = {}, {}
    for row, night in sorted(found.items()):
        if isinstance(night, Summary) and any(night.usable.values()):
            good[row] = night
        else:
            problems[row] = night if isinstance(night, str) else f"no valid epoch of {', '.join(signals)}"
    failures = pd.DataFrame({"path": nights["path"].iloc[list(problems)].tolist(), "problem": list(problems.values())})
    if not good:
        raise InputError(f"None of the {len(nights)} nights is usable.{_listed(failures)}")
    if problems:
        message = f"{len(problems)} of {len(nights)} nights were left out.{_listed(failures)}"
        warnings.warn(message, SkippedNightWarning, stacklevel=2)
    return Prepared(
        nights=nights.iloc[list(good)].reset_index(drop=True),
        failures=failures,
        modalities=modalities,
        rows=list(good),
        epochs=np.array([night.epochs for night in good.values()]),
        usable={name: np.array([night.usable.get(name, 0) for night in good.values()]) for name in signals},
        leads={name: max(night.leads.get(name, 0) for night in good.values()) for name in signals},
        keys=[night.key for night in good.values()],
        folder=folder,
        entries=[entries[row] for row in good],
    )


def _entries(nights: pd.DataFrame, modalities: Sequence[Modality], folder: Path) -> Iterator[Entry | str]:
    """Each row's entry, or why it can have none."""
    readings: dict[tuple[str, ...], Reading] = {}  # a cohort has few montages
    columns = [nights[name].fillna("").tolist() for name in ("problem", *choice_names(modalities)) if name in nights]
    for row, (source, problem, *choices) in enumerate(zip(nights["path"].tolist(), *columns, strict=True)):
        if problem:
            yield problem
            continue
        if tuple(choices) not in readings:
            readings[tuple(choices)] = _reading(modalities, row_overrides(nights.iloc[row], modalities))
        try:
            if (reading := readings[tuple(choices)]).modalities:
                yield find_entry(folder, source, reading)
            else:
                yield f"no channel for any of {', '.join(signals_of(modalities))}"
        except (InputError, OSError) as error:
            yield describe(error)


def _reading(modalities: Sequence[Modality], chosen: dict[str, str | None]) -> Reading:
    """The modalities that a night may have, and their channels."""
    present = tuple(each for each in modalities if each.labels or any(map(chosen.get, each.chosen_by)))
    needed = {name: chosen[name] for each in present for name in each.chosen_by if name in chosen}
    return Reading(present, dict.fromkeys(choice_names()) | needed)


def _fill_missing(
    missing: dict[int, Entry], hours: np.ndarray, folder: Path, workers: int | None
) -> dict[int, Summary | str]:
    needed = sum(_expected_bytes(entry, hours[row]) for row, entry in missing.items())
    make_room(folder, needed)
    console.print(f"Caching {len(missing)} nights in {folder}: about {decimal(needed)}")
    workers = workers or min(cpu_count(), _MOST_WORKERS, int(hours[list(missing)].sum() // _HOURS_PER_WORKER))

    filled: dict[int, Summary | str] = {}
    repairs: list[tuple[str, type[Warning]]] = []
    with ExitStack() as stack:
        stack.callback(tell_repairs, repairs)  # also if interrupted: a night that is cached does not tell them again
        advance = stack.enter_context(progress_bar("Caching", len(missing)))
        # Nights that another process is filling are skipped at first, so that the work is shared.
        for wait in (False, True):
            remaining = {row: entry for row, entry in missing.items() if row not in filled}
            for row, outcome in _fill_each(remaining, wait, 0 if wait else workers):
                repairs += outcome.warnings
                if outcome.result is not None:
                    filled[row] = outcome.result
                    advance()
    return filled


def _fill_each(entries: dict[int, Entry], wait: bool, workers: int) -> Iterator[tuple[int, Outcome]]:
    # A recording in memory stays here: sending it to a worker would copy it.
    shared = {row: entry for row, entry in entries.items() if workers > 1 and not in_memory(entry.source)}
    crashed = Outcome("reading it killed the worker process, perhaps for lack of memory", [])
    return chain(
        in_workers(partial(fill, wait=wait, threads=1), shared, min(workers, len(shared)), crashed),
        ((row, fill(entry, wait, 1 if workers == 1 else None)) for row, entry in entries.items() if row not in shared),
    )


def _expected_bytes(entry: Entry, hours: float) -> int:
    reading, lengths = entry.reading, []
    for signal in signals_of(reading.modalities).values():
        leads = 1 + max((reading.overrides.get(name) or "").count(",") for name in signal.chosen_by)
        lengths += [signal.samples_per_epoch] * leads
    return night_bytes(hours * 3600 / EPOCH_SECONDS, lengths)


def _listed(failures: pd.DataFrame) -> str:
    lines = [
        f"\n  {problem}" if str(path) in problem else f"\n  {path}: {problem}"
        for path, problem in failures.head(_FAILURES_SHOWN).itertuples(index=False)
    ]
    if len(failures) > _FAILURES_SHOWN:
        lines.append(f"\n  and {len(failures) - _FAILURES_SHOWN} more")
    return "".join(lines)
