"""The runs that vary one thing: modalities, the share of labels, or the model."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from pysleep.evaluation.fitting.predictors import Predictor
from pysleep.evaluation.labelled_cohort import LabelledCohort
from pysleep.evaluation.report.outcome import Outcome, headline_metrics
from pysleep.evaluation.splits import Split
from pysleep.inference.model import Model
from pysleep.progress import progress_bar
from pysleep.recipes.inputs import names_in

# The modality curve takes every subset of a size, or this many at random where there are more.
SUBSETS_PER_SIZE = 12
_SETTINGS = ["curve", "setting", "x", "method", "seed"]


class Point(NamedTuple):
    curve: str
    setting: str
    x: float
    method: str
    runner: Predictor
    modalities: Sequence[str]
    fraction: float
    seed: int

    def splits(self, cohort: LabelledCohort) -> list[Split]:
        planned = cohort.splits(self.seed, self.fraction)
        return (
            cohort.scorable(planned, self.modalities) or planned
        )  # a point with nothing to score is NaN, not an error


def shared_points(cohort: LabelledCohort, methods: Mapping[str, Predictor]) -> Iterator[Point]:
    """Named sets of modalities and label fractions, for the model and for each baseline."""
    given = cohort.given
    for method, runner in methods.items():
        for asked, names in zip(given.modality_sets, cohort.modality_sets, strict=True):
            setting = asked if isinstance(asked, str) else "+".join(names_in(asked))
            yield Point("modality_sets", setting, len(names), method, runner, names, given.label_fraction, given.seed)
        for fraction in given.label_fractions:
            for seed in range(given.seed, given.seed + given.repeats):
                yield Point(
                    "label_fraction",
                    f"{100 * fraction:g}%",
                    fraction,
                    method,
                    runner,
                    cohort.modalities,
                    fraction,
                    seed,
                )


def size_points(cohort: LabelledCohort, model: Model, methods: Mapping[str, Predictor]) -> Iterator[Point]:
    """The model and those compared with it, by their number of parameters."""
    given, others = cohort.given, {name: each for name, each in cohort.compared.items() if isinstance(each, Model)}
    for name, each in ({"model": model} | others).items() if others else ():
        yield Point(
            "model_size",
            name,
            each.parameters,
            "model",
            methods[name],
            cohort.modalities,
            given.label_fraction,
            given.seed,
        )


def subset_points(cohort: LabelledCohort, runner: Predictor, leave_one_out: bool, by_count: bool) -> Iterator[Point]:
    given, names = cohort.given, cohort.modalities
    subsets: list[tuple[str, str, Sequence[str]]] = []
    if leave_one_out:
        subsets.append(("leave_one_out", "all", names))
        for name in names if len(names) > 1 else ():
            subsets.append(("leave_one_out", f"without {name}", [other for other in names if other != name]))
    for count in range(1, len(names) + 1) if by_count else ():
        every = list(combinations(names, count))
        chosen = np.sort(np.random.default_rng(given.seed).permutation(len(every))[:SUBSETS_PER_SIZE])
        subsets += [("modality_count", "+".join(every[index]), every[index]) for index in chosen]
    for curve, setting, subset in subsets:
        yield Point(curve, setting, len(subset), "model", runner, subset, given.label_fraction, given.seed)


def run_points(
    cohort: LabelledCohort, runs: Sequence[tuple[Point, list[Split]]], known: Mapping[tuple[object, ...], Outcome]
) -> pd.DataFrame:
    """A row for each point: its metrics, and the interval of the first of them. `known` saves repeating a run."""
    rows, first = [], headline_metrics(cohort.task)[0]
    done = {key: outcome.scores for key, outcome in known.items()}
    for point, splits in runs:  # any features that are still missing, each store under its own progress bar
        point.runner.prepare(splits)
    with progress_bar("Curves", len(runs)) as advance:
        for point, splits in runs:
            key = run_key(point.runner, point.modalities, point.fraction, point.seed)
            if (scores := done.get(key)) is None:
                predictions = point.runner.run(splits, point.modalities, point.seed).predictions
                scores = done[key] = cohort.outcome(predictions).scores
            low, high = scores[first].interval or (np.nan, np.nan)
            row = {name: getattr(point, name) for name in _SETTINGS}
            row["train_subjects"] = np.mean([cohort.people(train) for train, _ in splits])
            rows.append(row | {"low": low, "high": high} | {name: score.value for name, score in scores.items()})
            advance(f"{point.curve}: {point.setting}")
    return pd.DataFrame(rows, columns=None if rows else _SETTINGS)


def run_key(runner: Predictor, modalities: Sequence[str], fraction: float, seed: int) -> tuple[object, ...]:
    return id(runner), tuple(modalities), fraction, seed
