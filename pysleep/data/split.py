"""Splitting a cohort so that no person is on both sides."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pysleep.data.cohort.columns import as_text
from pysleep.data.cohort.metadata import find_column
from pysleep.data.cohort.person_ids import person_ids
from pysleep.data.scan import scan
from pysleep.errors import InputError


def split(
    nights: Any, test_size: float = 0.2, seed: int = 0, stratify: str | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Split a cohort into training and test nights, by subject.

    `test_size` is a fraction of the subjects, or their number. `stratify` names a column, such as a diagnosis or
    `site`, whose values both sides should share in proportion. The order of the rows plays no part.
    """
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed is {seed!r}; give a whole number from 0 up")
    is_plain_table = isinstance(nights, pd.DataFrame) and "subject" in nights and "path" not in nights
    nights = nights if is_plain_table else scan(nights)
    groups = subject_groups(nights)
    # Subjects with no usable night do not count, or they could make up a whole side.
    usable = nights["problem"].isna().to_numpy() if "problem" in nights else np.ones(len(nights), bool)
    people = np.random.default_rng(seed).permutation(np.unique(groups[usable] if usable.any() else groups))
    count = _test_count(test_size, len(people))
    if stratify is None:
        chosen = people[:count]
    else:
        values = nights[find_column(nights, stratify, "the cohort")]
        strata = pd.Series(pd.factorize(values, sort=True)[0]).groupby(groups).max()
        people = people[np.argsort(strata[people].to_numpy(), kind="stable")]
        chosen = people[((np.arange(count) + 0.5) * len(people) / count).astype(int)]
    is_test = np.isin(groups, chosen)
    return nights[~is_test], nights[is_test]


def subject_groups(nights: pd.DataFrame) -> np.ndarray:
    """A number for each night, the same for all that must stay on one side of any split.

    Those are a subject's nights, subjects who share an id such as `pid`, copies of one recording, and namesakes such
    as `a:001` and `b:001`, whom `scan` takes for two people but cannot prove to be.
    """
    subjects = [as_text(subject).casefold() for subject in nights["subject"]]
    if not all(subjects):
        raise InputError(f"row {nights.index[subjects.index('')]} has no subject, so it cannot be kept to one side")
    sites = [as_text(site).casefold() for site in nights.get("site", [None] * len(nights))]
    people = [subject.removeprefix(f"{site}:") for subject, site in zip(subjects, sites, strict=True)]
    names, numbers = np.unique(people + subjects, return_inverse=True)
    own, qualified = numbers[: len(nights)], numbers[len(nights) :]
    links = list(zip(own, qualified, strict=True))
    for ids in person_ids(nights).values():
        holders: dict[str, int] = {}
        links += [(number, holders.setdefault(text, number)) for number, text in zip(own, ids, strict=True) if text]
    if "duplicate_of" in nights:
        owners = {str(path): number for path, number in zip(nights["path"], own, strict=True)}
        copies = zip(own, nights["duplicate_of"], strict=True)
        links += [(number, owners.setdefault(original, number)) for number, original in copies if pd.notna(original)]
    graph = coo_array((np.ones(len(links)), tuple(np.array(links, int).reshape(-1, 2).T)), shape=(len(names),) * 2)
    return connected_components(graph, directed=False)[1][own]


def _test_count(test_size: float, people: int) -> int:
    if people < 2:
        raise InputError(f"a split needs at least two subjects with a usable night, and there are {people}")
    if isinstance(test_size, Integral) and 0 < test_size < people:
        return int(test_size)
    if isinstance(test_size, Real) and 0 < test_size < 1:
        return min(max(round(test_size * people), 1), people - 1)
    raise InputError(f"test_size is {test_size!r}; give a fraction between 0 and 1, or 1 to {people - 1} subjects")
