"""Nights that a cohort holds more than once, as they are, cropped or processed."""

import warnings
from collections import Counter
from collections.abc import Hashable
from typing import Any

import pandas as pd

from pysleep.cohort.columns import texts
from pysleep.cohort.landmark_store import landmarks_of
from pysleep.cohort.linking import first_linked
from pysleep.cohort.matching import same_nights
from pysleep.cohort.survey import Survey, content
from pysleep.cohort.wording import some
from pysleep.errors import InputWarning
from pysleep.progress import progress_bar


def find_originals(recordings: list[Any], surveys: list[Survey], whole_read: bool = True) -> list[int]:
    """For each recording, the first that is of the same night. Only a whole read finds those that were changed."""
    keys: list[list[Hashable]] = [[] if night.problem else [night.identity] for night in surveys]
    if whole_read and len(recordings) > 1:
        # Exact copies are linked already, and matching each with all the others would take quadratic time.
        rows = [row for row, first in enumerate(first_linked(keys)) if row == first]
        found = landmarks_of([recordings[row] for row in rows], [surveys[row] for row in rows])
        for one, other in same_nights(found):
            keys[rows[other]].append(surveys[rows[one]].identity)
    return first_linked(keys)


def tell_of_changed_copies(recordings: list[Any], surveys: list[Survey], originals: list[int]) -> None:
    if changed := [row for row, first in enumerate(originals) if surveys[row].identity != surveys[first].identity]:
        pairs = some(f"{recordings[originals[row]]} and {recordings[row]}" for row in changed)
        message = f"{pairs}: the same night, cut or processed. Both stay in use, on one side of any split."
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
