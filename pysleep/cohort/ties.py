"""What shows that two nights may be one person's, and so must stay on one side of any split."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from pysleep.cohort.columns import as_text
from pysleep.cohort.copies import find_originals
from pysleep.cohort.linking import first_linked
from pysleep.cohort.person_ids import id_key, person_ids
from pysleep.cohort.survey import survey
from pysleep.errors import InputError

Ties = list[list[tuple[str, Hashable]]]


def subject_groups(nights: pd.DataFrame, is_test: np.ndarray | None = None) -> np.ndarray:
    """A number for each night, the same for all that must stay on one side. With `is_test`, they must already do so."""
    ties = _ties(nights)
    if is_test is not None:
        _require_separate(nights, ties, is_test)
    firsts = first_linked(ties)
    # Numbered in order of their names, so that the order of the rows plays no part.
    names = pd.Series([min(pair) for pair in _subject_names(nights)], dtype=object)
    return pd.factorize(names.groupby(np.array(firsts)).transform("min"), sort=True)[0]


def _require_separate(nights: pd.DataFrame, ties: Ties, is_test: np.ndarray) -> None:
    """Refuse a test set that may share a person with the other nights, and say what shows it."""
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


def _ties(nights: pd.DataFrame) -> Ties:
    """For each night, the columns and values that make it one person's with any other night that has one of them."""
    ties: Ties = [[("subject", id_key(name)) for name in pair] for pair in _subject_names(nights)]
    columns: dict[str, Sequence[Hashable]] = {
        name: [text and id_key(text) for text in ids] for name, ids in person_ids(nights).items()
    }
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
