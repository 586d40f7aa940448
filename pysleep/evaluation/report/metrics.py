"""Metrics with a bootstrap over people.

Each metric is a function of counts that add up over people, so a resample is one matrix product, whatever the number
of epochs. Every result is a vector: the estimate, then its value in each resample.
"""

import numpy as np

from pysleep.models.heads import Output

RESAMPLES = 1000
# An interval from fewer people than this would mislead.
PEOPLE_FOR_INTERVAL = 5
# Within one person, AUROC and AUPRC count only for classes with this many epochs.
EPOCHS_FOR_RANKING = 20
WITHIN = "_within_person"
_CALIBRATION_BINS = 10
_SCORE_BINS = 256

Scores = dict[str, np.ndarray]


def resampling(people: int) -> np.ndarray:
    """(1 + resamples, people) weights. They are the same for every method, so differences are paired."""
    count = RESAMPLES if people >= PEOPLE_FOR_INTERVAL else 0
    draws = np.random.default_rng(0).multinomial(people, np.full(people, 1 / people), count)
    return np.vstack([np.ones(people), draws])


def interval(score: np.ndarray) -> tuple[float, float] | None:
    """The central 95% of the resamples."""
    values = score[1:][np.isfinite(score[1:])]
    if len(values) == 0:
        return None
    low, high = np.percentile(values, [2.5, 97.5])
    return float(low), float(high)


@np.errstate(invalid="ignore", divide="ignore")
def measure(
    output: Output, truth: np.ndarray, predicted: np.ndarray, person: np.ndarray, weights: np.ndarray, within: bool
) -> Scores:
    """Score (rows, width) predictions. `person` indexes the columns of `weights`. What is undefined is NaN."""
    people = weights.shape[1]
    if not output.classes:
        return _regression(truth.astype(float), predicted[:, 0].astype(float), person, weights)
    truth, count = truth.astype(int), len(output.classes)
    chosen, confidence = predicted.argmax(1), predicted.max(1).astype(float)
    confusions = _tally(person, people, truth * count + chosen, count**2)
    bins = (confidence * _CALIBRATION_BINS).astype(int).clip(max=_CALIBRATION_BINS - 1)
    gaps = _tally(person, people, bins, _CALIBRATION_BINS, confidence - (truth == chosen))
    ranked = [1] if count == 2 else range(count)

    scores = _agreement(output, weights @ confusions, weights @ gaps)
    areas = defined_mean([_resampled_areas(truth == each, predicted[:, each], person, weights) for each in ranked])
    scores |= {"auroc": areas[0], "auprc": areas[1]}
    if within:
        own = _agreement(output, confusions, gaps)
        groups = np.split(person.argsort(kind="stable"), np.bincount(person, minlength=people).cumsum()[:-1])
        areas = defined_mean(
            [[_person_areas(truth[rows] == each, predicted[rows, each]) for rows in groups] for each in ranked]
        )
        for name, values in (own | {"auroc": areas[:, 0], "auprc": areas[:, 1]}).items():
            scores[name + WITHIN] = weights @ np.nan_to_num(values) / (weights @ np.isfinite(values))
    return scores


def _regression(truth: np.ndarray, predicted: np.ndarray, person: np.ndarray, weights: np.ndarray) -> Scores:
    error, centred = predicted - truth, truth - truth.sum() / max(1, len(truth))
    rows, absolute, squared, first, second = (
        weights @ np.bincount(person, values, weights.shape[1])
        for values in (np.ones(len(truth)), np.abs(error), error**2, centred, centred**2)
    )
    variation = second - first**2 / rows
    explained = np.where(variation > 1e-12 * second, 1 - squared / variation, np.nan)
    return {"mae": absolute / rows, "rmse": np.sqrt(squared / rows), "r2": explained}


def _agreement(output: Output, confusions: np.ndarray, gaps: np.ndarray) -> Scores:
    confusions = confusions.reshape(-1, output.width, output.width)
    right, actual, called = np.einsum("rkk->rk", confusions), confusions.sum(2), confusions.sum(1)
    total = actual.sum(1)
    accuracy, chance = right.sum(1) / total, (actual * called).sum(1) / total**2
    f1 = (2 * right / (actual + called)).T
    return {
        "accuracy": accuracy,
        "kappa": (accuracy - chance) / (1 - chance),
        "macro_f1": defined_mean(f1),
        **{f"f1_{name}": values for name, values in zip(output.classes, f1, strict=True)},
        "calibration_error": np.abs(gaps).sum(1) / total,
    }


def _resampled_areas(positive: np.ndarray, score: np.ndarray, person: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The estimate is exact. In the resamples, scores of neighbouring rank share a bin."""
    rank = np.unique(score, return_inverse=True)[1]
    # Each side has its own edges, so that a rare class is resolved too.
    sides = [np.sort(rank[side])[:: max(1, side.sum() // _SCORE_BINS)] for side in (positive, ~positive)]
    edges = np.unique(np.concatenate(sides))
    bins, count = edges.searchsorted(rank, "right"), len(edges) + 1
    areas = _areas(*(weights @ _tally(person, weights.shape[1], bins, count, side) for side in (positive, ~positive)))
    areas[:, 0] = _exact_areas(positive, rank)
    return areas


def _person_areas(positive: np.ndarray, score: np.ndarray) -> np.ndarray:
    if positive.sum() < EPOCHS_FOR_RANKING:
        return np.full(2, np.nan)
    return _exact_areas(positive, np.unique(score, return_inverse=True)[1])


def _exact_areas(positive: np.ndarray, rank: np.ndarray) -> np.ndarray:
    return _areas(np.bincount(rank, positive, 1), np.bincount(rank, ~positive, 1))


def _areas(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """AUROC and average precision, from the counts at each score in rising order."""
    positives, negatives = positives[..., ::-1], negatives[..., ::-1]
    hits, false_alarms = positives.cumsum(-1), negatives.cumsum(-1)
    auroc = (negatives * (hits - positives / 2)).sum(-1) / (hits[..., -1] * false_alarms[..., -1])
    auprc = (positives * hits / np.maximum(hits + false_alarms, 1)).sum(-1) / hits[..., -1]
    return np.stack([auroc, np.where(np.isnan(auroc), np.nan, auprc)])


def _tally(
    person: np.ndarray, people: int, bins: np.ndarray, count: int, values: np.ndarray | None = None
) -> np.ndarray:
    return np.bincount(person * count + bins, values, people * count).reshape(people, count).astype(float)


@np.errstate(invalid="ignore")
def defined_mean(values: object) -> np.ndarray:
    """The mean over the first axis of what is defined."""
    array = np.asarray(values, float)
    return np.nansum(array, 0) / np.isfinite(array).sum(0)
