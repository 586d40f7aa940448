"""Predictions beside their labels, and the scores that follow."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pysleep.evaluation.fitting.predictors import Predictions
from pysleep.evaluation.report.metrics import Scores, defined_mean, measure, resampling
from pysleep.evaluation.splits import Labelled
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.models.heads import Output, Task

LOWER_IS_BETTER = ("mae", "rmse", "calibration_error")


class Pairs(NamedTuple):
    """The rows of one output that count: each has a label and a prediction."""

    output: Output
    truth: np.ndarray
    predicted: np.ndarray  # (rows, width)
    night: np.ndarray
    row: np.ndarray
    unscored: int  # labelled rows with no prediction


@dataclass(frozen=True)
class Outcome:
    labelled: Labelled
    predictions: Predictions
    trim_wake: float | None = None  # minutes of wake kept at either end of the night

    def pairs(self) -> Iterator[Pairs]:
        nights = sorted(self.predictions)
        labels = [self._counted(self.labelled.labels[night]) for night in nights]
        night = np.repeat(nights, [len(each) for each in labels])
        row = np.concatenate([np.arange(len(each)) for each in labels])
        for output, truth in zip(self.labelled.task.outputs, np.concatenate(labels).T, strict=True):
            predicted = np.concatenate([self.predictions[each][output.name] for each in nights])
            known, scored = np.isfinite(truth), np.isfinite(predicted[:, 0])
            both = known & scored
            yield Pairs(output, truth[both], predicted[both], night[both], row[both], int((known & ~scored).sum()))

    @cached_property
    def scores(self) -> Scores:
        """With several outputs, each one's scores are named "output/metric", and "auroc" is the mean over them."""
        task, person = self.labelled.task, self.labelled.person
        people = np.unique(person[sorted(self.predictions)])
        weights = resampling(len(people))
        each = {
            output.name: measure(
                output, truth, values, people.searchsorted(person[night]), weights, task.kind != "night"
            )
            for output, truth, values, night, _, _ in self.pairs()
        }
        if len(each) == 1:
            return next(iter(each.values()))
        scores = {f"{name}/{metric}": values for name, own in each.items() for metric, values in own.items()}
        aurocs = [own["auroc"] for own in each.values() if "auroc" in own]
        return ({"auroc": defined_mean(aurocs)} if aurocs else {}) | scores

    def _counted(self, labels: np.ndarray) -> np.ndarray:
        if self.trim_wake is None:
            return labels
        asleep = np.flatnonzero(labels[:, 0] > 0)
        margin, counted = round(self.trim_wake * 60 / EPOCH_SECONDS), np.full_like(labels, np.nan)
        if len(asleep):
            span = slice(max(0, asleep[0] - margin), asleep[-1] + margin + 1)
            counted[span] = labels[span]
        return counted


def headline_metrics(task: Task) -> list[str]:
    """The few metrics that a printed report shows. The first one ranks methods."""
    if len(task.outputs) > 1:
        each = [f"{output.name}/{'auroc' if output.classes else 'mae'}" for output in task.outputs]
        return ["auroc", *each] if sum(bool(output.classes) for output in task.outputs) > 1 else each
    if task.kind == "stage":
        return ["kappa", "accuracy", "macro_f1", "kappa_within_person", "calibration_error"]
    if task.kind == "event":
        return ["auroc", "auroc_within_person", "auprc", "kappa", "calibration_error"]
    return (
        ["auroc", "auprc", "accuracy", "kappa", "calibration_error"]
        if task.outputs[0].classes
        else ["mae", "rmse", "r2"]
    )
