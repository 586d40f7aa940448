"""Luna's `.annot` files, whose header is optional and whose times have a notation of their own."""

import numpy as np

from pysleep.errors import InputError
from pysleep.hypnogram.entries import Entries
from pysleep.hypnogram.formats.times import Column, clock_onsets
from pysleep.io.clock import DAY_SECONDS, EPOCH_SECONDS
from pysleep.tables.rows import to_number

# By the number of columns: class [instance [channel]] start stop [meta]
_START_COLUMN = {3: 1, 4: 2, 5: 3, 6: 3}


def read_luna(lines: list[str], source: str) -> Entries:
    labels, numbers, starts, stops = [], [], [], []
    for number, line in enumerate(lines, 1):
        cells = [cell.strip() for cell in line.strip().split("\t" if "\t" in line else None)]
        if not cells or not cells[0] or cells[0].startswith("#") or cells[0].lower() == "class":
            continue
        if len(cells) not in _START_COLUMN:
            raise InputError(f"{source}, row {number}: {len(cells)} cells, where a Luna annotation has 3 to 6")
        start, stop = cells[_START_COLUMN[len(cells)] :][:2]
        if start.startswith("e:") and stop == ".":
            stop = start
        labels.append(cells[0])
        numbers.append(number)
        starts.append(_plain(start, epochs_back=1))
        stops.append(stop)
    if not labels:
        raise InputError(f"{source}: holds no annotations")

    start_column = Column(starts, numbers, f"{source}, start")
    by_clock = start_column.has_clock_times()
    onsets, clock = clock_onsets(start_column) if by_clock else (start_column.values(), None)
    # A stop is a time, `+30` for a duration, or `...` for the next row's start.
    ends = Column([_plain(stop).replace("...", "") for stop in stops], numbers, f"{source}, stop").values(np.nan)
    durations = (ends - start_column.times_of_day()[0]) % DAY_SECONDS if by_clock else ends - onsets
    durations = np.where([stop.startswith("+") for stop in stops], ends, durations)
    durations = np.where([stop == "..." for stop in stops], np.diff(onsets, append=np.nan), durations)
    return Entries(source, labels, onsets, np.nan_to_num(durations), clock, clock_only=clock is not None)


def _plain(cell: str, epochs_back: int = 0) -> str:
    """An epoch (`e:3`) or an elapsed time (`0+00:01:00`) as seconds."""
    if cell.startswith("e:") and (epoch := to_number(cell[2:])) is not None:
        return str((epoch - epochs_back) * EPOCH_SECONDS)
    parts = [to_number(part) for part in cell[2:].split(":")] if cell.startswith("0+") else []
    if len(parts) == 3 and None not in parts:
        return str(np.array(parts) @ (3600, 60, 1))
    return cell
