"""The times in the cells of a table of annotations: seconds, or times of day with or without a date."""

import datetime
import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from pysleep.errors import InputError
from pysleep.hypnogram.entries import MAX_DAYS, Clock
from pysleep.io.clock import DAY_SECONDS, EPOCH_SECONDS, HOUR_SECONDS, NO_DATE, later
from pysleep.tables.rows import is_missing, may_mark_thousands, to_number

_STAMP = re.compile(
    r"(?:(?P<date>\w[\w/.,\- ]{4,18}\d)[T, ]\s*)??"
    r"(?P<hour>\d{1,3})(?::|\.(?=\d\d\.))(?P<minute>[0-5]\d)(?:(?::|(?<=\.\d\d)\.)(?P<second>[0-5]\d(?:[.,]\d+)?))?"
    r"\s*(?:(?P<half>[AaPp])\.?[Mm]\.?)?(?:Z|(?P<zone>[+-]\d\d:?\d\d))?"
)
_DATE_ORDERS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%d %b %Y", "%d %b %y", "%b %d %Y")
_NO_DATE_IN_MNE = datetime.date(1970, 1, 1)
_THOUSANDS = "may have decimals or thousands; export times with no thousands separator"


class Column:
    """One column's cells, with what a message needs to point at one of them."""

    def __init__(self, cells: list[str], numbers: Sequence[int], where: str) -> None:
        self.cells, self.numbers, self.where = cells, numbers, where

    def refuse(self, cell: str, problem: str) -> InputError:
        return InputError(f"{self.where}, row {self.numbers[self.cells.index(cell)]}: {cell[:40]!r} {problem}")

    def has_clock_times(self) -> bool:
        return bool(_STAMP.fullmatch(self.cells[0]))

    def numbers_or_nan(self) -> np.ndarray:
        return np.array([to_number(cell) for cell in self.cells], dtype=float)

    def values(self, missing: float | None = None) -> np.ndarray:
        """Numbers, or lengths of time written as h:mm:ss."""
        with suppress(ValueError):
            values = np.array(self.cells, dtype=float)
            if np.isfinite(values).all():
                return values
        parsed = {cell: self._value(cell, missing) for cell in dict.fromkeys(self.cells)}
        return np.array([parsed[cell] for cell in self.cells])

    def refuse_other_than_seconds(self, values: np.ndarray) -> None:
        """Spreadsheets show 1320 as 1,320 or 1.320, and store a time as a fraction of a day."""
        steps = np.diff(values)
        if (steps < 0).any() and values.max() < 1000:
            cell = may_mark_thousands(self.cells, ",") or may_mark_thousands(self.cells, ".")
            if cell:
                raise self.refuse(cell, _THOUSANDS)
        if steps.any() and np.ptp(values) < 2 and np.median(np.abs(steps)) < 0.05:
            raise self.refuse(self.cells[0], "seems to count days; export seconds, or times such as 22:30:00")

    def refuse_thousands_among_whole_numbers(self) -> None:
        """What writes 30 with no decimals does not write 1.2 as 1.200."""
        cells = list(dict.fromkeys(self.cells))
        if any(cell.isdigit() and len(cell) in (2, 3) for cell in cells):
            for mark in ",.":
                doubtful = may_mark_thousands(cells, mark)
                if doubtful and all(cell.endswith("0") for cell in cells if mark in cell):
                    raise self.refuse(doubtful, _THOUSANDS)

    def times_of_day(self) -> tuple[np.ndarray, np.ndarray, list[str]]:
        """Each cell's seconds since midnight, its seconds ahead of UTC or 0, and its date or an empty string."""
        stamps = [_STAMP.fullmatch(cell) for cell in self.cells]
        if None in stamps:
            raise self.refuse(self.cells[stamps.index(None)], "is not a time such as 22:30:00")
        found = list(filter(None, stamps))
        if not any(stamp["second"] for stamp in found):
            raise self.refuse(self.cells[0], "has no seconds, which spreadsheets drop on saving; export it as hh:mm:ss")
        zones = np.fromiter((_zone_seconds(zone) if (zone := stamp["zone"]) else 0 for stamp in found), float)
        return np.array([_seconds(stamp) for stamp in found]), zones, [stamp["date"] or "" for stamp in found]

    def _value(self, cell: str, missing: float | None) -> float:
        value = missing if is_missing(cell) else to_number(cell.removesuffix("s").rstrip())
        stamp = _STAMP.fullmatch(cell)
        if value is None and stamp and stamp["second"]:
            value = _seconds(stamp)
        if value is None:
            raise self.refuse(cell, "is not a number")
        return value


def parse_time(text: str) -> datetime.time | None:
    stamp = _STAMP.fullmatch(text)
    return later(datetime.time(), _seconds(stamp)) if stamp else None


def parse_clock(text: str) -> Clock | None:
    """A start such as `2001-03-13T23:56:00`, if it is one."""
    stamp = _STAMP.fullmatch(text)
    if not stamp:
        return None
    dates = [date for reading in _date_readings([stamp["date"] or ""]) for date in reading.values()]
    return Clock(later(datetime.time(), _seconds(stamp)), tuple(date for date in dates if date != NO_DATE))


def clock_times(
    starts: Column,
    ends: Column | None = None,
    dates: list[str] | None = None,
    epochs: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray, Clock | None]:
    """Onsets in seconds from the earliest, durations (0 with no ends), and when the earliest is.

    Offsets from UTC or the number of each row's epoch show where the clocks changed. There is no Clock for times on
    1 January 1970, which are elapsed.
    """
    shown, zones, date_texts = starts.times_of_day()
    date_texts = dates or date_texts
    if len(set(date_texts)) > 2 * MAX_DAYS:
        raise InputError(f"{starts.where}: the dates span more than the limit for annotations of {MAX_DAYS} days")
    durations = np.zeros(len(shown))
    if ends is not None:
        end_shown, end_zones, _ = ends.times_of_day()
        durations = (end_shown - end_zones - shown + zones) % DAY_SECONDS
    readings = _date_readings(date_texts)
    seconds = shown - zones
    if readings:
        days = np.array([readings[0][text].toordinal() for text in date_texts])
        seconds += (days - days.min()) * DAY_SECONDS
        if days.min() == _NO_DATE_IN_MNE.toordinal():
            return seconds, durations, None
    # Without dates, or under one date for the whole night, a step back of over half a day crosses midnight.
    if not readings or len(readings[0]) == 1:
        seconds = np.unwrap(seconds, period=DAY_SECONDS)
        _refuse_twelve_hour_clock(starts, seconds)
    if epochs is not None and (changes := _clock_changes(seconds, epochs)).any():
        seconds -= np.cumsum(changes) - changes
        durations = np.minimum(durations, (durations - changes) % DAY_SECONDS)
    first_dates = tuple(dict.fromkeys(min(reading.values()) for reading in readings))
    shows_changes = zones.any() or (epochs is not None and np.isfinite(epochs).any())
    clock = Clock(later(datetime.time(), float(shown[seconds.argmin()])), first_dates, not shows_changes)
    return seconds - seconds.min(), durations, clock


def _clock_changes(seconds: np.ndarray, epochs: np.ndarray) -> np.ndarray:
    """By how much the clocks change after each row: an hour that the count of epochs does not share."""
    elapsed = np.diff(epochs) * EPOCH_SECONDS
    excess = np.diff(seconds) - elapsed
    # Lord Howe Island's clocks move by half an hour at 02:00. At any other time, that is a pause.
    passes_two = (2 * HOUR_SECONDS - seconds[:-1]) % DAY_SECONDS <= elapsed
    size = np.where(passes_two & (np.abs(excess) < 0.75 * HOUR_SECONDS), HOUR_SECONDS / 2, HOUR_SECONDS)
    is_change = np.abs(np.abs(excess) - size) < EPOCH_SECONDS
    return np.append(np.where(is_change, np.sign(excess) * size, 0), 0)


def _refuse_twelve_hour_clock(column: Column, seconds: np.ndarray) -> None:
    wraps = np.flatnonzero((seconds[:-1] // HOUR_SECONDS == 12) & (seconds[1:] // HOUR_SECONDS == 1))
    if wraps.size:
        raise column.refuse(column.cells[wraps[0] + 1], "follows 12 o'clock with no AM or PM; export 24-hour times")


def _seconds(stamp: re.Match[str]) -> float:
    _, hour, minute, second, half, _ = stamp.groups()
    hours = int(hour) % 12 + (12 if half in "Pp" else 0) if half else int(hour)
    return hours * HOUR_SECONDS + int(minute) * 60 + (float(second.replace(",", ".")) if second else 0.0)


def _zone_seconds(zone: str) -> int:
    return int(zone[:3]) * HOUR_SECONDS + int(zone[0] + zone[-2:]) * 60


def _date_readings(texts: list[str]) -> list[dict[str, datetime.date]]:
    """The ways to read the dates that put them closest together: 01/02 then 02/02 is a night, not a month."""
    readings = []
    for order in _DATE_ORDERS if texts[0] else ():
        with suppress(ValueError):
            readings.append(
                {text: datetime.datetime.strptime(re.sub(r"\W", " ", text), order).date() for text in set(texts)}
            )
    spans = [max(reading.values()) - min(reading.values()) for reading in readings]
    return [reading for reading, span in zip(readings, spans, strict=True) if span == min(spans)]
