"""Splitting a cohort so that no person is on both sides."""

from collections.abc import Hashable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from pysleep.cohort.columns import as_text
from pysleep.cohort.copies import find_originals
from pysleep.cohort.folds import dealing_order, evenly_spaced
from pysleep.cohort.linking import first_linked
from pysleep.cohort.metadata import find_column
from pysleep.cohort.person_ids import person_ids
from pysleep.cohort.scan import scan
from pysleep.cohort.survey import survey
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
    counted = usable | ~usable.any()
    columns = [] if stratify is None else [nights[find_column(nights, stratify, "the cohort")][counted]]
    people = dealing_order(groups[counted], columns, int(seed))
    count = _test_count(test_size, len(people))
    is_test = np.isin(groups, evenly_spaced(people, count) if columns else people[:count])
    return nights[~is_test], nights[is_test]


def subject_groups(nights: pd.DataFrame) -> np.ndarray:
    """A number for each night, the same for all that must stay on one side of any split."""
    firsts = first_linked(_ties(nights))
    # Numbered in order of their names, so that the order of the rows plays no part.
    names = pd.Series([min(pair) for pair in _subject_names(nights)], dtype=object)
    return pd.factorize(names.groupby(np.array(firsts)).transform("min"), sort=True)[0]


def require_separate(nights: pd.DataFrame, is_test: np.ndarray) -> None:
    """Refuse a test set that may share a person with the other nights, and say what shows it."""
    ties = _ties(nights)
    trained = {tie for row in np.flatnonzero(~is_test) for tie in ties[row]}
    shared = [(row, tie) for row in np.flatnonzero(is_test) for tie in ties[row] if tie in trained]
    if not shared:
        return
    row, (column, value) = min(shared, key=lambda each: each[1][0] != "path")  # samples cannot agree by chance
    subjects, paths = nights["subject"].to_numpy(), nights["path"].to_numpy()
    if column == "path":
        other = next(at for at in np.flatnonzero(~is_test) if (column, value) in ties[at])
        tie = "on both sides" if str(paths[row]) == str(paths[other]) else f"the same night as {paths[other]}"
        cause = f"{paths[row]} is {tie}. Use pysleep.split."
    else:
        cause = (
            f"both sides have the {column} {value!r}. Use pysleep.split or, if they are different people, "
            "scan the test set with id_suffix='_b'."
        )
    count = len({subjects[row] for row, _ in shared})
    raise InputError(f"{count} of the test subjects, such as {subjects[row]!r}, are in the training data too: {cause}")


def _ties(nights: pd.DataFrame) -> list[list[tuple[str, Hashable]]]:
    """For each night, the columns and values that make it one person's with any other night that has one of them."""
    ties: list[list[tuple[str, Hashable]]] = [[("subject", name) for name in pair] for pair in _subject_names(nights)]
    columns: dict[str, Sequence[Hashable]] = dict(person_ids(nights))
    if "path" in nights:
        recordings = nights["path"].tolist()
        columns["path"] = find_originals(recordings, [survey(recording) for recording in recordings])
    for column, values in columns.items():
        for own, value in zip(ties, values, strict=True):
            if value is not None:
                own.append((column, value))
    return ties


def _subject_names(nights: pd.DataFrame) -> list[tuple[str, str]]:
    """Each subject with and without its site: `scan` takes `a:001` and `b:001` for two people, but has no proof."""
    subjects = [as_text(subject).casefold() for subject in nights["subject"]]
    if not all(subjects):
        raise InputError(f"row {nights.index[subjects.index('')]} has no subject, so it cannot be kept to one side")
    sites = [as_text(site).casefold() for site in nights.get("site", [None] * len(nights))]
    return [(subject, subject.removeprefix(f"{site}:")) for subject, site in zip(subjects, sites, strict=True)]


def _test_count(test_size: float, people: int) -> int:
    if people < 2:
        raise InputError(f"a split needs at least two subjects with a usable night, and there are {people}")
    if isinstance(test_size, Integral) and 0 < test_size < people:
        return int(test_size)
    if isinstance(test_size, Real) and 0 < test_size < 1:
        return min(max(round(test_size * people), 1), people - 1)
    raise InputError(f"test_size is {test_size!r}; give a fraction between 0 and 1, or 1 to {people - 1} subjects")
