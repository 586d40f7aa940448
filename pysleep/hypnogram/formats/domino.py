"""SOMNOmedics DOMINO's text exports: some settings, and then a row for each epoch or each event."""

import re

import numpy as np

from pysleep.errors import InputError
from pysleep.hypnogram.entries import Entries, NoStagesError, from_rows
from pysleep.hypnogram.formats.request import Request
from pysleep.hypnogram.formats.times import Column, clock_times
from pysleep.hypnogram.staging import on_grid
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.tables.rows import split_lines, to_number

_SIGNAL = re.compile(r"^\W{0,9}Signal ?ID:", re.IGNORECASE | re.MULTILINE)
_RATE = re.compile(r"^\W{0,9}Rate:\W*([\d.,]*\d)\W?(min)?", re.IGNORECASE | re.MULTILINE)
_SETTING = re.compile(r"\W*[^\W\d][^\d;,|\t:]*:")
# `13.03.2001 23:58:10,000-23:58:26,000; 16;Hypopnea; N1`. An epoch has one time, and dates are optional.
_TIME = r"(?:[\d./-]{6,10}[ T])?\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?"
_TIMES = re.compile(rf"({_TIME})(?: ?[-\N{{EN DASH}}] ?({_TIME}))?")
_ANY_TIME = re.compile(r"\d:\d\d:|^\W*\d+[:./-]")
# A spreadsheet may have cut a time at the comma before its milliseconds.
_MILLISECONDS = re.compile(r"(?<=:\d\d)[,;|\t] ?(?=\d{3} ?(?:[-\N{EN DASH};,|\t]|[AP]M|$))")
_LONGEST_LINE = 1000
_GERMAN = {"Wach": "W", "Artefakt": "?", "Bewegung": "?"} | {f"Stadium {n}": f"N{n}" for n in range(1, 5)}


def is_domino(text: str) -> bool:
    return bool(_SIGNAL.search(text[:2000]))


def read_domino(text: str, request: Request) -> Entries:
    source, spans, labels = request.source, [], []
    numbers: list[int] = []
    for number, line in enumerate(split_lines(text, source), 1):
        line = _MILLISECONDS.sub(".", line[:_LONGEST_LINE].replace('"', "").rstrip())
        if _SETTING.match(line) or not _ANY_TIME.search(line):
            continue
        cells = [cell.strip() for cell in re.split("[;,|\t]", line)]
        times = next(filter(None, map(_TIMES.fullmatch, cells)), None)
        others = [cell for cell in cells if not (times and cell == times[0])]
        if not times or not others or any("-" in cell and _ANY_TIME.search(cell) for cell in others):
            if not numbers and line[0].isalpha():  # a title
                continue
            raise InputError(f"{source}, row {number}: {line.strip()[:40]!r} is not a time followed by a name")
        numbers.append(number)
        spans.append(times)
        labels.append(_name(others, request, is_event=bool(times[2])))
    if not numbers:
        return from_rows(source, [])
    starts, stops = (Column([span[part] or "" for span in spans], numbers, source) for part in (1, 2))
    if spans[0][2] or not (rate := _RATE.search(text[:2000])):
        onsets, durations, clock = clock_times(starts, stops if spans[0][2] else None)
        if not request.events and not on_grid(durations, 0).all():
            raise NoStagesError(f"{source}: holds no sleep stages, only events; the stages are in the sleep profile")
        return Entries(source, labels, onsets, durations, clock, clock_only=clock is not None)
    # A profile has a row for every epoch, so their order shows a change of the clocks.
    seconds = (to_number(rate[1]) or 0.0) * (60 if rate[2] else 1)
    onsets, _, clock = clock_times(starts, epochs=np.arange(len(labels)) * seconds / EPOCH_SECONDS)
    durations = np.full(len(labels), seconds)
    return Entries(source, labels, onsets, durations, clock, clock_only=clock is not None, only_stages=True)


def _name(cells: list[str], request: Request, is_event: bool) -> str:
    """An event's name follows its size, and may be followed by the stage in which it fell."""
    words = [_GERMAN.get(cell, cell) for cell in cells if cell and to_number(cell) is None]
    stages = [] if is_event else [word for word in words if request.names(word)]
    return (stages or words or cells)[0]
