"""Tables that would be misread as one night's hypnogram."""

from itertools import pairwise

import numpy as np

from pysleep.errors import InputError
from pysleep.hypnogram.entries import Entries, NoStagesError
from pysleep.hypnogram.formats.table_columns import columns_for, unit_seconds
from pysleep.hypnogram.formats.times import Column
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.tables.rows import is_missing


def refuse_uneven_durations(header: list[str], columns: list[Column]) -> None:
    """With no onsets, each row is taken for one epoch. The last may be cut short by the recording's end."""
    for position in columns_for("duration", header):
        column = columns[position]
        seconds = column.values(missing=np.nan) * unit_seconds(header[position], column.where)
        excess = seconds - EPOCH_SECONDS
        if (excess > 0.01).any() or (excess[:-1] < -0.01).any():
            raise InputError(f"{column.where}: seems to hold times other than 30 s; add a column of starts, `onset`")


def refuse_unnamed_times(columns: list[Column]) -> None:
    """Reading rows by position is wrong if a column under an unknown heading says when they are."""
    for column in columns:
        steps = np.diff(column.numbers_or_nan())
        is_rising = (steps > 0).all() or (len(steps) > 8 and np.mean(steps > 0) > 0.75)  # it may start again
        if (is_rising and ((steps > 1) | (steps < 0)).any()) or column.has_clock_times():
            raise InputError(f"{column.where}: seems to hold times; call the column of starts `onset` or `epoch`")


def refuse_several_runs(entries: Entries, header: list[str], columns: list[Column]) -> None:
    """A new run, night or person may share a table only as a later part of the same recording."""
    has_times = columns_for("onset", header) or columns_for("epoch", header)
    for column in (columns[position] for position in columns_for("run", header)):
        rows = np.flatnonzero([not is_missing(cell) for cell in column.cells])
        names = np.array(column.cells, dtype=object)[rows[entries.onsets[rows].argsort(kind="stable")]]
        count, changes = len(set(names)), np.count_nonzero(names[1:] != names[:-1])
        if 1 < count < len(names) and (changes >= count or not has_times or names[0] != column.cells[rows[0]]):
            raise InputError(f"{column.where}: holds several runs, nights or people; save each on its own")


def refuse_event_list(entries: Entries, header: list[str], columns: list[Column]) -> None:
    """A list of events may give the stage in which each fell. That says nothing of the rest of the night."""
    order = entries.onsets.argsort()
    steps, durations = np.diff(entries.onsets[order]), entries.durations[order]
    names = [set(columns[position].cells) for position in columns_for("event", header)]
    is_named = any(not any(is_missing(name) or "stag" in name.lower() for name in each) for each in names)
    if columns_for("onset", header) and np.median(durations) > 1:
        is_whole = (durations + 0.5) % EPOCH_SECONDS < 1
        touches = np.abs(steps - durations[:-1]) <= 1
        is_sparse = np.mean(np.append(touches | (is_whole[:-1] & (not is_named)), is_whole[-1])) < 0.5
    elif not steps.size:
        is_sparse = False
    elif is_named:
        usual = np.median(steps)
        is_sparse = not 0 < usual <= EPOCH_SECONDS + 1 or np.mean(np.abs(steps - usual) < 0.5) < 0.75
    else:  # a list of changes repeats no stage, and one of epochs keeps to their grid
        repeats = any(entries.labels[one] == entries.labels[other] for one, other in pairwise(order))
        is_sparse = repeats and np.mean((steps > EPOCH_SECONDS + 1) & ((steps + 1) % 10 > 2)) > 0.5
    if is_sparse:
        raise NoStagesError(
            f"{entries.source}: a list of events with the stage in which each fell, and not a hypnogram; "
            "export the stage of every epoch"
        )
