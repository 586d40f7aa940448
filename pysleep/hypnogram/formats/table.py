"""Tables of annotations: BIDS events, NCH, HMC, RemLogic, Noxturnal, our own export and their like."""

import numpy as np

from pysleep.errors import InputError
from pysleep.hypnogram.classes import CLASS_NAMES, CLASS_SETS
from pysleep.hypnogram.entries import Clock, Entries, stage_list
from pysleep.hypnogram.exports import CLASSES_COLUMN, CLOCK_COLUMN, PROBABILITY_PREFIX
from pysleep.hypnogram.formats.table_columns import columns_for, label_column, unit_seconds
from pysleep.hypnogram.formats.times import Column, clock_onsets, parse_time
from pysleep.hypnogram.formats.value_list import is_comment
from pysleep.hypnogram.stage_names import StageNames
from pysleep.io.clock import DAY_SECONDS, EPOCH_SECONDS, later
from pysleep.tables.rows import Rows, are_units, column_key, is_missing, rows_below, to_number


def read_table(rows: Rows, top: int, source: str, names: StageNames, column: str | None, events: bool) -> Entries:
    """Read the rows below the header, which is row `top`."""
    header, columns = _columns(rows, top, source)
    position = label_column(header, [each.cells for each in columns], names, column, events, source)
    labels = columns[position].cells

    if columns_for("onset", header):
        entries = _timed(header, columns, labels, source)
    elif epoch_columns := columns_for("epoch", header):
        _refuse_uneven_durations(header, columns)
        entries = _numbered(columns[epoch_columns[0]], labels, source)
    else:
        _refuse_uneven_durations(header, columns)
        _refuse_unnamed_times(columns)
        entries = stage_list(source, labels)
    entries.only_stages |= position in columns_for("stage", header)

    by_name = {column_key(heading): each for heading, each in zip(header, columns, strict=True)}
    _add_export_details(entries, by_name)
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
    clock = None
    by_clock = columns[onset].has_clock_times()
    if by_clock and "elapsed" not in header[onset].lower():
        onsets, clock = clock_onsets(columns[onset], None if date is None else columns[date].cells)
    else:
        onsets = seconds(onset)
        columns[onset].refuse_other_than_seconds(onsets)

    if duration is not None:
        durations = seconds(duration, missing=0)
        columns[duration].refuse_thousands_among_whole_numbers()
    elif end is not None and by_clock:
        durations = (columns[end].times_of_day()[0] - columns[onset].times_of_day()[0]) % DAY_SECONDS
    elif end is not None:
        durations = np.nan_to_num(seconds(end, missing=np.nan) - onsets)
    else:
        durations = np.zeros(len(labels))
    return Entries(source, labels, onsets, durations, clock, clock_only=clock is not None)


def _numbered(column: Column, labels: list[str], source: str) -> Entries:
    """Epochs count from 1, unless there is an epoch 0."""
    epochs = column.values()
    if (is_wrong := (epochs < 0) | (epochs % 1 != 0)).any():
        raise column.refuse(column.cells[is_wrong.argmax()], "is not the number of an epoch")
    onsets = (epochs - min(epochs.min(), 1)) * EPOCH_SECONDS
    is_plain_list = np.array_equal(onsets, np.arange(len(onsets)) * EPOCH_SECONDS)
    durations = np.full(len(labels), float(EPOCH_SECONDS))
    return Entries(source, labels, onsets, durations, untimed=is_plain_list, only_stages=is_plain_list)


def _refuse_uneven_durations(header: list[str], columns: list[Column]) -> None:
    """With no onsets, each row is taken for one epoch. The last may be cut short by the recording's end."""
    for position in columns_for("duration", header):
        column = columns[position]
        seconds = column.values(missing=np.nan) * unit_seconds(header[position], column.where)
        excess = seconds - EPOCH_SECONDS
        if (excess > 0.01).any() or (excess[:-1] < -0.01).any():
            raise InputError(f"{column.where}: seems to hold times other than 30 s; add a column of starts, `onset`")


def _refuse_unnamed_times(columns: list[Column]) -> None:
    """Reading rows by position is wrong if a column under an unknown heading says when they are."""
    for column in columns:
        steps = np.diff(np.array([to_number(cell) for cell in column.cells], dtype=float))
        if ((steps > 0).all() and (steps > 1).any()) or column.has_clock_times():
            raise InputError(f"{column.where}: seems to hold times; call the column of starts `onset` or `epoch`")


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
