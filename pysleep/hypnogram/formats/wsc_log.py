"""The Wisconsin Sleep Cohort's later nights: `.allscore.txt`, a log of stages, events and the technician's notes."""

import re

import numpy as np

from pysleep.hypnogram.entries import Entries
from pysleep.hypnogram.formats.request import Request
from pysleep.hypnogram.formats.table_columns import header_rank
from pysleep.hypnogram.formats.times import Column, clock_times
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.tables.rows import split_lines, to_number

# `23:57:30.00  STAGE - N1`, or `AROUSAL - DUR: 5.0 SEC. - SPONTANEOUS` after the time. A note may hold any character.
_TIME = r'^[ "]{0,9}(\d\d?:\d\d:\d\d(?:[.,]\d{1,6})?(?: [AP]M)?)[\t ";,|]{1,20}'
_LINE = re.compile(_TIME + "(.*)")
_STAGE_LINE = re.compile(_TIME + r'STAGE\s?[-\N{EN DASH}]\s[\w ]+[\t";,|]*$', re.MULTILINE | re.IGNORECASE)
_STAGE = re.compile(r"STAGE\s*[^\w\s]", re.IGNORECASE)
_DURATION = re.compile(r" - DUR: ([\d.,]+) SEC\.?", re.IGNORECASE)
_MEASURE = re.compile(r" - (?:DESAT|MIN|DROP) .*", re.IGNORECASE)


def is_wsc_log(text: str) -> bool:
    """A table with column names may word its stages in the same way."""
    found = _STAGE_LINE.search(text[:50_000].replace("\r", "\n"))
    above = text[: found.start()].splitlines() if found else []
    return bool(found) and all(header_rank(re.split("[\t;,|]", line), None) < 2 for line in above)


def read_wsc_log(text: str, request: Request) -> Entries:
    source = request.source
    lines = enumerate(split_lines(text, source), 1)
    found = [
        (number, match[1], match[2][:200].rstrip('\t ";,|')) for number, line in lines if (match := _LINE.match(line))
    ]
    # What comes before the start may be hours older.
    first = next((at for at, (_, _, note) in enumerate(found) if note.upper() == "START RECORDING"), None)
    numbers, times, notes = map(list, zip(*found[first:], strict=True))
    onsets, _, clock = clock_times(Column(times, numbers, source))
    if not (request.recording and request.recording.gaps):
        onsets = _without_pauses(onsets, notes)
    rows = [at for at, note in enumerate(notes) if request.events or _STAGE.match(note)]
    durations = [((length := _DURATION.search(notes[at])) and to_number(length[1])) or 0.0 for at in rows]
    labels = [_MEASURE.sub("", _DURATION.sub("", notes[at])) for at in rows]
    return Entries(
        source,
        labels,
        onsets[rows],
        np.array(durations),
        clock,
        clock_only=first is None,
        only_stages=not request.events,
        end=max(onsets.max(), onsets[rows[-1]] + EPOCH_SECONDS) if rows else None,
    )


def _without_pauses(onsets: np.ndarray, notes: list[str]) -> np.ndarray:
    """The EDF has no samples from `PAUSED` to `RECORDING RESUMED`, and no gap either."""
    pauses, paused = [], None
    for onset, note in zip(onsets.tolist(), map(str.upper, notes), strict=True):
        if note == "PAUSED" and paused is None:
            paused = onset
        elif note == "RECORDING RESUMED" and paused is not None:
            pauses.append((paused, onset))
            paused = None
    if not pauses:
        return onsets
    lost = np.cumsum([(0, resumed - paused) for paused, resumed in pauses])
    return onsets - np.interp(onsets, np.ravel(pauses), lost)
