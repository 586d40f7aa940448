"""SOMNOmedics DOMINO's text exports: some settings, and then a row for each epoch or each event."""

import re

import numpy as np

from pysleep.errors import InputError
from pysleep.hypnogram.entries import Entries, from_rows
from pysleep.hypnogram.formats.request import Request
from pysleep.hypnogram.formats.times import Column, clock_times
from pysleep.tables.rows import split_lines, to_number

_SIGNAL = re.compile(r"^\W{0,3}Signal ID:", re.IGNORECASE | re.MULTILINE)
_RATE = re.compile(r"^\W{0,3}Rate:\W*([\d.,]*\d)", re.IGNORECASE | re.MULTILINE)
# `13.03.2001 23:58:10,000-23:58:26,000; 16;Hypopnea; N1`. An epoch has one time, and the date is optional.
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?"
_ROW = re.compile(rf"\W*((?:[\d./-]{{6,10}}[ T])?{_TIME})(?:-({_TIME}))? *[;,|\t](?!.*\d-\d\d:\d\d)(.*)")
_MILLISECONDS = re.compile(r"(?<=:\d\d)[,;|\t] ?(?=\d{3} ?[-;,|\t])")  # a spreadsheet may have cut at their comma
_DATA = re.compile(r"\W*\d+[:./-]")
_GERMAN = {"Wach": "W", "Artefakt": "?", "Bewegung": "?"} | {f"Stadium {n}": f"N{n}" for n in range(1, 5)}


def is_domino(text: str) -> bool:
    return bool(_SIGNAL.search(text[:2000]))


def read_domino(text: str, request: Request) -> Entries:
    source, rows = request.source, {}
    for number, line in enumerate(split_lines(text, request.source), 1):
        if match := _ROW.fullmatch(_MILLISECONDS.sub(".", line.replace('"', "").rstrip())):
            rows[number] = match
        elif _DATA.match(line):
            raise InputError(f"{source}, row {number}: {line.strip()[:40]!r} is not a time followed by a name")
    if not rows:
        return from_rows(source, [])
    starts, stops = (Column([row[part] or "" for row in rows.values()], list(rows), source) for part in (1, 2))
    labels = [_name(row[3]) for row in rows.values()]
    rate = None if stops.cells[0] else _RATE.search(text[:2000])
    # A profile has a row for every epoch, so their order shows a change of the clocks.
    epochs = np.arange(len(rows)) if rate else None
    onsets, durations, clock = clock_times(starts, stops if stops.cells[0] else None, epochs=epochs)
    if rate:
        durations = np.full(len(rows), to_number(rate[1]) or 0.0)
    return Entries(source, labels, onsets, durations, clock, clock_only=clock is not None, only_stages=bool(rate))


def _name(rest: str) -> str:
    """An event's name follows its size, and may be followed by the stage in which it fell."""
    cells = [cell.strip() for cell in re.split("[;,|\t]", rest)]
    name = next((cell for cell in cells if cell and to_number(cell) is None), cells[0])
    return _GERMAN.get(name, name)
