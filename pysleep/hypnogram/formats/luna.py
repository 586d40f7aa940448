"""Luna's `.annot` files, whose header is optional and whose times have a notation of their own."""

import re

import numpy as np

from pysleep.errors import InputError
from pysleep.hypnogram.entries import Entries
from pysleep.hypnogram.formats.request import Request
from pysleep.hypnogram.formats.times import Column, clock_times, parse_time
from pysleep.io.clock import DAY_SECONDS, EPOCH_SECONDS, seconds_of_day
from pysleep.tables.rows import split_lines, to_number

# By the number of columns: class [instance [channel]] start stop [meta]
_START_COLUMN = {3: 1, 4: 2, 5: 3, 6: 3}
_OPEN = ("...", "-")  # until the next row, or the recording's end
_DATED = re.compile(r"^(\d+[-/.]\w+[-/.]\d+)-(?=\d+:)")


def read_luna(text: str, request: Request) -> Entries:
    source = request.source
    labels, numbers, starts, stops = [], [], [], []
    for number, line in enumerate(split_lines(text, source), 1):
        cells = [cell.strip() for cell in line.replace('"', "").strip().split("\t" if "\t" in line else None)]
        if not cells or not cells[0] or cells[0].startswith("#") or cells[0].lower() == "class":
            continue
        if len(cells) not in _START_COLUMN:
            raise InputError(f"{source}, row {number}: {len(cells)} cells, where a Luna annotation has 3 to 6")
        start, stop = cells[_START_COLUMN[len(cells)] :][:2]
        labels.append(cells[0])
        numbers.append(number)
        starts.append(_plain(start, epochs_back=1))
        stops.append(_plain(start if stop == "." else stop))
    if not labels:
        raise InputError(f"{source}: holds no annotations")

    is_open = np.array([stop in _OPEN for stop in stops])
    is_length = np.array([stop.startswith("+") for stop in stops])
    lengths = Column([stop if stop.startswith("+") else "0" for stop in stops], numbers, f"{source}, stop").values()
    ends = np.where(is_open | is_length, starts, stops).tolist()
    first, last = Column(starts, numbers, f"{source}, start"), Column(ends, numbers, f"{source}, stop")
    if all(map(parse_time, starts + ends)):
        onsets, durations, clock = clock_times(first, last)
    else:
        onsets, clock = _elapsed(first, request), None
        durations = _elapsed(last, request) - onsets
    durations = np.where(is_open, np.diff(onsets, append=onsets[-1]), durations + lengths)
    return Entries(source, labels, onsets, durations, clock, clock_only=clock is not None, open_ended=is_open[-1])


def _plain(cell: str, epochs_back: int = 0) -> str:
    """An epoch (`e:3`) or an elapsed time (`0+00:01:00`) as seconds, and a date set apart from its time."""
    if cell.startswith("e:") and (epoch := to_number(cell[2:])) is not None:
        return str((epoch - epochs_back) * EPOCH_SECONDS)
    parts = [to_number(part) for part in cell[2:].split(":")] if cell.startswith("0+") else []
    if len(parts) == 3 and None not in parts:
        return str(np.array(parts) @ (3600, 60, 1))
    return _DATED.sub(r"\1 ", cell[:100])


def _elapsed(column: Column, request: Request) -> np.ndarray:
    """Seconds from the recording's start, in a file that has times of day among its seconds."""
    recording, cells = request.recording, []
    for cell in column.cells:
        if (time := parse_time(cell)) is not None:
            if recording is None or recording.start_time is None or recording.duration > DAY_SECONDS:
                problem = "is a time of day among seconds, which only a recording of up to a day can place"
                raise column.refuse(cell, f"{problem}; give recording=, or write 0+hh:mm:ss for elapsed time")
            early = (DAY_SECONDS - recording.duration) / 2  # so that a time just before the start is not a day later
            cell = str((seconds_of_day(time) - seconds_of_day(recording.start_time) + early) % DAY_SECONDS - early)
        cells.append(cell)
    return Column(cells, column.numbers, column.where).values()
