"""Splitting a cohort so that no person is on both sides."""

from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pysleep.cache_folder import cached_in
from pysleep.cohort.folds import dealing_order, evenly_spaced
from pysleep.cohort.metadata import find_column
from pysleep.cohort.naming import MORE_PEOPLE
from pysleep.cohort.scan import scan
from pysleep.cohort.ties import subject_groups
from pysleep.errors import InputError


def split(
    nights: Any, test_size: float = 0.2, seed: int = 0, stratify: str | None = None, cache: str | Path | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Split a cohort into training and test nights, by subject.

    `test_size` is a fraction of the subjects, or their number. `stratify` names a column, such as a diagnosis or
    `site`, whose values both sides should share in proportion. The order of the rows plays no part. `cache` is where
    a large cohort's landmarks are kept, which show copies of a night.
    """
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed is {seed!r}; give a whole number from 0 up")
    is_plain_table = isinstance(nights, pd.DataFrame) and "subject" in nights and "path" not in nights
    nights = nights if is_plain_table else scan(nights)
    with cached_in(cache):
        groups = subject_groups(nights)
    # Subjects with no usable night do not count, or they could make up a whole side.
    usable = nights["problem"].isna().to_numpy() if "problem" in nights else np.ones(len(nights), bool)
    counted = usable | ~usable.any()
    columns = [] if stratify is None else [nights[find_column(nights, stratify, "the cohort")][counted]]
    people = dealing_order(groups[counted], columns, int(seed))
    count = _test_count(test_size, len(people))
    is_test = np.isin(groups, evenly_spaced(people, count) if columns else people[:count])
    return nights[~is_test], nights[is_test]


def _test_count(test_size: float, people: int) -> int:
    if people < 2:
        raise InputError(f"a split needs at least two subjects with a usable night, not {people}. {MORE_PEOPLE}")
    if isinstance(test_size, Integral) and 0 < test_size < people:
        return int(test_size)
    if isinstance(test_size, Real) and 0 < test_size < 1:
        return min(max(round(test_size * people), 1), people - 1)
    raise InputError(f"test_size is {test_size!r}; give a fraction between 0 and 1, or 1 to {people - 1} subjects")
