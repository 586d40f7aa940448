"""Dealing people out to the sides of a split, so that nobody is on both and each side has its share of each kind."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

_MOST_GRADES = 10
_QUANTILES = 4


def dealing_order(person: np.ndarray, columns: Sequence[Any], seed: int) -> np.ndarray:
    """The people, shuffled and then sorted by the columns to balance. Each argument has a value for each night."""
    people, place = np.unique(person, return_inverse=True)
    order = np.random.default_rng(seed).permutation(len(people))
    for values in reversed(columns):
        strata = np.full(len(people), -1)
        np.maximum.at(strata, place, _strata(pd.Series(values)))
        order = order[strata[order].argsort(kind="stable")]
    return people[order]


def evenly_spaced(people: np.ndarray, count: int) -> np.ndarray:
    """So many of the people, from all along their dealing order."""
    return people[((np.arange(count) + 0.5) * len(people) / count).astype(int)]


def deal(person: np.ndarray, columns: Sequence[Any], count: int, seed: int) -> np.ndarray:
    """The fold of each night."""
    return pd.Index(dealing_order(person, columns, seed)).get_indexer(person) % count


def _strata(values: pd.Series) -> np.ndarray:
    """A measurement such as age counts by its quantile, or it would fix the order and the seed would do nothing."""
    if pd.api.types.is_numeric_dtype(values) and values.nunique() > _MOST_GRADES:
        values = pd.qcut(values, _QUANTILES, labels=False, duplicates="drop")
    return pd.factorize(values, sort=True)[0]
