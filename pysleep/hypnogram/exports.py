"""A hypnogram in other programs' forms. They hold no date and nothing about the patient."""

from __future__ import annotations

import datetime
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pysleep.errors import InputError
from pysleep.files import FilePath, new_file, user_path
from pysleep.hypnogram.classes import STAGES, Staged, runs
from pysleep.io.clock import EPOCH_SECONDS, NO_DATE, later
from pysleep.io.recordings.edf import read_header
from pysleep.tables.rows import write_table

if TYPE_CHECKING:
    import pandas as pd

# What the readers look for, to give an export back as it was.
PROBABILITY_PREFIX = "probability_"
CLOCK_COLUMN = "time_of_day"
CLASSES_COLUMN = "classes"
CLASSES_NOTE = "Classes: "
MIDNIGHT_NOTE = "Scoring starts at midnight"  # an EDF header that says 00.00.00 otherwise means "time unknown"

Note = tuple[int, int, str]  # onset, duration and text
_EXPORTS = count(1)


def to_frame(hypnogram: Staged) -> pd.DataFrame:
    import pandas as pd

    onsets = np.arange(len(hypnogram)) * EPOCH_SECONDS
    names = np.array([*hypnogram.classes, None])[hypnogram.stages]
    frame = pd.DataFrame({"onset": hypnogram.onset + onsets, "duration": EPOCH_SECONDS, "stage": names})
    if hypnogram.probabilities is not None:
        frame[[PROBABILITY_PREFIX + name for name in hypnogram.classes]] = hypnogram.probabilities
    if hypnogram.start_time is not None:
        frame[CLOCK_COLUMN] = [later(hypnogram.start_time, onset).isoformat() for onset in onsets.tolist()]
    if hypnogram.classes != STAGES:
        frame[CLASSES_COLUMN] = " ".join(hypnogram.classes)
    return frame


def save_as(result: Any, path: FilePath, overwrite: bool, notes: list[Note], start_time: datetime.time | None) -> Path:
    """By the name's ending: the result's `to_frame()`, these annotations, or its `plot()`."""
    suffix = Path(path).suffix.lower()
    if suffix in (".tsv", ".csv"):
        return write_table(result.to_frame(), path, overwrite)
    if suffix not in (".edf", ".png", ".pdf", ".svg"):
        raise InputError(f"{path}: the name must end in .tsv, .csv, .edf, .png, .pdf or .svg")
    with new_file(path, overwrite) as draft:
        if suffix == ".edf":
            _refuse_to_replace_signals(user_path(path))
            _write_edf(draft, notes, start_time)
        else:
            result.plot().savefig(draft)
    return user_path(path)


def _write_edf(path: Path, notes: list[Note], start_time: datetime.time | None) -> None:
    import pyedflib

    start = start_time or datetime.time()
    notes = [*notes, (0, 0, MIDNIGHT_NOTE)] if start_time == datetime.time() else notes
    with pyedflib.EdfWriter(str(path), 0) as writer:
        writer.setStartdatetime(datetime.datetime.combine(NO_DATE, start.replace(microsecond=0)))
        # In units of 100 ns. EdfWriter's own conversion is ten times too large.
        pyedflib.set_starttime_subsecond(writer.handle, start.microsecond * 10)
        for onset, duration, text in notes:
            writer.writeAnnotation(onset, duration, text)


def _refuse_to_replace_signals(path: Path) -> None:
    """Scoring `night.edf` to `night.edf` is a slip that even overwrite=True should not turn into a lost recording."""
    try:
        channels = read_header(path).channels
    except InputError:
        return
    if channels:
        raise InputError(f"{path} is a recording: save the annotations beside it, as {path.stem}-hypnogram.edf")


def to_mne(hypnogram: Staged) -> Any:
    notes = stage_notes(hypnogram)
    onsets, durations, texts = ([note[field] for note in notes] for field in range(3))
    return _optional("mne").Annotations(onsets, durations, texts)


def to_yasa(hypnogram: Staged, scorer: str | None) -> Any:
    import pandas as pd

    labels = ["WAKE", *(name.upper() for name in hypnogram.classes[1:]), "UNS"]
    shares = None
    if hypnogram.probabilities is not None:
        # YASA wants every row to sum to one, so an unscored epoch is certainly UNS.
        shares = pd.DataFrame(np.nan_to_num(hypnogram.probabilities), columns=labels[:-1])
        unknown = np.isnan(hypnogram.probabilities).any(axis=1)
        if unknown.any():
            shares["UNS"] = unknown.astype(np.float32)
    values = np.array(labels)[hypnogram.stages]
    scorer = scorer or f"{'Scorer' if shares is None else 'Model'} {next(_EXPORTS)}"
    return _optional("yasa").Hypnogram(
        values, n_stages=len(hypnogram.classes), freq=f"{EPOCH_SECONDS}s", proba=shares, scorer=scorer
    )


def stage_notes(hypnogram: Staged) -> list[Note]:
    """Onset, duration and text of each run of one stage, in EDF+'s standard words."""
    texts = [f"Sleep stage {'R' if name == 'REM' else name}" for name in (*hypnogram.classes, "?")]
    notes = [
        (hypnogram.onset + int(start) * EPOCH_SECONDS, int(length) * EPOCH_SECONDS, texts[hypnogram.stages[start]])
        for start, length in zip(*runs(hypnogram.stages), strict=True)
    ]
    if hypnogram.classes != STAGES:
        notes.append((0, 0, CLASSES_NOTE + " ".join(hypnogram.classes)))
    return notes


def _optional(package: str) -> Any:
    try:
        return import_module(package)
    except ImportError as error:
        raise ImportError(f"this export needs {package}: pip install {package}") from error
