"""Times of day on a night when the clocks may have changed, which would put all that follows an hour out."""

import datetime
import math
from zoneinfo import ZoneInfo

import numpy as np

from pysleep.errors import InputError
from pysleep.hypnogram.entries import Entries, header_clock, is_placeholder
from pysleep.io.clock import EPOCH_SECONDS, HOUR_SECONDS, seconds_of_day
from pysleep.io.recordings.edf import Header

# No file says where it was recorded. These cover Europe, North America, Australia and New Zealand.
_ZONES = ("Europe/London", "Europe/Berlin", "Europe/Athens", "America/New_York", "Australia/Sydney", "Pacific/Auckland")
_LAST_HOUR = 3  # of the night, at which any clock changes
_LAST_DATE = datetime.date(9000, 1, 1)  # to which hours can still be added
_SAME_END = 3 * EPOCH_SECONDS
_LONGEST_STEP = 300  # seconds between rows that are close enough to show an hour going by twice


def refuse_unseen_change(entries: Entries, shift: float, header: Header | None) -> None:
    """Refuse annotations that a change of the clocks may have moved, unless they show that there was none."""
    if entries.clock is None or not entries.labels:
        return
    recording = header_clock(header.start_time, header.start_date) if header else None
    start = entries.clock if recording is None or (is_placeholder(recording) and not entries.clock_only) else recording
    # The times that were read off a clock, in seconds from the midnight before the start.
    began = seconds_of_day(start.time)
    onsets = began + shift + (entries.onsets if entries.clock.times_every_row else np.zeros(1))
    ends = onsets + (entries.durations if entries.clock.times_every_row else 0)
    overrun = shift + (entries.onsets + entries.durations).max() - header.duration if header else math.inf
    ends_together = abs(overrun) <= _SAME_END
    last = min(onsets.max(), began + header.duration if header else math.inf)
    for hour in range(int(began // HOUR_SECONDS), int(last // HOUR_SECONDS) + 1):
        edge = hour * HOUR_SECONDS
        changes = _changes(start.dates or entries.clock.dates, hour)
        inside = onsets[(onsets >= edge) & (onsets < edge + HOUR_SECONDS)]
        if not inside.size and began <= edge:
            seems_skipped = 0 < overrun <= HOUR_SECONDS + _SAME_END or _skips_exactly(onsets, ends, edge)
            if "forward" in changes or (seems_skipped and hour % 24 <= _LAST_HOUR and not ends_together):
                raise _refusal(entries, "forward", shift)
        if "back" in changes and not ends_together and onsets.max() > began + _SAME_END:
            steps = np.diff([max(edge, began), *inside, min(edge + HOUR_SECONDS, onsets.max())])
            if np.abs(steps).max() > _LONGEST_STEP:
                raise _refusal(entries, "back", shift)


def _changes(dates: tuple[datetime.date, ...], hour: int) -> set[str]:
    """Whether this hour was skipped or repeated anywhere. Such an hour has two offsets from UTC."""
    changes = set()
    for date in dates if hour % 24 <= _LAST_HOUR else ():
        midnight = datetime.datetime.combine(min(date, _LAST_DATE), datetime.time())
        for zone in map(ZoneInfo, _ZONES):
            time = midnight + datetime.timedelta(hours=hour)
            before, after = (zone.utcoffset(time.replace(fold=fold)) for fold in (0, 1))
            if before is not None and after is not None and before != after:
                changes.add("forward" if after > before else "back")
    return changes


def _skips_exactly(onsets: np.ndarray, ends: np.ndarray, edge: float) -> bool:
    """Whether the rows break off at this time, and go on an hour later to the second."""
    is_before = onsets < edge
    if not is_before.any():
        return False
    broken = np.setdiff1d(ends[is_before & (ends >= edge)].round(), onsets.round())
    step = onsets[~is_before].min() - onsets[is_before].max()
    return bool(step <= HOUR_SECONDS + EPOCH_SECONDS + 1 or np.isin(broken + HOUR_SECONDS, onsets.round()).any())


def _refusal(entries: Entries, direction: str, shift: float) -> InputError:
    return InputError(
        f"{entries.source}: the clocks may have gone {direction} that night, which would move "
        "its later times by an hour. Export it with elapsed seconds, or with every epoch and its number. Only if the "
        f"clocks did not change, give start={shift:g} or that stage_start"
    )
