"""How well a night's summary statistics agree with the scorer's, as Bland and Altman measure it."""

import numpy as np
import pandas as pd

from pysleep.evaluation.report.outcome import Pairs
from pysleep.hypnogram import UNSCORED
from pysleep.hypnogram.classes import CLASS_SETS
from pysleep.hypnogram.statistics import sleep_statistics

_UNITS = {"TST": "min", "SE": "%", "SOL": "min", "WASO": "min", "REM_latency": "min"}
_FEWEST_NIGHTS_FOR_LIMITS = 5


def night_statistics(pairs: Pairs) -> pd.DataFrame:
    """A row for each night and statistic, by the scorer and by the model, over the epochs that both scored."""
    rows, classes = [], pairs.output.classes
    sides = pairs.truth.astype(int), pairs.predicted.argmax(1)
    for own in pd.Series(pairs.night).groupby(pairs.night).indices.values():
        scorer, model = (_statistics(side[own], pairs.row[own], classes, pairs.output.name) for side in sides)
        rows += [(name, scorer[name], model[name]) for name in scorer]
    return pd.DataFrame(rows, columns=["statistic", "scorer", "model"]).dropna()


def limits_of_agreement(nights: pd.DataFrame) -> pd.DataFrame:
    """For each statistic: the scorer's mean, the model's bias, and the limits that hold about 95% of the nights."""
    groups = nights.assign(difference=nights["model"] - nights["scorer"]).groupby("statistic", sort=False)
    bias, count = groups["difference"].mean(), groups.size()
    reach = 1.96 * groups["difference"].std().where(count >= _FEWEST_NIGHTS_FOR_LIMITS)
    columns = {"nights": count, "scorer": groups["scorer"].mean(), "bias": bias}
    return pd.DataFrame(columns | {"low": bias - reach, "high": bias + reach})


def _statistics(codes: np.ndarray, epochs: np.ndarray, classes: tuple[str, ...], name: str) -> dict[str, float]:
    if classes not in CLASS_SETS:
        return {f"{name} (% of epochs)": 100 * codes.mean()}
    stages = np.full(epochs[-1] - epochs[0] + 1, UNSCORED)
    stages[epochs - epochs[0]] = codes
    values = sleep_statistics(stages, classes)
    return {f"{key} ({unit})": values[key] for key, unit in (_UNITS | dict.fromkeys(classes[1:], "min")).items()}
