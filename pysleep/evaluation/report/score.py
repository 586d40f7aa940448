"""A metric with its resamples, and the one rule for when and how wide its interval is.

`python -m bench.evaluation.intervals` simulates what the rule delivers.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

RESAMPLES = 1000
_MOST_STRETCH = 3


@dataclass(frozen=True)
class Score:
    values: np.ndarray  # the estimate, then its value in each resample of people; NaN where undefined
    people: float  # how many it rests on: for a ranking, those of the rarer class
    needed: float  # for an interval
    limits: tuple[float, float] = (0, 1)
    # A perfect score is perfect in every resample, so an interval spans at least reach / people of the way to a limit.
    reach: float = 0
    widening: float = 1

    @property
    def value(self) -> float:
        return float(self.values[0])

    @property
    def has_too_few(self) -> bool:
        return bool(np.isfinite(self.value) and self.people < self.needed < np.inf)

    @property
    def interval(self) -> tuple[float, float] | None:
        """95%, from the spread of the resamples and Student's t for so many people."""
        value, resampled = self.value, self.values[1:][np.isfinite(self.values[1:])]
        if self.people < self.needed or not (np.isfinite(value) and len(resampled)):
            return None
        spread = self.widening * resampled.std() * (self.people / (self.people - 1)) ** 0.5
        half = float(stdtrit(self.people - 1, 0.975) * spread)
        below, above = value - self.limits[0], self.limits[1] - value
        return value - self._extent(half, below, above), value + self._extent(half, above, below)

    def _extent(self, half: float, ahead: float, behind: float) -> float:
        """How far the interval goes in one direction, given the room to the limit ahead and to the one behind."""
        # A sample that happens to lie near a limit also varies too little. On the logit or log scale it does not.
        stretched = 0.0
        if ahead > 0 and 0 < behind < np.inf:
            growth = np.expm1(min(half * (1 / ahead + 1 / behind), _MOST_STRETCH))
            stretched = behind * growth / (1 + (1 + growth) * behind / ahead)
        least = ahead * self.reach / self.people if self.reach else 0
        return float(min(ahead, max(half, stretched, least)))

    def __sub__(self, other: "Score") -> "Score":
        """The paired difference, of two scores over the same resamples."""
        difference = replace(self, values=self.values - other.values, people=min(self.people, other.people))
        if other.needed == np.inf and not (np.abs(other.values - other.value) > 1e-6).any():  # as chance often is
            return replace(difference, limits=(self.limits[0] - other.value, self.limits[1] - other.value))
        return replace(difference, limits=(-np.inf, np.inf), reach=0)


Scores = dict[str, Score]


def mean_score(scores: Sequence[Score]) -> Score:
    """The mean of those that are defined. A resample that lacks one of them is undefined, not a mean of the rest."""
    defined = [each for each in scores if np.isfinite(each.value)] or scores
    weakest = min(defined, key=lambda each: each.people / each.needed)
    return replace(weakest, values=np.mean([each.values for each in defined], 0), reach=weakest.reach / len(defined))


def resampling(people: int) -> np.ndarray:
    """(1 + resamples, people) weights. They are the same for every method, so differences are paired."""
    draws = np.random.default_rng(0).multinomial(people, np.full(people, 1 / people), RESAMPLES)
    return np.vstack([np.ones(people), draws])


def effective_people(rows: np.ndarray) -> float:
    """How many people these counts of rows are worth, by Kish's formula: one who has most of the rows is most of it."""
    return float(np.round(rows.sum() ** 2 / max(1, np.square(rows).sum())))
