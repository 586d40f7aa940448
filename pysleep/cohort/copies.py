"""Nights that a cohort holds more than once, whole or cropped."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from itertools import permutations
from typing import Any

import pandas as pd

from pysleep.cohort.columns import texts
from pysleep.cohort.linking import first_linked
from pysleep.cohort.survey import Survey, content, has_landmark
from pysleep.cohort.wording import some
from pysleep.errors import InputWarning
from pysleep.progress import progress_bar

# A start that more recordings share was put there to anonymise them.
_MOST_WITH_ONE_START = 3


def find_originals(recordings: list[Any], surveys: list[Survey]) -> list[int]:
    """For each recording, the first that is of the same night, going by the samples that were surveyed."""
    keys: list[list[Hashable]] = [
        [] if night.problem else [night.identity, *(landmark.slopes for landmark in night.landmarks)]
        for night in surveys
    ]
    for whole, part in _crops_with_the_old_start(recordings, surveys):
        keys[part].append(surveys[whole].identity)
    return first_linked(keys)


def _crops_with_the_old_start(recordings: list[Any], surveys: list[Survey]) -> Iterator[tuple[int, int]]:
    """MNE exports a crop under the whole recording's start time, so its landmarks have to be searched for."""
    rows_of: dict[Hashable, list[int]] = defaultdict(list)
    for row, night in enumerate(surveys):
        if night.landmarks and not night.problem:
            rows_of[night.start].append(row)
    for rows in rows_of.values():
        for whole, part in permutations(rows, 2) if len(rows) <= _MOST_WITH_ONE_START else ():
            cut = surveys[whole].seconds - surveys[part].seconds
            if cut > 0 and has_landmark(recordings[whole], surveys[whole].live, surveys[part].landmarks[0], cut):
                yield whole, part


def tell_of_crops(recordings: list[Any], surveys: list[Survey], originals: list[int]) -> None:
    if crops := [row for row, first in enumerate(originals) if surveys[row].identity != surveys[first].identity]:
        pairs = some((f"{recordings[originals[row]]} and {recordings[row]}" for row in crops), 1)
        message = f"{pairs}: the same night, in part. Both stay in use, and splits and folds keep them together."
        warnings.warn(message, InputWarning, stacklevel=3)


def mark_duplicates(table: pd.DataFrame, surveys: list[Survey], progress: bool) -> None:
    """Keep one of each set of whole copies in use, a scored one if there is any. Only a whole read proves a copy."""
    paths, problems = table["path"].tolist(), texts(table, "problem")
    is_scored = (table["hypnogram"].notna() & table["scoring_problem"].isna()).tolist()
    sizes = Counter(night.identity for night in surveys if not night.problem)
    suspects = [row for row, night in enumerate(surveys) if sizes[night.identity] > 1]
    kept: dict[Hashable, int] = {}
    copied: list[str | None] = [None] * len(table)
    with progress_bar("Comparing copies", len(suspects), show=progress and len(suspects) > 10) as advance:
        for row in sorted(suspects, key=lambda row: (bool(problems[row]), not is_scored[row])):
            if (original := kept.setdefault((surveys[row].identity, content(paths[row])), row)) != row:
                copied[row] = str(paths[original])
            advance()
    table["duplicate_of"] = copied
    table["problem"] = [
        problem or (path and f"duplicate of {path}") for problem, path in zip(problems, copied, strict=True)
    ]
