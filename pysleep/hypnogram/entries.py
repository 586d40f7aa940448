"""What every annotation format is read into, before it is laid on a recording's epochs."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pysleep.errors import InputError
from pysleep.io.clock import DAY_SECONDS, EPOCH_SECONDS, NO_DATE

MAX_DAYS = 31
MAX_ENTRIES = 500_000
MAX_MEGABYTES = 32  # of a file that holds annotations alone
PADDED_EPOCHS = 30  # the slack of a list that is known to start with its recording


class NoStagesError(InputError):
    """The file is no hypnogram, though it may list events."""


@dataclass(frozen=True)
class Clock:
    """When something starts."""

    time: datetime.time
    dates: tuple[datetime.date, ...] = ()  # two where the day and the month could be either way round
    times_every_row: bool = False  # with no offsets or epoch numbers to show whether it was changed


@dataclass
class Entries:
    """A file's stages and events, in the file's own words."""

    source: str
    labels: list[str]
    onsets: np.ndarray  # seconds
    durations: np.ndarray  # seconds; 0 where the file gives none
    clock: Clock | None = None  # at onset 0
    clock_only: bool = False  # the onsets came from times of day, and do not count from a recording's start
    untimed: bool = False  # a list of stages that says nothing of when it starts
    slack: int = 3  # epochs by which such a list may differ from its recording
    before_crop: bool = False  # onsets count as MNE's do, from before a Raw was cropped
    open_ended: bool = False  # the last entry lasts until the recording ends
    only_stages: bool = False  # an unknown label is a mistake, not an event
    end: float | None = None  # of a last stage with no duration, where the format says
    classes: tuple[str, ...] | None = None
    probabilities: dict[str, np.ndarray] = field(default_factory=dict)  # by class, a value per entry

    def __post_init__(self) -> None:
        if len(self.labels) > MAX_ENTRIES:
            raise InputError(f"{self.source}: over the limit of {MAX_ENTRIES:,} stages and events")
        limit = MAX_DAYS * DAY_SECONDS
        if (self.end or 0) > limit:
            raise InputError(
                f"{self.source}: its recording is longer than the limit for annotations of {MAX_DAYS} days"
            )
        in_range = (np.abs(self.onsets) <= limit) & (self.durations >= 0) & (self.durations <= limit - self.onsets)
        if not in_range.all():
            bad = int(in_range.argmin())
            raise InputError(
                f"{self.source}: {self.labels[bad][:40]!r} has onset {self.onsets[bad]:g} s and duration "
                f"{self.durations[bad]:g} s; durations cannot be negative, and the limit is {MAX_DAYS} days"
            )


def from_rows(source: str, rows: Sequence[tuple[float, float, str]], **details: Any) -> Entries:
    """From the onset, duration and label of each entry."""
    onsets, durations = (np.array([row[part] for row in rows], dtype=float) for part in (0, 1))
    return Entries(source, [row[2] for row in rows], onsets, durations, **details)


def stage_list(source: str, labels: list[str], epoch_seconds: float = EPOCH_SECONDS) -> Entries:
    durations = np.full(len(labels), float(epoch_seconds))
    return Entries(source, labels, np.arange(len(labels)) * durations, durations, untimed=True, only_stages=True)


def header_clock(time: datetime.time | None, date: datetime.date | None) -> Clock | None:
    return None if time is None else Clock(time, () if date in (None, NO_DATE) else (date,))


def is_placeholder(clock: Clock | None) -> bool:
    """Midnight with no date is what writers put when they do not know the time."""
    return clock in (None, Clock(datetime.time()))
