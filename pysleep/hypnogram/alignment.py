"""Where a file's annotations lie in its recording."""

import datetime
import warnings

import numpy as np

from pysleep.errors import InputError, InputWarning
from pysleep.hypnogram.clock_changes import refuse_unseen_change
from pysleep.hypnogram.entries import MAX_DAYS, Clock, Entries, header_clock, is_placeholder
from pysleep.hypnogram.formats.times import parse_time
from pysleep.hypnogram.staging import Spans
from pysleep.io.clock import DAY_SECONDS, EPOCH_SECONDS, seconds_of_day
from pysleep.io.recordings.edf import Header
from pysleep.tables.rows import to_number

Start = float | str | datetime.time

_SHORTER_EPOCHS = (20, 15, 10, 5, 4, 2, 1)  # seconds
_GIVE_START = "give its start with start= or a manifest's stage_start, in seconds or as a time of day"


def find_shift(entries: Entries, header: Header | None, start: Start | None) -> float:
    """Seconds from the recording's first sample to the file's onset 0."""
    given = parse_start(start)
    if isinstance(given, float):
        return given
    shift = _shift_by_clock(entries, header, given) if header else 0.0
    if given is None:
        refuse_unseen_change(entries, shift, header)
    return shift


def _shift_by_clock(entries: Entries, header: Header, given: Clock | None) -> float:
    recording = header_clock(header.start_time, header.start_date)
    own = given or entries.clock
    needs_clock = entries.clock_only or given is not None
    if own is None or (not needs_clock and is_placeholder(recording)):
        return _crop_shift(entries, header)
    if recording is None:
        raise InputError(f"{entries.source}: its recording has no start time to align it by; give start= in seconds")

    by_time = seconds_of_day(own.time) - seconds_of_day(recording.time)
    by_date = [by_time + (day - other).days * DAY_SECONDS for day in own.dates for other in recording.dates]
    dated = [shift for shift in by_date if _overlap(entries, header, shift)]
    if dated:
        return dated[0]
    if abs(by_time) < 1:
        return by_time
    if by_date:
        if not needs_clock:
            raise InputError(
                f"{entries.source}: its date and time lie outside the recording; if it fits, {_GIVE_START}"
            )
        _warn(f"{entries.source}: its date is not the recording's, so it is aligned by the time of day alone")
    return _best_day(entries, header, by_time)


def start_time(entries: Entries, start: Start | None) -> datetime.time | None:
    """The time of day at onset 0, where no recording says."""
    given = parse_start(start)
    clock = given if isinstance(given, Clock) else entries.clock
    return clock.time if clock else None


def check_fit(entries: Entries, spans: Spans, shift: float, header: Header, start: Start | None) -> None:
    """Refuse stages that seem to be another recording's, and say what is cut."""
    if entries.untimed and start is None:
        scored, recorded = round(spans.ends[-1] / EPOCH_SECONDS), int(header.duration // EPOCH_SECONDS)
        lengths = f"{entries.source}: {scored} epochs are listed with no times, and the recording has {recorded}"
        if abs(scored - recorded) > entries.slack:
            for seconds in _SHORTER_EPOCHS:
                if abs(len(spans.ends) * seconds - header.duration) <= 3 * EPOCH_SECONDS and scored > 1.4 * recorded:
                    raise InputError(f"{lengths}, so each seems to last {seconds} s; add a column of starts, `onset`")
            raise InputError(f"{lengths}; if they belong together, {_GIVE_START} (0 if they start together)")
        if abs(scored - recorded) > 1:
            _warn(f"{lengths}; they are taken to start together")
        return
    staged = spans.stages >= 0
    if not staged.any():
        return
    first, last = spans.starts[staged].min() + shift, spans.ends[staged].max() + shift
    extent = (
        f"{entries.source}: the stages run from {first:g} to {last:g} s, and the recording to {header.duration:g} s"
    )
    if last <= 0 or first >= header.duration:
        raise InputError(f"{extent}; if they belong together, {_GIVE_START}")
    if start is None and entries.clock is None and first > 0 and _starts_at_end(entries, spans, header):
        raise InputError(
            f"{entries.source}: its last stage starts as the recording ends, so its times seem to be the ends of "
            "stages; add a column of starts, `onset`"
        )
    if first <= -EPOCH_SECONDS or last >= header.duration + EPOCH_SECONDS:
        _warn(f"{extent}; what lies outside it is cut")


def check_start(entries: Entries, spans: Spans) -> None:
    """Where there is no recording, say what is cut for lying before the start."""
    if spans.starts[0] <= -EPOCH_SECONDS:
        _warn(f"{entries.source}: the stages start at {spans.starts[0]:g} s; what lies before 0 is cut")


def parse_start(start: Start | None, name: str = "start") -> float | Clock | None:
    if start is None:
        return None
    time = parse_time(str(start).strip())
    if time is not None:
        return Clock(time)
    seconds = to_number(str(start).strip())
    if seconds is None or abs(seconds) > MAX_DAYS * DAY_SECONDS:
        raise InputError(
            f"{name} {start!r} must be a time of day such as '22:30:00', or seconds within {MAX_DAYS} days"
        )
    return seconds


def _crop_shift(entries: Entries, header: Header) -> float:
    """Seconds count from the first sample, but MNE's own count from before a Raw was cropped."""
    if not header.cropped or not len(entries.labels):
        return 0.0
    overruns = (entries.onsets + entries.durations).max() > header.duration + EPOCH_SECONDS
    if entries.before_crop and (overruns or entries.onsets.min() > header.cropped - 1):
        return -header.cropped
    if overruns:
        raise InputError(
            f"{entries.source}: runs past the end of a Raw that lost its first {header.cropped:g} s; if it counts "
            f"from before that crop, give start=-{header.cropped:g}"
        )
    return 0.0


def _starts_at_end(entries: Entries, spans: Spans, header: Header) -> bool:
    return bool(not entries.durations.any() and spans.stages[-1] >= 0 and abs(spans.starts[-1] - header.duration) < 1)


def _overlap(entries: Entries, header: Header, shift: float) -> float:
    first, last = entries.onsets.min() + shift, (entries.onsets + np.maximum(entries.durations, 1)).max() + shift
    return max(0.0, round(min(last, header.duration) - max(first, 0), 3))


def _best_day(entries: Entries, header: Header, by_time: float) -> float:
    """A time of day comes round daily: take the day on which the annotations overlap the recording most."""
    days = range(-1, min(int(header.duration // DAY_SECONDS), MAX_DAYS) + 2)
    overlaps = {shift: _overlap(entries, header, shift) for shift in (by_time + day * DAY_SECONDS for day in days)}
    most = max(overlaps.values())
    best = [shift for shift, overlap in overlaps.items() if overlap == most]
    if not most:
        raise InputError(
            f"{entries.source}: its times of day lie outside the recording; if it fits, give start= in seconds"
        )
    if len(best) > 1:
        raise InputError(f"{entries.source}: its times fit {len(best)} days of the recording; give start= in seconds")
    return best[0]


def _warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=4)
