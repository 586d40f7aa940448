"""Columns with no headings, such as `.STA` files and SpiSOP's. They are read only if their values show what each is."""

import re
from itertools import dropwhile, zip_longest

import numpy as np

from pysleep.errors import InputError
from pysleep.hypnogram.entries import Entries
from pysleep.hypnogram.formats.request import Request
from pysleep.hypnogram.formats.table import read_columns
from pysleep.hypnogram.formats.times import Column
from pysleep.hypnogram.formats.value_list import is_comment
from pysleep.hypnogram.stage_names import is_disturbance
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.tables.rows import Rows, is_missing, to_number

MAX_COLUMNS = 8

_LARGEST_CODE = 20
_SPACED = re.compile(r"[\d.:-]+ +[^#\s]")
_BESIDE_NUMBER = re.compile(r"(?<=\d) +(?![AP]M\b)|(?<=\S)(?<!stage) +(?=-?\d)", re.IGNORECASE)


def split_at_spaces(rows: Rows) -> Rows:
    """Rows such as `1 0 0` as columns. Other rows, such as `Stage 2`, are given back as they are."""
    filled = [row for row in rows[-20:] if not is_comment(row)][-2:]
    if len(filled) < 2 or not all(len(row) == 1 and _SPACED.match(row[0]) for row in filled):
        return rows
    return [_BESIDE_NUMBER.split(row[0], MAX_COLUMNS) if row and _SPACED.match(row[0]) else row for row in rows]


def read_headless(rows: Rows, request: Request) -> Entries:
    filled = ((number, row) for number, row in enumerate(rows, 1) if not is_comment(row))
    body = dict(dropwhile(lambda numbered: not any(numbered[1][1:]), filled))  # titles
    if not body or any(any(row[MAX_COLUMNS:]) for row in body.values()):
        raise _needs_names(request)
    columns = [
        Column(list(cells), list(body), f"{request.source}, column {position}")
        for position, cells in enumerate(zip_longest(*(row[:MAX_COLUMNS] for row in body.values()), fillvalue=""), 1)
    ]
    numbers = [column.numbers_or_nan() for column in columns]
    header = _name_times(columns, numbers)
    others = [at for at, name in enumerate(header) if name.isdigit() and any(columns[at].cells)]
    # A large number may be an end, a duration or a sample, and a word above numbers is a heading that is not known.
    if any(
        (numbers[at] > _LARGEST_CODE).any() or (numbers[at] == 20).all() or _is_headed(columns[at]) for at in others
    ):
        raise _needs_names(request)
    if request.column is None:
        _name_labels(header, {at: columns[at].cells for at in others}, request)
    return read_columns(header, columns, request)


def _name_times(columns: list[Column], numbers: list[np.ndarray]) -> list[str]:
    """A heading for each column of times. The others are headed by their number."""
    header = [str(position) for position in range(1, len(columns) + 1)]
    for at, (column, values) in enumerate(zip(columns, numbers, strict=True)):
        if column.has_clock_times():
            header[at] = "end" if "onset" in header else "onset"
        elif "onset" in header and np.array_equal(values[:-1], np.diff(numbers[header.index("onset")])):
            header[at] = "duration"
        elif "onset" in header and np.array_equal(values[:-1], numbers[header.index("onset")][1:]):
            header[at] = "end"
        elif (values == EPOCH_SECONDS).all():
            header[at] = "duration"
        elif len(values) > 2 and np.mean(np.diff(values) == 1) > 0.75 and "epoch" not in header:
            header[at] = "epoch"
        elif values[0] == 0 and _are_seconds(values) and "onset" not in header:
            header[at] = "onset"
    return header


def _are_seconds(values: np.ndarray) -> bool:
    """Rising in whole epochs, as samples and milliseconds do not."""
    steps = np.diff(values)
    return bool((steps > 0).all() and (steps < 1e9).all() and np.gcd.reduce(steps.astype(int)) in (20, EPOCH_SECONDS))


def _is_headed(column: Column) -> bool:
    values = column.numbers_or_nan()
    return bool(np.isnan(values[0]) and not is_missing(column.cells[0]) and np.isfinite(values[1:]).all())


def _name_labels(header: list[str], columns: dict[int, list[str]], request: Request) -> None:
    """Stages in words come first, then codes. A column of 0 and 1 beside those flags artefacts."""
    values = {at: set(cells) for at, cells in columns.items()}
    words = {at: found for at, cells in values.items() if (found := {c for c in cells if c and to_number(c) is None})}
    named = [at for at, found in words.items() if any(map(request.names, found))]
    coded = [at for at, cells in values.items() if at not in words and set(map(to_number, cells)) - {0, 1, None}]
    candidates = named or coded or list(words or values)[:1]
    if not candidates:
        raise _needs_names(request)
    chosen = request.choose({str(at + 1): at for at in candidates}, "columns that may hold stages")
    for at in words:
        header[at] = "event"
    if "onset" not in header or all(request.names(word) or is_disturbance(word) for word in words.get(chosen, ())):
        header[chosen] = "stage"


def _needs_names(request: Request) -> InputError:
    return InputError(
        f"{request.source}: a table of annotations needs a row of column names, such as onset, duration and stage"
    )
