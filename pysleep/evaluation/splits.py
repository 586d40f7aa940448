"""Who trains and who is tested. Splits are sets of people, so nobody can be on both sides."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pysleep.cohort.folds import deal, dealing_order
from pysleep.errors import InputError
from pysleep.models.heads import Task

# With fewer people than this, choices inside the training side are made on blocks of time instead.
_PEOPLE_FOR_INNER_FOLDS = 3
_BLOCKS_PER_FOLD = 2


class Split(NamedTuple):
    train: np.ndarray  # nights
    test: np.ndarray


@dataclass(frozen=True)
class Labelled:
    """The nights of a cohort, as far as splitting and fitting need to know them."""

    task: Task
    labels: Sequence[np.ndarray]  # per night: (rows, outputs), NaN where unknown
    person: np.ndarray  # per night: codes from 0
    site: np.ndarray
    covariates: np.ndarray  # (nights, values)

    @cached_property
    def extremes(self) -> np.ndarray:
        """(nights, 2, outputs): the least and greatest known label."""
        return np.array([[np.fmin.reduce(each), np.fmax.reduce(each)] for each in self.labels])

    def _balanced(self, nights: np.ndarray) -> list[np.ndarray]:
        """What the folds of these nights share out: any per-night labels first, and then the site."""
        labels = zip(self.task.outputs, self.extremes[nights, 0].T, strict=True) if self.task.kind == "night" else ()
        return [*(column > 0 if output.time else column for output, column in labels), self.site[nights]]

    def deal(self, nights: np.ndarray, count: int, seed: int) -> np.ndarray:
        """The fold of each of these nights."""
        return deal(self.person[nights], self._balanced(nights), count, seed)

    def folds(self, count: int, seed: int) -> list[Split]:
        nights = np.arange(len(self.person))
        fold = self.deal(nights, count, seed)
        return [Split(nights[fold != each], nights[fold == each]) for each in np.unique(fold)]

    def leave_one_site_out(self) -> list[Split]:
        """Someone recorded at two sites never trains the model that is tested on either."""
        tests = [np.flatnonzero(self.site == site) for site in np.unique(self.site)]
        return [Split(np.flatnonzero(~np.isin(self.person, self.person[test])), test) for test in tests]

    def draw(self, nights: np.ndarray, fraction: float, seed: int) -> np.ndarray:
        """The nights of a share of the people, grown until there is something to learn. Smaller shares nest."""
        if fraction == 1:
            return nights
        people = dealing_order(self.person[nights], self._balanced(nights), seed)
        # Golden-ratio steps along the sorted order keep the start of any length stratified.
        places = (np.random.default_rng(seed).random() + np.arange(len(people)) * (5**0.5 - 1) / 2) % 1
        people = people[places.argsort().argsort()]
        for count in range(max(1, round(fraction * len(people))), len(people)):
            drawn = nights[np.isin(self.person[nights], people[:count])]
            if not self.constant_outputs(drawn):
                return drawn
        return nights

    def folds_by_person(self, nights: np.ndarray) -> bool:
        return self.task.kind == "night" or len(set(self.person[nights])) >= _PEOPLE_FOR_INNER_FOLDS

    def inner_folds(self, nights: np.ndarray, count: int, seed: int) -> dict[int, np.ndarray]:
        """For each of these training nights, the fold of each row."""
        if self.folds_by_person(nights):
            folds = zip(nights.tolist(), self.deal(nights, count, seed), strict=True)
            return {night: np.full(len(self.labels[night]), fold, np.int8) for night, fold in folds}
        known = {night: np.isfinite(self.labels[night]).any(-1) for night in nights.tolist()}
        return {
            night: ((rows.cumsum() - rows) * count * _BLOCKS_PER_FOLD // max(1, rows.sum()) % count).astype(np.int8)
            for night, rows in known.items()
        }

    def constant_outputs(self, nights: np.ndarray) -> list[str]:
        extremes = self.extremes[nights].reshape(-1, len(self.task.outputs))
        ends = np.fmin.reduce(extremes, initial=np.inf), np.fmax.reduce(extremes, initial=-np.inf)
        return [
            output.name
            for output, least, greatest in zip(self.task.outputs, *ends, strict=True)
            if least >= greatest or (output.time and greatest < 0)  # or all censored
        ]

    def require_variety(self, nights: np.ndarray, where: str) -> None:
        for name in self.constant_outputs(nights):
            people = len(set(self.person[nights]))
            raise InputError(
                f"The target {name!r} has fewer than two different values {where} "
                f"({people} {'subject' if people == 1 else 'subjects'}), so there is nothing to learn."
            )
