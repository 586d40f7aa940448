"""The Hypnogram that users hold."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from pysleep.errors import InputError
from pysleep.files import FilePath, new_file, user_path
from pysleep.hypnogram.classes import CLASS_SETS, STAGES, UNSCORED, class_index
from pysleep.hypnogram.exports import refuse_to_replace_signals, to_frame, to_mne, to_yasa, write_edf
from pysleep.hypnogram.statistics import sleep_statistics
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.tables.rows import write_table

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Hypnogram:
    """The stage of each 30-s epoch of a night.

    Attributes:
        stages: int8 (epochs,), positions in `classes`; -1 where unscored.
        probabilities: float32 (epochs, classes) with NaN where unscored, or None.
        start_time: the time of day at which the first epoch begins, or None.
        classes: the five stages, or merged ones such as ("W", "NREM", "REM").
    """

    def __init__(
        self,
        stages: ArrayLike,
        probabilities: ArrayLike | None = None,
        start_time: datetime.time | None = None,
        classes: Sequence[str] = STAGES,
    ) -> None:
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

    def statistics(self) -> dict[str, float]:
        """The AASM sleep statistics, in minutes and percent. NaN where one is undefined."""
        return sleep_statistics(self.stages, self.classes)

    def merge(self, classes: Sequence[str]) -> Hypnogram:
        """The same night in coarser classes, such as ("W", "NREM", "REM"). Probabilities are summed."""
        positions = np.array([class_index(name, _checked_classes(classes)) for name in self.classes])
        if UNSCORED in positions:
            raise InputError(f"the classes {self.classes} cannot be merged into {tuple(classes)}")
        summed = None if self.probabilities is None else self.probabilities @ np.eye(len(classes))[positions]
        return Hypnogram(np.array([*positions, UNSCORED])[self.stages], summed, self.start_time, classes)

    def plot(self, title: str | None = None, truth: Hypnogram | None = None) -> Figure:
        """The hypnogram, above its hypnodensity if there are probabilities, and below the `truth` if one is given."""
        from pysleep.hypnogram.plot import plot_hypnogram

        if truth is not None and len(truth) != len(self):
            raise InputError(f"truth has {len(truth)} epochs, not {len(self)}; read it with recording= to align it")
        return plot_hypnogram(self, title, None if truth is None else truth.merge(self.classes))

    def save(self, path: FilePath, overwrite: bool = False) -> Path:
        """Write a table (.tsv, .csv), EDF+ annotations (.edf) or the plot (.png, .pdf, .svg)."""
        suffix = Path(path).suffix.lower()
        if suffix in (".tsv", ".csv"):
            return write_table(self.to_frame(), path, overwrite)
        if suffix not in (".edf", ".png", ".pdf", ".svg"):
            raise InputError(f"{path}: the name must end in .tsv, .csv, .edf, .png, .pdf or .svg")
        with new_file(path, overwrite) as draft:
            if suffix == ".edf":
                refuse_to_replace_signals(user_path(path))
                write_edf(self, draft)
            else:
                self.plot().savefig(draft)
        return user_path(path)

    def to_frame(self) -> pd.DataFrame:
        """A row per epoch, with the columns of the TSV export."""
        return to_frame(self)

    def to_yasa(self) -> Any:
        """A `yasa.Hypnogram`, with the probabilities."""
        return to_yasa(self)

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
