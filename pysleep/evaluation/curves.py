"""The experiments that vary one thing: modalities, the share of labels, or the model."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from pysleep.evaluation.methods import Method
from pysleep.evaluation.metrics import Scores, interval
from pysleep.evaluation.outcome import Outcome, headline_metrics
from pysleep.evaluation.splits import Split
from pysleep.evaluation.study import Study
from pysleep.progress import progress_bar

# The modality curve takes every subset of a size, or this many at random where there are more.
SUBSETS_PER_SIZE = 12
_SETTINGS = ["curve", "setting", "x", "method", "seed"]


class Point(NamedTuple):
    curve: str
    setting: str
    x: float
    method: str
    runner: Method
    modalities: Sequence[str]
    fraction: float
    seed: int

    def splits(self, study: Study) -> list[Split]:
        # Models that are compared name their modalities differently, and are tested on the same nights.
        modalities = study.modalities if self.curve == "model_size" else self.modalities
        planned = study.splits(self.seed, self.fraction)
        return study.scorable(planned, modalities) or planned  # a point with nothing to score is NaN, not an error


def shared_points(study: Study, methods: Mapping[str, Method]) -> Iterator[Point]:
    """Named sets of modalities and label fractions, for the model and for each baseline."""
    protocol = study.protocol
    for method, runner in methods.items():
        for asked, names in zip(protocol.modality_sets, study.modality_sets, strict=True):
            setting = asked if isinstance(asked, str) else "+".join(asked or ["all"])
            yield Point(
                "modality_sets", setting, len(names), method, runner, names, protocol.label_fraction, protocol.seed
            )
        for fraction in protocol.label_fractions:
            for seed in range(protocol.seed, protocol.seed + protocol.repeats):
                yield Point(
                    "label_fraction", f"{100 * fraction:g}%", fraction, method, runner, study.modalities, fraction, seed
                )


def subset_points(study: Study, runner: Method, leave_one_out: bool, by_count: bool) -> Iterator[Point]:
    protocol, names = study.protocol, study.modalities
    subsets: list[tuple[str, str, Sequence[str]]] = []
    if leave_one_out:
        subsets.append(("leave_one_out", "all", names))
        for name in names if len(names) > 1 else ():
            subsets.append(("leave_one_out", f"without {name}", [other for other in names if other != name]))
    for count in range(1, len(names) + 1) if by_count else ():
        every = list(combinations(names, count))
        chosen = np.sort(np.random.default_rng(protocol.seed).permutation(len(every))[:SUBSETS_PER_SIZE])
        subsets += [("modality_count", "+".join(every[index]), every[index]) for index in chosen]
    for curve, setting, subset in subsets:
        yield Point(curve, setting, len(subset), "model", runner, subset, protocol.label_fraction, protocol.seed)


def run_points(
    study: Study, runs: Sequence[tuple[Point, list[Split]]], known: dict[tuple[object, ...], Scores]
) -> pd.DataFrame:
    """A row for each point: its metrics, and the interval of the first of them. `known` saves repeating a run."""
    rows, first = [], headline_metrics(study.task)[0]
    for point, splits in runs:  # any features that are still missing, each store under its own progress bar
        point.runner.prepare(splits)
    with progress_bar("Curves", len(runs)) as advance:
        for point, splits in runs:
            key = run_key(point.runner, point.modalities, point.fraction, point.seed)
            if (scores := known.get(key)) is None:
                predictions = point.runner.run(splits, point.modalities, point.seed).predictions
                scores = known[key] = Outcome(study.labelled, predictions, study.protocol.trim_wake).scores
            low, high = interval(scores[first]) or (np.nan, np.nan)
            row = {name: getattr(point, name) for name in _SETTINGS}
            row["train_subjects"] = np.mean([len(study.subjects(train)) for train, _ in splits])
            rows.append(row | {"low": low, "high": high} | {name: values[0] for name, values in scores.items()})
            advance(f"{point.curve}: {point.setting}")
    return pd.DataFrame(rows, columns=None if rows else _SETTINGS)


def run_key(runner: Method, modalities: Sequence[str], fraction: float, seed: int) -> tuple[object, ...]:
    return id(runner), tuple(modalities), fraction, seed
