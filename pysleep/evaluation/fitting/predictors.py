"""What a report compares: anything that is fitted on training nights and predicts others."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from torch import Tensor

from pysleep.evaluation.splits import Split
from pysleep.models.heads import Head
from pysleep.recipes.recipe import Recipe

# Per night and output: (rows, classes) probabilities or (rows, 1) numbers, NaN where there is no prediction.
Predictions = dict[int, dict[str, np.ndarray]]


class Fitted(NamedTuple):
    head: Head
    network: Recipe | None = None  # if it changed
    note: str = ""  # for the report
    penalties: dict[str, float] | None = None  # by output, if the head is a probe's


class Result(NamedTuple):
    predictions: Predictions  # for the test nights of every split
    fitted: Fitted | None  # on the last split


class Predictor(Protocol):
    def prepare(self, splits: Sequence[Split]) -> None:
        """Compute the features that these splits will need, under one progress bar."""

    def run(self, splits: Sequence[Split], modalities: Sequence[str], seed: int) -> Result: ...


class HeadFitter(ABC):
    """A predictor whose outcome can be kept as a model: the linear probe, or fine-tuning."""

    @abstractmethod
    def prepare(self, splits: Sequence[Split]) -> None: ...

    @abstractmethod
    def fit(self, nights: np.ndarray, modalities: Sequence[str], seed: int) -> Fitted: ...

    @abstractmethod
    def predict(self, fitted: Fitted, nights: np.ndarray) -> Predictions: ...

    @abstractmethod
    def features(self, fitted: Fitted, nights: np.ndarray) -> dict[str, Tensor]:
        """(rows, width) by modality: what the head is given for these nights."""

    def run(self, splits: Sequence[Split], modalities: Sequence[str], seed: int) -> Result:
        self.prepare(splits)
        predictions: Predictions = {}
        for train, test in splits:
            fitted = self.fit(train, modalities, seed)
            predictions |= self.predict(fitted, test)
        return Result(predictions, fitted)
