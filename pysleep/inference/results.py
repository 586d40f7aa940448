"""Features and a head's outputs, in the forms that users get."""

import datetime
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from torch import Tensor

from pysleep.hypnogram import UNSCORED, Hypnogram
from pysleep.hypnogram.exports import PROBABILITY_PREFIX
from pysleep.inference.basis import Basis
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.models.heads import Task

Prediction: TypeAlias = Hypnogram | pd.DataFrame | pd.Series


@dataclass(slots=True, eq=False)
class LiveEpoch:
    """One epoch of a stream. With an event head, the classes are "no" and "yes"."""

    index: int
    stage: int  # a position in `classes`, as in Hypnogram.stages; -1 if unscored
    probabilities: np.ndarray  # float32 (classes,); NaN if unscored
    classes: tuple[str, ...]
    modalities: tuple[str, ...]  # those that were usable

    @property
    def onset(self) -> int:
        """Seconds from the stream's first sample."""
        return self.index * EPOCH_SECONDS

    @property
    def label(self) -> str | None:
        return None if self.stage == UNSCORED else self.classes[self.stage]

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, which has no NaN."""
        shares = {name: round(share, 6) for name, share in zip(self.classes, self.probabilities.tolist(), strict=True)}
        return {
            "epoch": self.index,
            "onset": self.onset,
            "stage": self.label,
            "probabilities": None if self.stage == UNSCORED else shares,
            "modalities": list(self.modalities),
        }


def likeliest(probabilities: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(probabilities).any(-1), UNSCORED, probabilities.argmax(-1))


def prediction(task: Task, values: dict[str, Tensor], start_time: datetime.time | None, basis: Basis) -> Prediction:
    """`values` are those of `Head.predict`, with a row per epoch or one for the night."""
    result = _night_series(task, values) if task.kind == "night" else _by_epoch(task, values, start_time, basis)
    result.attrs.update(basis.attrs())
    return result


def _by_epoch(
    task: Task, values: dict[str, Tensor], start_time: datetime.time | None, basis: Basis
) -> Hypnogram | pd.DataFrame:
    (output,) = task.outputs
    probabilities = values[output.name].numpy()
    chosen = likeliest(probabilities)
    if task.kind == "stage":
        return Hypnogram(chosen, probabilities, start_time, output.classes, modalities=basis.by_epoch())
    table = pd.DataFrame(
        {
            "onset": np.arange(len(chosen)) * EPOCH_SECONDS,
            "duration": EPOCH_SECONDS,
            "event": output.name,
            "probability": probabilities[:, 1],
            "detected": pd.arrays.BooleanArray(chosen == 1, chosen == UNSCORED),
            "modalities": basis.by_epoch(),
        }
    )
    table.attrs["start_time"] = start_time and start_time.isoformat()  # as text, since to_parquet saves it as JSON
    return table


def _night_series(task: Task, values: dict[str, Tensor]) -> pd.Series:
    cells: dict[str, Any] = {}
    for output in task.outputs:
        row = values[output.name][0].numpy()
        if output.classes:
            cells[output.name] = (*output.classes, None)[likeliest(row)]
            names = (f"{output.name}_{PROBABILITY_PREFIX}{name}" for name in output.classes)
            cells |= zip(names, row.tolist(), strict=True)
        else:
            cells[f"{output.name}_log_hazard" if output.time else output.name] = row.item()
    return pd.Series(cells, dtype=object if any(output.classes for output in task.outputs) else float)
