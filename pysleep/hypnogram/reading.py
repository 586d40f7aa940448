"""Stages and events from annotation files, placed on their recording by time."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pysleep.errors import InputError
from pysleep.files import user_path
from pysleep.hypnogram import Hypnogram
from pysleep.hypnogram.alignment import Start, check_fit, check_start, find_shift, start_time
from pysleep.hypnogram.cohorts import event_names, implied_codes
from pysleep.hypnogram.entries import PADDED_EPOCHS, Entries
from pysleep.hypnogram.epochs import epochs_before, lay_on_epochs
from pysleep.hypnogram.formats.choosing import read_entries
from pysleep.hypnogram.formats.request import Request
from pysleep.hypnogram.stage_names import Codes, StageNames, to_code
from pysleep.hypnogram.staging import label_meanings, stage_spans
from pysleep.io.clock import EPOCH_SECONDS, later
from pysleep.io.recordings.edf import Header
from pysleep.io.recordings.opening import is_raw, open_recording
from pysleep.io.refusals import brief_refusals
from pysleep.tables.night_rows import as_row
from pysleep.tables.rows import is_missing, plain_text

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["read_events", "read_hypnogram"]


def read_hypnogram(
    path: Any,
    recording: Any = None,
    codes: Codes | None = None,
    column: str | None = None,
    start: Start | None = None,
) -> Hypnogram:
    """Read the stages in an annotation file, as one per 30-s epoch.

    Args:
        path: EDF+ or WFDB annotations, a table, one value a line, or the export of a sleep lab's software.
            A `yasa.Hypnogram` or `mne.Annotations` will do too. A row of `scan` gives the other arguments too.
        recording: its file, `mne.io.Raw` or header. The result then has the recording's epochs.
        codes: what integers or unusual names mean: "nsrr", "yasa", "ucddb", or a mapping such as {"Éveil": "W"}.
        column: the column or rater to read, where a file has several with stages.
        start: when the annotations start, in seconds from the recording's start or as a time of day.
    """
    if (row := as_row(path)) is not None:
        return _read_row(row, recording, codes, column, start)
    entries, names, header = _read(path, recording, codes, column, start, events=False)
    with brief_refusals(path):
        spans = stage_spans(entries, names)
    shift = find_shift(entries, header, start)
    if header is not None:
        check_fit(entries, spans, shift, header, start)
        epochs, time = int(round(header.duration, 6) // EPOCH_SECONDS), header.start_time
    else:
        if entries.clock_only:  # the scorer's epochs are the only grid there is
            shift -= spans.starts[0]
        if start is None:
            check_start(entries, spans)
        epochs, time = max(0, int(epochs_before(spans.ends + shift).max())), start_time(entries, start)
        time = time and later(time, -float(shift))
    stages, probabilities = lay_on_epochs(spans, shift, epochs, entries.source)
    return Hypnogram(stages, probabilities, time, spans.classes)


def read_events(
    path: Any,
    recording: Any = None,
    codes: Codes | None = None,
    column: str | None = None,
    start: Start | None = None,
) -> pd.DataFrame:
    """Read everything but the stages in an annotation file: `onset` and `duration` in seconds, and `name`.

    The arguments are those of `read_hypnogram`, and onsets count from the start of the hypnogram that it gives.
    """
    import pandas as pd

    entries, names, header = _read(path, recording, codes, column, start, events=True)
    is_stage = {
        label: name is not None or (entries.only_stages and to_code(label) is not None)  # codes need no table here
        for label, name in label_meanings(entries, names).items()
    }
    staged = np.array([is_stage[label] for label in entries.labels], dtype=bool)
    order = np.argsort(entries.onsets, kind="stable").tolist()
    rows = [row for row in order if not (staged[row] or is_missing(entries.labels[row]))]
    shift = find_shift(entries, header, start) if rows else 0
    if header is None and entries.clock_only and staged.any():
        shift -= entries.onsets[staged].min()
    usual = event_names(Path(entries.source))
    labels = pd.Series([plain_text(usual.get(entries.labels[row], entries.labels[row])) for row in rows], dtype=str)
    return pd.DataFrame({"onset": entries.onsets[rows] + shift, "duration": entries.durations[rows], "name": labels})


def _read_row(row: dict[str, Any], *given: Any) -> Hypnogram:
    """Each of `read_hypnogram`'s other arguments is as it was given, or else as the row has it."""
    import pandas as pd

    cells = [row.get(name) for name in ("hypnogram", "path", "stage_codes", "stage_column", "stage_start")]
    file, *own = (None if pd.api.types.is_scalar(cell) and pd.isna(cell) else cell for cell in cells)
    if file is None:
        raise InputError(f"{row['path']} has no hypnogram. Name its file in the `hypnogram` column.")
    if not isinstance(file, Hypnogram):
        return read_hypnogram(file, *(cell if each is None else each for each, cell in zip(given, own, strict=True)))
    if abs(len(file) - (epochs := open_recording(row["path"]).header.duration // EPOCH_SECONDS)) > 1 or file.onset:
        raise InputError(f"{row['path']} has {epochs:g} epochs, and its Hypnogram has {len(file)}")
    return file


def _read(
    given: Any, recording: Any, codes: Codes | None, column: str | None, start: Start | None, events: bool
) -> tuple[Entries, StageNames, Header | None]:
    names = StageNames(codes)
    header = _header(given if recording is None and is_raw(given) else recording)
    source = str(user_path(given)) if isinstance(given, str | os.PathLike) else "the annotations"
    with brief_refusals(source):
        entries = read_entries(given, Request(source, names, None if column is None else str(column), events, header))
    if entries.untimed and (names.table == "ucddb" or implied_codes(Path(source))):
        entries.slack = PADDED_EPOCHS
    if entries.open_ended and header is not None:
        entries.durations[-1] = max(0, header.duration - find_shift(entries, header, start) - entries.onsets[-1])
    return entries, names, header


def _header(recording: Any) -> Header | None:
    if recording is None or isinstance(recording, Header):
        return recording
    return recording.header if hasattr(recording, "header") else open_recording(recording).header
