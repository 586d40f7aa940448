"""The sleep statistics of an AASM report, under the names that YASA gives them."""

import math

import numpy as np

from pysleep.hypnogram.classes import UNSCORED, runs
from pysleep.io.clock import EPOCH_SECONDS

_MINUTES = EPOCH_SECONDS / 60
_PERSISTENT_SLEEP_MINUTES = 5


def sleep_statistics(stages: np.ndarray, classes: tuple[str, ...]) -> dict[str, float]:
    asleep, awake = stages > 0, stages == 0
    sleep_epochs = np.flatnonzero(asleep)
    period = slice(sleep_epochs[0], sleep_epochs[-1] + 1) if sleep_epochs.size else slice(0)
    in_bed, sleep_period, sleep = len(stages) * _MINUTES, len(stages[period]) * _MINUTES, asleep.sum() * _MINUTES
    onset = _first(sleep_epochs)
    starts, lengths = runs(asleep)

    statistics = {
        "TIB": in_bed,
        "SPT": sleep_period,
        "TST": sleep,
        "WASO": awake[period].sum() * _MINUTES if sleep else math.nan,
        "WASO_to_end": awake[period.start :].sum() * _MINUTES if sleep else math.nan,
        "SE": _ratio(100 * sleep, in_bed),
        "SME": _ratio(100 * sleep, sleep_period),
        "SFI": _ratio((asleep[:-1] & awake[1:]).sum(), sleep / 60),
        "SOL": onset,
        "SOL_5min": _first(starts[asleep[starts] & (lengths * _MINUTES >= _PERSISTENT_SLEEP_MINUTES)]),
    }
    if "REM" in classes:
        statistics["REM_latency"] = _first(np.flatnonzero(stages == classes.index("REM"))) - onset
    statistics |= {name: (stages == index).sum() * _MINUTES for index, name in enumerate(classes)}
    statistics["unscored"] = (stages == UNSCORED).sum() * _MINUTES
    statistics |= {f"%{name}": _ratio(100 * statistics[name], sleep) for name in classes[1:]}
    return {name: float(value) for name, value in statistics.items()}


def _first(epochs: np.ndarray) -> float:
    return epochs[0] * _MINUTES if epochs.size else math.nan


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan
