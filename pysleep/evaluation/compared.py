"""The models and functions of `compare=`, as predictors that stand beside ours."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch

from pysleep.errors import InputError
from pysleep.evaluation.fitting.linear_probe import LinearProbe
from pysleep.evaluation.fitting.predictors import Predictor, Result
from pysleep.evaluation.fitting.store import FeatureStore, View
from pysleep.evaluation.labelled_cohort import LabelledCohort
from pysleep.evaluation.splits import Split
from pysleep.hypnogram import Hypnogram
from pysleep.hypnogram.reading import read_hypnogram
from pysleep.inference.features import Features
from pysleep.inference.model import Model
from pysleep.progress import progress_bar

_FEATURES = "features"


def compared_predictor(name: str, other: Model | Callable[..., Any], cohort: LabelledCohort) -> Predictor:
    if isinstance(other, Model):
        chosen = other.select(cohort.given.modalities)
        return replace(cohort.probe_of(other, chosen, f"Embedding with {name}"), always=chosen)
    function = _Function(name, other, cohort)
    if function.width:
        width, labels = function.width, cohort.labelled.labels
        store = FeatureStore(function.features, labels, [_FEATURES], width, f"Running {name}", cohort.scratch)
        return LinearProbe(cohort.labelled, store, always=[_FEATURES])
    if cohort.task.kind != "stage":
        raise InputError(f"compare[{name!r}] gives hypnograms, which can be scored only against stages.")
    return _Stager(function)


class _Function:
    """A user's function of a night, whose results are checked."""

    def __init__(self, name: str, function: Callable[..., Any], cohort: LabelledCohort) -> None:
        self.name, self._function, self._cohort = name, function, cohort
        # The first result shows what kind of function it is. That night is one that will be needed anyway.
        self._first_night = len(cohort.nights) - 1
        self._first = self._call(self._first_night)
        self.width = 0 if isinstance(self._first, Hypnogram) else self._first.shape[1]  # of its features

    def features(self, night: int, rows: np.ndarray, view: View) -> Features:
        values = self._result(night)
        if not isinstance(values, np.ndarray) or values.shape[1] != self.width:
            raise self._error(night, "a result of another kind or width than for the other nights")
        if self._cohort.task.kind == "night":
            usable = values[np.isfinite(values).all(1)]
            values = usable.mean(0, keepdims=True) if len(usable) else np.full_like(values[:1], np.nan)
        chosen = torch.from_numpy(self._fitted_to(night, values)[rows])
        valid = chosen.isfinite().all(1)
        return Features({_FEATURES: torch.where(valid[:, None], chosen, 0)}, {_FEATURES: valid})

    def probabilities(self, night: int) -> dict[str, np.ndarray]:
        (output,), hypnogram = self._cohort.task.outputs, self._result(night)
        if not isinstance(hypnogram, Hypnogram) or len(hypnogram.classes) < output.width or hypnogram.onset:
            raise self._error(night, f"no hypnogram of {', '.join(output.classes)} for the whole recording")
        merged = hypnogram.merge(output.classes)
        called = np.vstack([np.eye(output.width), np.full(output.width, np.nan)])[merged.stages]
        # A tool may smooth its stages after its probabilities, and its stages are what is scored.
        if merged.probabilities is not None:
            called = np.where((merged.probabilities.argmax(1) == merged.stages)[:, None], merged.probabilities, called)
        return {output.name: self._fitted_to(night, called.astype(np.float32))}

    def _result(self, night: int) -> Hypnogram | np.ndarray:
        return self._first if night == self._first_night else self._call(night)

    def _call(self, night: int) -> Hypnogram | np.ndarray:
        row = self._cohort.row(night)
        try:
            result = self._function(row)
        except Exception as error:
            error.add_note(f"compare[{self.name!r}] raised this for {row['path']}.")
            raise
        if isinstance(result, Hypnogram):
            return result
        if hasattr(result, "hypno"):  # YASA's
            return read_hypnogram(result)
        try:
            values = np.array(result.detach().float().cpu().numpy() if torch.is_tensor(result) else result, np.float32)
        except (TypeError, ValueError):
            values = np.empty(0, np.float32)
        values = values[None] if values.ndim == 1 and self._cohort.task.kind == "night" else values
        if values.ndim != 2 or not values.size:
            raise self._error(night, f"a {type(result).__name__}, and neither a Hypnogram nor an (epochs, dim) array")
        return values

    def _fitted_to(self, night: int, values: np.ndarray) -> np.ndarray:
        """Tools differ over a last part of an epoch. Any more would put their epochs beside the wrong labels."""
        epochs = len(self._cohort.labelled.labels[night])
        if abs(len(values) - epochs) > 1:
            raise self._error(night, f"{len(values)} epochs, where the recording has {epochs} of 30 s")
        return np.pad(values, ((0, 1), (0, 0)), constant_values=np.nan)[:epochs]

    def _error(self, night: int, what: str) -> InputError:
        return InputError(f"For {self._cohort.row(night)['path']}, compare[{self.name!r}] gave {what}.")


class _Stager:
    """Another tool's hypnograms, scored as they are."""

    def __init__(self, function: _Function) -> None:
        self._title, self._probabilities = f"Running {function.name}", cache(function.probabilities)

    def prepare(self, splits: Sequence[Split]) -> None:
        nights = [night for split in splits for night in split.test.tolist()]
        with progress_bar(self._title, len(nights), show=self._probabilities.cache_info().currsize == 0) as advance:
            for night in nights:
                self._probabilities(night)
                advance()

    def run(self, splits: Sequence[Split], modalities: Sequence[str], seed: int) -> Result:
        return Result({night: self._probabilities(night) for split in splits for night in split.test.tolist()}, None)
