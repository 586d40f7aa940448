"""The Wisconsin Sleep Cohort's earlier nights: `.stg.txt` has a code for each epoch, and `.sco.txt` the events."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pysleep.errors import InputError
from pysleep.files import check_size, read_text
from pysleep.hypnogram.entries import MAX_MEGABYTES, PADDED_EPOCHS, Entries, from_rows
from pysleep.hypnogram.formats.headless import read_headless
from pysleep.hypnogram.formats.nsrr import nsrr_stage
from pysleep.hypnogram.formats.request import Request
from pysleep.hypnogram.formats.table import is_table, read_table
from pysleep.hypnogram.formats.times import parse_time
from pysleep.io.clock import DAY_SECONDS, EPOCH_SECONDS, seconds_of_day
from pysleep.tables.rows import Rows, split_rows, to_number

STAGES_ENDING, EVENTS_ENDING = ".stg.txt", ".sco.txt"

_BY_HAND = re.compile(r"user\W?_?defined\W?_?stage", re.IGNORECASE)  # the column beside it is the program's
_SCAN_RATES = (200, 256)  # events are counted at twice the recording's rate
_SHORT_NAMES = {
    "oa": "Obstructive apnea",
    "obs apnea": "Obstructive apnea",
    "obst apnea": "Obstructive apnea",
    "obst. apnea": "Obstructive apnea",
    "ca": "Central apnea",
    "ma": "Mixed apnea",
    "sao2": "Desaturation",
    "respa": "Resp arousal",
    "spona": "Spon arousal",
}


def is_wsc_stages(rows: Rows, request: Request) -> bool:
    return request.source.lower().endswith(STAGES_ENDING) or _heading(rows) is not None


def read_wsc_stages(rows: Rows, request: Request) -> Entries:
    events = Path(request.source.removesuffix(STAGES_ENDING) + EVENTS_ENDING)
    if request.events and events.is_file():
        check_size(events, MAX_MEGABYTES)
        return read_wsc_events(read_text(events), replace(request, source=str(events)))
    if is_table(rows, request):
        entries = read_table(rows, replace(request, column=request.column or _heading(rows)))
    else:
        entries = read_headless(rows, replace(request, column=request.column or "2"))
    labels = [label if request.names.stated(label) else nsrr_stage(label) or label for label in entries.labels]
    return replace(entries, labels=labels, only_stages=True, slack=PADDED_EPOCHS)


class _Event(NamedTuple):
    name: str
    epoch: float  # the second at which its epoch starts
    scan: float
    scans: float  # its length
    time: str  # of day


def read_wsc_events(text: str, request: Request) -> Entries:
    """Each row has an epoch, a start and a length in scans, a code, a name, a channel and a time of day."""
    events = []
    for number, row in enumerate(split_rows(text, Path(request.source)), 1):
        epoch, scan, length, _, name, _, time, *_ = [*row, *[""] * 7]
        if not epoch.lower().startswith("epoch") and any(row[1:]):
            first, start, scans = map(to_number, (epoch, scan or "0", length or "0"))
            if first is None or start is None or scans is None or len(row) < 5:
                raise InputError(f"{request.source}, row {number}: needs an epoch, a scan, a length, a code and a name")
            events.append(_Event(_SHORT_NAMES.get(name.lower(), name), (first - 1) * EPOCH_SECONDS, start, scans, time))
    rate = max(_SCAN_RATES, key=lambda rate: sum(bool(_own_rate(event, rate)) for event in events))
    return from_rows(request.source, [_in_seconds(event, rate, request) for event in events if event.name])


def _own_rate(event: _Event, rate: int) -> int | None:
    """The rate that puts an event in its epoch. Some files write scans with two more digits."""
    return next((each for each in (rate, 100 * rate) if _is_in_epoch(event.scan / each, event)), None)


def _in_seconds(event: _Event, rate: int, request: Request) -> tuple[float, float, str]:
    own, onset = _own_rate(event, rate), event.epoch
    if own:
        onset = event.scan / own
    elif request.recording and (began := request.recording.start_time) and (time := parse_time(event.time)):
        by_clock = (seconds_of_day(time) - seconds_of_day(began)) % (DAY_SECONDS / 2)  # some lack their PM
        onset = by_clock if _is_in_epoch(by_clock, event) else onset
    # A negative length has two digits too many.
    return onset, event.scans / (own or rate) if event.scans >= 0 else -event.scans / (100 * rate), event.name


def _is_in_epoch(second: float, event: _Event) -> bool:
    return -1 <= second - event.epoch <= EPOCH_SECONDS + 1


def _heading(rows: Rows) -> str | None:
    return next((cell for row in rows[:10] for cell in row[:10] if _BY_HAND.fullmatch(cell)), None)
