"""Tables of annotations: BIDS events, NCH, HMC, RemLogic, Noxturnal, our own export and their like."""

import datetime
import warnings
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np

from pysleep.errors import InputWarning
from pysleep.hypnogram.classes import CLASS_NAMES, CLASS_SETS
from pysleep.hypnogram.entries import Clock, Entries, stage_list
from pysleep.hypnogram.exports import CLASSES_COLUMN, CLOCK_COLUMN, PROBABILITY_PREFIX
from pysleep.hypnogram.formats.request import Request
from pysleep.hypnogram.formats.sidecar_codes import name_codes
from pysleep.hypnogram.formats.table_checks import (
    refuse_event_list,
    refuse_several_runs,
    refuse_uneven_durations,
    refuse_unnamed_times,
)
from pysleep.hypnogram.formats.table_columns import columns_for, header_rank, label_column, unit_seconds
from pysleep.hypnogram.formats.times import Column, clock_times, parse_clock, parse_time
from pysleep.hypnogram.formats.value_list import is_comment
from pysleep.hypnogram.stage_names import to_code
from pysleep.io.clock import EPOCH_SECONDS, later
from pysleep.tables.bids import describe_column, levels_of
from pysleep.tables.header import find_header
from pysleep.tables.rows import Rows, are_units, column_key, is_missing, rows_below

_MNE_TITLE, _MNE_ORIGIN = "# MNE-Annotations", "# orig_time :"


def header_row(rows: Rows, request: Request) -> int | None:
    return find_header(rows, partial(header_rank, column=request.column), enough=2)


def is_table(rows: Rows, request: Request) -> bool:
    return header_row(rows, request) is not None


def read_table(rows: Rows, request: Request) -> Entries:
    top = header_row(rows, request) or 0
    entries = read_columns(*_columns(rows, top, request.source), request)
    for note in (row[0] for row in rows[:top] if row):
        if note.startswith(_MNE_ORIGIN):
            entries.clock = parse_clock(note.removeprefix(_MNE_ORIGIN).strip())
        entries.before_crop |= note == _MNE_TITLE
    return entries


def read_columns(header: list[str], columns: list[Column], request: Request) -> Entries:
    source = request.source
    position = label_column(header, [each.cells for each in columns], request)
    if levels := levels_of(describe_column(Path(source), header[position])):
        columns[position].cells = name_codes(columns[position].cells, levels, request, "its sidecar")
    is_stage_column = position in columns_for("stage", header)

    if onset_columns := columns_for("onset", header):
        columns = _without_untimed_events(columns, onset_columns[0], position, request)
        entries = _timed(header, columns, columns[position].cells, source)
    elif epoch_columns := columns_for("epoch", header):
        refuse_uneven_durations(header, columns)
        entries = _numbered(columns[epoch_columns[0]], columns[position].cells, source)
    else:
        refuse_uneven_durations(header, columns)
        refuse_unnamed_times(columns[:position] + columns[position + 1 :])
        entries = stage_list(source, columns[position].cells)
    refuse_several_runs(entries, header, columns)
    if is_stage_column and not request.events:
        refuse_event_list(entries, header, columns)
    entries.only_stages |= is_stage_column

    _add_export_details(entries, {column_key(heading): each for heading, each in zip(header, columns, strict=True)})
    return entries


def _columns(rows: Rows, top: int, source: str) -> tuple[list[str], list[Column]]:
    header, body = rows[top], rows_below(rows, top, is_comment, source)
    first, units = next(iter(body.items()))
    has_times = columns_for("onset", header) or columns_for("epoch", header)  # in a bare list, such a row is unscored
    if len(body) > 1 and has_times and are_units(units, header):
        header = [
            name if is_missing(unit) or unit == name else f"{name} {unit}"
            for name, unit in zip(header, units, strict=True)
        ]
        del body[first]
    numbers = list(body)
    return header, [
        Column(list(cells), numbers, f"{source}, column {heading!r}")
        for heading, cells in zip(header, zip(*body.values(), strict=True), strict=True)
    ]


def _timed(header: list[str], columns: list[Column], labels: list[str], source: str) -> Entries:
    def first(role: str) -> int | None:
        return next(iter(columns_for(role, header)), None)

    def seconds(position: int, missing: float | None = None) -> np.ndarray:
        return columns[position].values(missing) * unit_seconds(header[position], source)

    onset, duration, end, date = columns_for("onset", header)[0], first("duration"), first("end"), first("date")
    epochs, clock, durations = first("epoch"), None, np.zeros(len(labels))
    by_clock = columns[onset].has_clock_times() and "elapsed" not in header[onset].lower()
    if by_clock:
        onsets, durations, clock = clock_times(
            columns[onset],
            None if end is None or duration is not None else columns[end],
            None if date is None else columns[date].cells,
            None if epochs is None else columns[epochs].numbers_or_nan(),
        )
    else:
        onsets = seconds(onset)
        columns[onset].refuse_other_than_seconds(onsets)

    if clock and not clock.dates and parse_time(columns[onset].cells[0]) == datetime.time():
        clock = None  # a table that counts from 00:00:00 gives elapsed times
    if duration is not None:
        durations = seconds(duration, missing=0)
        columns[duration].refuse_thousands_among_whole_numbers()
    elif end is not None and not by_clock:
        durations = np.nan_to_num(seconds(end, missing=np.nan) - onsets)
    is_mne = by_clock and columns[onset].cells[0].startswith("1970-")
    return Entries(source, labels, onsets, durations, clock, clock_only=clock is not None, before_crop=is_mne)


def _without_untimed_events(columns: list[Column], onset: int, label: int, request: Request) -> list[Column]:
    """BIDS allows an event whose onset is unknown. A stage must have one."""
    untimed = set(filter(is_missing, columns[onset].cells))
    if not untimed:
        return columns
    keep = [
        start not in untimed or request.names(name) is not None or to_code(name) is not None
        for start, name in zip(columns[onset].cells, columns[label].cells, strict=True)
    ]
    if all(keep) or not any(keep):
        return columns
    if request.events:
        message = f"{request.source}: {keep.count(False)} events have no onset, and are left out"
        warnings.warn(message, InputWarning, stacklevel=2)
    return [
        Column(list(compress(each.cells, keep)), list(compress(each.numbers, keep)), each.where) for each in columns
    ]


def _numbered(column: Column, labels: list[str], source: str) -> Entries:
    """Epochs count from 1, unless there is an epoch 0."""
    epochs = column.values()
    if (is_wrong := (epochs < 0) | (epochs % 1 != 0)).any():
        raise column.refuse(column.cells[is_wrong.argmax()], "is not the number of an epoch")
    onsets = (epochs - min(epochs.min(), 1)) * EPOCH_SECONDS
    is_plain_list = np.array_equal(onsets, np.arange(len(onsets)) * EPOCH_SECONDS)
    durations = np.full(len(labels), float(EPOCH_SECONDS))
    return Entries(source, labels, onsets, durations, untimed=is_plain_list, only_stages=is_plain_list)


def _add_export_details(entries: Entries, columns: dict[str, Column]) -> None:
    for name in CLASS_NAMES:
        if shares := columns.get(column_key(PROBABILITY_PREFIX + name)):
            entries.probabilities[name] = values = shares.values(missing=np.nan)
            if (is_wrong := (values < 0) | (values > 1.001)).any():  # a sum in float32 can pass 1
                raise shares.refuse(shares.cells[is_wrong.argmax()], "is not a probability from 0 to 1")
    if CLASSES_COLUMN in columns:
        stated = tuple(columns[CLASSES_COLUMN].cells[0].split())
        entries.classes = stated if stated in CLASS_SETS else None
    if CLOCK_COLUMN in columns and entries.clock is None and (time := parse_time(columns[CLOCK_COLUMN].cells[0])):
        entries.clock = Clock(later(time, -float(entries.onsets[0])))
