"""Recordings that a cohort holds more than once."""

from collections import Counter
from collections.abc import Hashable

import pandas as pd

from pysleep.data.cohort.columns import texts
from pysleep.data.cohort.survey import Survey, content
from pysleep.progress import progress_bar


def find_lookalikes(surveys: list[Survey]) -> list[int]:
    """For each night, the first with the same samples in the epochs that were surveyed."""
    first: dict[Hashable, int] = {}
    return [row if night.problem else first.setdefault(night.identity, row) for row, night in enumerate(surveys)]


def mark_duplicates(table: pd.DataFrame, lookalikes: list[int], progress: bool) -> None:
    """Keep one of each set of copies in use, a scored one if there is any. Only a whole read proves a copy."""
    paths, problems = table["path"].tolist(), texts(table, "problem")
    is_scored = (table["hypnogram"].notna() & table["scoring_problem"].isna()).tolist()
    sizes = Counter(lookalikes)
    suspects = [row for row, first in enumerate(lookalikes) if sizes[first] > 1]
    kept: dict[Hashable, int] = {}
    copied: list[str | None] = [None] * len(table)
    with progress_bar("Comparing copies", len(suspects), show=progress and len(suspects) > 10) as advance:
        for row in sorted(suspects, key=lambda row: (bool(problems[row]), not is_scored[row])):
            if (original := kept.setdefault((lookalikes[row], content(paths[row])), row)) != row:
                copied[row] = str(paths[original])
            advance()
    table["duplicate_of"] = copied
    table["problem"] = [
        problem or (path and f"duplicate of {path}") for problem, path in zip(problems, copied, strict=True)
    ]
