"""What may be said of a model beside each baseline, from paired differences over the same resamples of people."""

import numpy as np

from pysleep.evaluation.report.metrics import LOWER_IS_BETTER
from pysleep.evaluation.report.score import Score

CHANCE = "chance"
# How a verdict starts that is not in the model's favour.
DOUBTFUL = ("NO", "WORSE", "Too few")


def verdict(metric: str, rival: str, ours: Score, theirs: Score, chance: Score) -> str | None:
    """None where the metric is undefined for either."""
    difference = ours - theirs
    if not np.isfinite(difference.value):
        return None
    if (bounds := difference.interval) is None:
        return f"Too few people to compare with {rival}: {metric} {difference.value:+.3f}."
    if not (lead := _lead(metric, difference)):
        words = f"NOT clearly different from {rival}"
    elif _lead(metric, (ours if lead > 0 else theirs) - chance) > 0:
        words = f"{'Better' if lead > 0 else 'WORSE'} than {rival}"
    elif rival == CHANCE:  # pooling over folds can push a useless model below it
        words = "NOT above chance"
    else:
        words = f"NO verdict on {rival}, as neither clearly beats chance"
    span = ours.limits[1] - ours.limits[0]
    low, high = np.clip(bounds, -span, span)
    return f"{words}: {metric} {difference.value:+.3f} [{low:+.3f}, {high:+.3f}]."


def _lead(metric: str, difference: Score) -> int:
    """1 for a clear gain, -1 for a clear loss, and 0 otherwise. One too small to print is none."""
    low, high = np.round(difference.interval or (0, 0), 3)
    return (int(low > 0) - int(high < 0)) * (-1 if metric.endswith(LOWER_IS_BETTER) else 1)
