"""The five stages, and the coarser classes that merge them."""

import datetime
from collections.abc import Sequence
from typing import Protocol

import numpy as np

UNSCORED = -1
STAGES = ("W", "N1", "N2", "N3", "REM")
CLASS_SETS = (STAGES, ("W", "Light", "Deep", "REM"), ("W", "NREM", "REM"), ("W", "Sleep"))  # finest first

_MEMBERS = {stage: {stage} for stage in STAGES} | {
    "Light": {"N1", "N2"},
    "Deep": {"N3"},
    "NREM": {"N1", "N2", "N3"},
    "Sleep": {"N1", "N2", "N3", "REM"},
}
CLASS_NAMES = tuple(_MEMBERS)


class Staged(Protocol):
    """What the plot and the exports need of a Hypnogram, which imports them."""

    stages: np.ndarray
    classes: tuple[str, ...]
    probabilities: np.ndarray | None
    start_time: datetime.time | None
    onset: int

    def __len__(self) -> int: ...


def class_index(name: str, classes: Sequence[str]) -> int:
    """The position of the class that holds all of `name`, or UNSCORED if none does."""
    return next((index for index, other in enumerate(classes) if _MEMBERS[name] <= _MEMBERS[other]), UNSCORED)


def runs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first position and the length of each run of equal values."""
    starts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]][: len(values)])
    return starts, np.diff(starts, append=len(values))
