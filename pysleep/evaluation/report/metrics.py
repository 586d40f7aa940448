"""Metrics with a bootstrap over people.

Each metric is a function of counts that add up over people, so a resample is one matrix product, whatever the number
of epochs.
"""

import numpy as np

from pysleep.evaluation.report.score import Score, Scores, effective_people, mean_score
from pysleep.models.heads import Output

# How many people an interval needs, as simulation shows.
PEOPLE_IN_CLASS = 5  # also with the event, for a time to it; and in all, for what averages over everyone's epochs
PEOPLE_FOR_ONE_CLASS = 8  # in all, for a metric that one class can rule
PEOPLE_WITH_NUMBER = 10
PEOPLE_FOR_SQUARES = 100  # a few large errors rule the RMSE
# Within one person, AUROC and AUPRC count only for classes with this many epochs.
EPOCHS_FOR_RANKING = 20
WITHIN = "_within_person"
LOWER_IS_BETTER = ("mae", "rmse", "calibration_error")
RANKINGS = ("auroc", "auprc")
_REACH = 3  # the rule of three
_CALIBRATION_BINS = 10
_SCORE_BINS = 256
_EVENTS_AT_ONCE = 256


@np.errstate(invalid="ignore", divide="ignore")
def measure(
    output: Output, truth: np.ndarray, predicted: np.ndarray, person: np.ndarray, weights: np.ndarray, per_epoch: bool
) -> Scores:
    """Score (rows, width) predictions. `person` indexes the columns of `weights`. What is undefined is NaN."""
    if output.classes:
        return _classification(output, truth.astype(int), predicted, person, weights, per_epoch)
    score = _concordance if output.time else _regression
    return score(truth.astype(float), predicted[:, 0].astype(float), person, weights)


def _classification(
    output: Output, truth: np.ndarray, predicted: np.ndarray, person: np.ndarray, weights: np.ndarray, per_epoch: bool
) -> Scores:
    people, count = weights.shape[1], len(output.classes)
    chosen, confidence = predicted.argmax(1), predicted.max(1).astype(float)
    confusions = _tally(person, people, truth * count + chosen, count**2)
    bins = (confidence * _CALIBRATION_BINS).astype(int).clip(max=_CALIBRATION_BINS - 1)
    gaps = _tally(person, people, bins, _CALIBRATION_BINS, confidence - (truth == chosen))
    labelled = _tally(person, people, truth, count)
    in_class = [effective_people(rows) for rows in labelled.T]
    ranked = [1] if count == 2 else range(count)

    def score(values: np.ndarray, behind: float, least: int = 0, of_one_class: bool = True) -> Score:
        needed = PEOPLE_FOR_ONE_CLASS if of_one_class and people < PEOPLE_FOR_ONE_CLASS else PEOPLE_IN_CLASS
        return Score(values, behind, needed, (least, 1), 0 if per_epoch else _REACH)

    pooled = _agreement(output, weights @ confusions, weights @ gaps)
    f1 = {f"f1_{name}": score(pooled[f"f1_{name}"], own) for name, own in zip(output.classes, in_class, strict=True)}
    everyone, is_broad = effective_people(labelled.sum(1)), per_epoch and count > 2
    # It takes two classes to beat chance, so kappa rests on the second. Among stages, the others bear half of that.
    behind_kappa = min(everyone, sorted(in_class)[-2] * (2 if is_broad else 1))
    scores = {
        "accuracy": score(pooled["accuracy"], everyone, of_one_class=not per_epoch),
        "kappa": score(pooled["kappa"], behind_kappa, -1, of_one_class=not is_broad),
        "macro_f1": mean_score(list(f1.values())),
        **f1,
        # Noise can only add to it, so its resamples would miss the truth.
        "calibration_error": Score(pooled["calibration_error"], people, np.inf),
    }
    areas = [_resampled_areas(truth == each, predicted[:, each], person, weights) for each in ranked]
    rarer = [min(in_class[each], effective_people(labelled.sum(1) - labelled[:, each])) for each in ranked]
    for index, name in enumerate(RANKINGS):
        scores[name] = mean_score([score(own[index], behind) for own, behind in zip(areas, rarer, strict=True)])
    if per_epoch:
        own = _agreement(output, confusions, gaps)
        groups = np.split(person.argsort(kind="stable"), np.bincount(person, minlength=people).cumsum()[:-1])
        ranks = _defined_mean(
            [[_person_areas(truth[rows] == each, predicted[rows, each]) for rows in groups] for each in ranked]
        )
        for name, values in (own | dict(zip(RANKINGS, ranks.T, strict=True))).items():
            mean = weights @ np.nan_to_num(values) / (weights @ np.isfinite(values))
            needed = np.inf if name == "calibration_error" else PEOPLE_IN_CLASS
            scores[name + WITHIN] = Score(mean, np.isfinite(values).sum(), needed, scores[name].limits)
    return scores


def _concordance(truth: np.ndarray, risk: np.ndarray, person: np.ndarray, weights: np.ndarray) -> Scores:
    """Harrell's C: of the pairs whose order is known, the share in which the higher risk had the earlier event."""
    time, events = np.abs(truth), np.flatnonzero(truth > 0)
    counts = weights[:, person].T.astype(np.float32)
    right, known = np.zeros((2, len(weights)))
    for start in range(0, len(events), _EVENTS_AT_ONCE):
        first = events[start : start + _EVENTS_AT_ONCE, None]
        outlived = ((time > time[first]) | (truth == -time[first])).astype(np.float32)
        credit = (1 + np.sign(risk[first] - risk, dtype=np.float32)) / 2
        right += ((outlived * credit) @ counts * counts[first[:, 0]]).sum(0)
        known += (outlived @ counts * counts[first[:, 0]]).sum(0)
    behind = effective_people(np.bincount(person[events]))
    return {"c_index": Score(right / known, behind, PEOPLE_IN_CLASS, reach=_REACH)}


def _regression(truth: np.ndarray, predicted: np.ndarray, person: np.ndarray, weights: np.ndarray) -> Scores:
    error, centred = predicted - truth, truth - truth.sum() / max(1, len(truth))
    rows, absolute, squared, first, second = (
        weights @ np.bincount(person, values, weights.shape[1])
        for values in (np.ones(len(truth)), np.abs(error), error**2, centred, centred**2)
    )
    variation = second - first**2 / rows
    explained = np.where(variation > 1e-12 * second, 1 - squared / variation, np.nan)
    behind = effective_people(np.bincount(person))
    return {
        "mae": Score(absolute / rows, behind, PEOPLE_WITH_NUMBER, (0, np.inf)),
        "rmse": Score(np.sqrt(squared / rows), behind, PEOPLE_FOR_SQUARES, (0, np.inf)),
        "r2": Score(explained, behind, PEOPLE_WITH_NUMBER, (-np.inf, 1)),
    }


def _agreement(output: Output, confusions: np.ndarray, gaps: np.ndarray) -> dict[str, np.ndarray]:
    confusions = confusions.reshape(-1, output.width, output.width)
    right, actual, called = np.einsum("rkk->rk", confusions), confusions.sum(2), confusions.sum(1)
    total = actual.sum(1)
    accuracy, chance = right.sum(1) / total, (actual * called).sum(1) / total**2
    f1 = (2 * right / (actual + called)).T
    return {
        "accuracy": accuracy,
        "kappa": (accuracy - chance) / (1 - chance),
        "macro_f1": _defined_mean(f1),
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


def _defined_mean(values: object) -> np.ndarray:
    """The mean over the first axis of what is defined."""
    array = np.asarray(values, float)
    return np.nansum(array, 0) / np.isfinite(array).sum(0)
