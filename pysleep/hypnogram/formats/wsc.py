"""The Wisconsin Sleep Cohort's two kinds of file: `.stg.txt`, a code an epoch, and `.allscore.txt`, a log."""

import re
from dataclasses import replace

from pysleep.hypnogram.entries import PADDED_EPOCHS, Entries, from_rows
from pysleep.hypnogram.formats.headless import read_headless
from pysleep.hypnogram.formats.nsrr import nsrr_stage
from pysleep.hypnogram.formats.request import Request
from pysleep.hypnogram.formats.table import is_table, read_table
from pysleep.hypnogram.formats.times import Column, clock_times, parse_time
from pysleep.hypnogram.formats.value_list import is_comment
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.tables.rows import Rows, to_number

_BY_HAND = re.compile(r"user\W?_?defined\W?_?stage", re.IGNORECASE)  # the column beside it is the program's
_DURATION = re.compile(r" - DUR: ([\d.,]+) SEC\.?", re.IGNORECASE)
_STAGE = re.compile(r"STAGE\s*[^\w\s]", re.IGNORECASE)


def is_wsc_stages(rows: Rows, request: Request) -> bool:
    return request.source.lower().endswith(".stg.txt") or _heading(rows) is not None


def read_wsc_stages(rows: Rows, request: Request) -> Entries:
    if is_table(rows, request):
        entries = read_table(rows, replace(request, column=request.column or _heading(rows)))
    else:
        entries = read_headless(rows, replace(request, column=request.column or "2"))
    labels = [label if request.names.stated(label) else nsrr_stage(label) or label for label in entries.labels]
    return replace(entries, labels=labels, only_stages=True, slack=PADDED_EPOCHS)


def is_wsc_log(rows: Rows, request: Request) -> bool:
    return any(_STAGE.match(row[1]) for row in rows if len(row) > 1)


def read_wsc_log(rows: Rows, request: Request) -> Entries:
    """Lines such as `23:57:30.00  STAGE - N1`, or `AROUSAL - DUR: 5.0 SEC. - SPONTANEOUS` after the time."""
    top = next((number for number, row in enumerate(rows) if row and parse_time(row[0])), 0)
    body = {number: [*row, ""] for number, row in enumerate(rows[top:], top + 1) if not is_comment(row)}
    onsets, _, clock = clock_times(Column([row[0] for row in body.values()], list(body), request.source))
    lines = [
        (onset, ((found := _DURATION.search(row[1])) and to_number(found[1])) or 0.0, _DURATION.sub("", row[1]))
        for onset, row in zip(onsets.tolist(), body.values(), strict=True)
        if request.events or _STAGE.match(row[1])
    ]
    end = max(onsets.max(), lines[-1][0] + EPOCH_SECONDS) if lines else None
    return from_rows(
        request.source, lines, clock=clock, clock_only=clock is not None, only_stages=not request.events, end=end
    )


def _heading(rows: Rows) -> str | None:
    return next((cell for row in rows[:10] for cell in row[:10] if _BY_HAND.fullmatch(cell)), None)
