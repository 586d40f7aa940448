"""Predictions beside their labels, and the scores that follow."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pysleep.evaluation.fitting.predictors import Predictions
from pysleep.evaluation.report.metrics import RANKINGS, measure
from pysleep.evaluation.report.score import Scores, mean_score, resampling
from pysleep.evaluation.splits import Labelled
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.models.heads import Output, Task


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
    from_folds: bool = False

    @cached_property
    def pairs(self) -> list[Pairs]:
        """One for each output."""
        nights, pairs = sorted(self.predictions), []
        labels = [self._counted(self.labelled.labels[night]) for night in nights]
        night = np.repeat(nights, [len(each) for each in labels])
        row = np.concatenate([np.arange(len(each)) for each in labels])
        for output, truth in zip(self.labelled.task.outputs, np.concatenate(labels).T, strict=True):
            predicted = np.concatenate([self.predictions[each][output.name] for each in nights])
            known, scored = np.isfinite(truth), np.isfinite(predicted[:, 0])
            both, unscored = known & scored, int((known & ~scored).sum())
            pairs.append(Pairs(output, truth[both], predicted[both], night[both], row[both], unscored))
        return pairs

    @property
    def count(self) -> int:
        return sum(len(each.truth) for each in self.pairs)

    @cached_property
    def has_probabilities(self) -> bool:
        """Another tool's hypnograms may have stages alone."""
        return self.labelled.task.kind != "stage" or not np.isin(self.pairs[0].predicted, (0, 1)).all()

    def within(self, other: "Outcome") -> "Outcome":
        """With no prediction where `other` has none."""
        kept = {
            night: {name: np.where(np.isnan(other.predictions[night][name]), np.nan, own[name]) for name in own}
            for night, own in self.predictions.items()
        }
        narrowed = replace(self, predictions=kept)
        return self if narrowed.count == self.count else narrowed

    @cached_property
    def scores(self) -> Scores:
        """With several outputs, each one's scores are named "output/metric", and "auroc" is the mean over them."""
        scores = self._joined([self._measure(pairs, pairs.predicted) for pairs in self.pairs])
        undefined = () if self.has_probabilities else (*RANKINGS, "calibration_error")
        # In folds, each person's label also trains the heads that score all the others. With one label a night that
        # can double a score's variance, which resampling the predictions cannot see.
        widening = 2**0.5 if self.from_folds and self.labelled.task.kind == "night" else 1
        return {
            name: replace(score, values=score.values + (np.nan if name.startswith(undefined) else 0), widening=widening)
            for name, score in scores.items()
        }

    @cached_property
    def chance(self) -> Scores:
        """The scores of the best guess that is the same for every row."""
        each = []
        for pairs in self.pairs:
            output, truth = pairs.output, pairs.truth if len(pairs.truth) else np.zeros(1)
            if output.classes:
                each.append(self._measure(pairs, np.bincount(truth.astype(int), minlength=output.width) / len(truth)))
                continue
            by_mean, by_median = (self._measure(pairs, guess) for guess in (truth.mean(), np.median(truth)))
            each.append(by_mean | {name: score for name, score in by_median.items() if name == "mae"})
        return {name: replace(score, needed=np.inf) for name, score in self._joined(each).items()}

    def _measure(self, pairs: Pairs, predicted: ArrayLike) -> Scores:
        people = np.unique(self.labelled.person[sorted(self.predictions)])
        person, per_epoch = people.searchsorted(self.labelled.person[pairs.night]), self.labelled.task.kind != "night"
        predicted = np.broadcast_to(predicted, pairs.predicted.shape)
        return measure(pairs.output, pairs.truth, predicted, person, resampling(len(people)), per_epoch)

    def _joined(self, each: list[Scores]) -> Scores:
        if len(each) == 1:
            return each[0]
        named = zip(self.labelled.task.outputs, each, strict=True)
        scores = {f"{output.name}/{metric}": score for output, own in named for metric, score in own.items()}
        aurocs = [own["auroc"] for own in each if "auroc" in own]
        return ({"auroc": mean_score(aurocs)} if aurocs else {}) | scores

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
        each = [f"{output.name}/{_per_night_metrics(output)[0]}" for output in task.outputs]
        return ["auroc", *each] if sum(bool(output.classes) for output in task.outputs) > 1 else each
    if task.kind == "stage":
        return ["kappa", "accuracy", "macro_f1", "kappa_within_person", "calibration_error"]
    if task.kind == "event":
        return ["auroc", "auroc_within_person", "auprc", "kappa", "calibration_error"]
    return _per_night_metrics(task.outputs[0])


def _per_night_metrics(output: Output) -> list[str]:
    if output.classes:
        return ["auroc", "auprc", "accuracy", "kappa", "calibration_error"]
    return ["c_index"] if output.time else ["mae", "rmse", "r2"]
