"""The Hypnogram that users hold."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from pysleep.errors import InputError
from pysleep.files import FilePath
from pysleep.hypnogram.alignment import Start, parse_start
from pysleep.hypnogram.classes import CLASS_SETS, STAGES, UNSCORED, class_index
from pysleep.hypnogram.exports import save_as, stage_notes, to_frame, to_mne, to_yasa
from pysleep.hypnogram.statistics import sleep_statistics
from pysleep.io.clock import DAY_SECONDS, EPOCH_SECONDS, later, seconds_of_day

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_MOST_SECONDS_OUTSIDE = 8 * 3600  # a time that is further from the night was mistyped, as 10:45 for 22:45


class Hypnogram:
    """The stage of each 30-s epoch of a night.

    Attributes:
        stages: int8 (epochs,), positions in `classes`; -1 where unscored.
        probabilities: float32 (epochs, classes) with NaN where unscored, or None.
        start_time: the time of day at which the first epoch begins, or None.
        classes: the five stages, or merged ones such as ("W", "NREM", "REM").
        onset: seconds from the recording's start to the first epoch; 0 unless this is a slice, as night[10:900].
        modalities: for a prediction, what each epoch was scored from, such as "eeg+eog"; otherwise None.
        attrs: notes on the whole night, as pandas has them. `Model.predict` says what it puts there.
    """

    def __init__(
        self,
        stages: ArrayLike,
        probabilities: ArrayLike | None = None,
        start_time: datetime.time | None = None,
        classes: Sequence[str] = STAGES,
        onset: int = 0,
        modalities: Sequence[str] | None = None,
    ) -> None:
        self.modalities = None if modalities is None else list(modalities)
        self.attrs: dict[str, Any] = {}
        self.onset = onset
        self.classes = _checked_classes(classes)
        self.stages = _checked_stages(np.asarray(stages), self.classes)
        self.start_time = start_time
        self.probabilities = None if probabilities is None else np.array(probabilities, dtype=np.float32)
        if self.probabilities is not None:
            shape = (len(self), len(self.classes))
            if self.probabilities.shape != shape:
                raise InputError(f"probabilities have the shape {self.probabilities.shape}, not {shape}")
            self.probabilities[self.stages == UNSCORED] = np.nan

    def __len__(self) -> int:
        return len(self.stages)

    def __repr__(self) -> str:
        counts = np.bincount(self.stages + 1, minlength=len(self.classes) + 1)
        parts = [f"{name} {count}" for name, count in zip(self.classes, counts[1:], strict=True)]
        hours = len(self) * EPOCH_SECONDS / 3600
        return f"<Hypnogram of {len(self)} epochs ({hours:.1f} h): {', '.join(parts)}, unscored {counts[0]}>"

    def __getitem__(self, epochs: slice) -> Hypnogram:
        if not isinstance(epochs, slice) or epochs.step not in (None, 1):
            raise TypeError(f"A Hypnogram takes a run of epochs, as [10:900], not {epochs!r}. See `.stages`.")
        skipped = epochs.indices(len(self))[0] * EPOCH_SECONDS
        probabilities = None if self.probabilities is None else self.probabilities[epochs]
        start_time = self.start_time and later(self.start_time, skipped)
        modalities = self.modalities and self.modalities[epochs]
        return Hypnogram(self.stages[epochs], probabilities, start_time, self.classes, self.onset + skipped, modalities)

    def between(self, lights_off: Start | None = None, lights_on: Start | None = None) -> Hypnogram:
        """The epochs whose middle lies between two times of day, as "22:45", or seconds from the recording's start."""
        length = len(self) * EPOCH_SECONDS
        first = self._seconds_in(lights_off, length - DAY_SECONDS if length < DAY_SECONDS else 0, default=0)
        last = self._seconds_in(lights_on, first, default=length)
        part = self[slice(*np.searchsorted((np.arange(len(self)) + 0.5) * EPOCH_SECONDS, [first, last]).tolist())]
        if not len(part):
            raise InputError(f"No epoch lies between lights off at {lights_off} and lights on at {lights_on}.")
        return part

    def _seconds_in(self, moment: Start | None, earliest: float, default: float) -> float:
        """A time of day is its first occurrence from `earliest` on."""
        if (parsed := parse_start(moment, "the time")) is None:
            return default
        if isinstance(parsed, float):
            return parsed - self.onset
        if self.start_time is None:
            raise InputError(f"This hypnogram has no start time to place {moment} by. Give seconds from its start.")
        seconds = earliest + (seconds_of_day(parsed.time) - seconds_of_day(self.start_time) - earliest) % DAY_SECONDS
        if not -_MOST_SECONDS_OUTSIDE <= seconds <= len(self) * EPOCH_SECONDS + _MOST_SECONDS_OUTSIDE:
            raise InputError(
                f"{moment} is far outside this night, which starts at {self.start_time:%H:%M}. "
                "Give lights off and then lights on, on the 24-hour clock."
            )
        return seconds

    def least_confident(self, count: int = 20) -> pd.DataFrame:
        """The epochs to review first: rows of `to_frame()`, with their `confidence` and the `alternative` stage."""
        if self.probabilities is None:
            raise InputError("This hypnogram has no probabilities, so no epoch is less confident than another.")
        is_called = self.stages[:, None] == np.arange(len(self.classes))
        confidence = (self.probabilities * is_called).sum(1)
        alternative = np.array(self.classes)[np.where(is_called, -1, self.probabilities).argmax(1)]
        frame = self.to_frame().assign(confidence=confidence, alternative=alternative).rename_axis("epoch")
        return frame.dropna(subset="confidence").nsmallest(count, "confidence")

    def statistics(self) -> dict[str, float]:
        """The AASM sleep statistics, in minutes and percent. NaN where one is undefined."""
        return sleep_statistics(self.stages, self.classes)

    def merge(self, classes: Sequence[str]) -> Hypnogram:
        """The same night in coarser classes, such as ("W", "NREM", "REM"). Probabilities are summed."""
        positions = np.array([class_index(name, _checked_classes(classes)) for name in self.classes])
        if UNSCORED in positions:
            raise InputError(f"the classes {self.classes} cannot be merged into {tuple(classes)}")
        summed = None if self.probabilities is None else self.probabilities @ np.eye(len(classes))[positions]
        stages = np.array([*positions, UNSCORED])[self.stages]
        return Hypnogram(stages, summed, self.start_time, classes, self.onset, self.modalities)

    def plot(self, title: str | None = None, truth: Hypnogram | None = None) -> Figure:
        """The hypnogram, above its hypnodensity if there are probabilities, and below the `truth` if one is given."""
        from pysleep.hypnogram.plot import plot_hypnogram

        if truth is not None and len(truth) != len(self):
            raise InputError(f"truth has {len(truth)} epochs, not {len(self)}; read it with recording= to align it")
        return plot_hypnogram(self, title, None if truth is None else truth.merge(self.classes))

    def save(self, path: FilePath, overwrite: bool = False) -> Path:
        """Write a table (.tsv, .csv), EDF+ annotations (.edf) or the plot (.png, .pdf, .svg)."""
        # The annotations count from the recording's start, so the file must start there too.
        start = self.start_time and later(self.start_time, -self.onset)
        return save_as(self, path, overwrite, stage_notes(self), start)

    def to_frame(self) -> pd.DataFrame:
        """A row per epoch, with the columns of the TSV export."""
        return to_frame(self).assign(**{"modalities": self.modalities} if self.modalities else {})

    def to_yasa(self, scorer: str | None = None) -> Any:
        """A `yasa.Hypnogram`, with the probabilities. YASA compares only scorers of different names."""
        return to_yasa(self, scorer)

    def to_mne(self) -> Any:
        """An `mne.Annotations` that counts from the first sample, for `raw.set_annotations`."""
        return to_mne(self)


def _checked_classes(classes: Sequence[str]) -> tuple[str, ...]:
    if tuple(classes) not in CLASS_SETS:
        raise InputError(f"classes {classes!r} must be one of {', '.join(map(str, CLASS_SETS))}")
    return tuple(classes)


def _checked_stages(stages: np.ndarray, classes: tuple[str, ...]) -> np.ndarray:
    if stages.ndim != 1 or stages.dtype.kind not in "iuf":
        raise InputError(f"stages must be one whole number per epoch, not {stages.dtype} of shape {stages.shape}")
    is_known = np.isin(stages, range(len(classes)))
    wrong = stages[~is_known & (stages >= 0)]
    if wrong.size:
        raise InputError(f"stage {wrong[0]} is not one of {dict(enumerate(classes))}, nor negative for unscored")
    return np.where(is_known, stages, np.int8(UNSCORED)).astype(np.int8)
