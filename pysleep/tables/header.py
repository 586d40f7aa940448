"""Which row of a table names its columns."""

import math
from collections.abc import Callable

from pysleep.tables.rows import HEADER_SEARCH_ROWS, MAX_COLUMNS, Rows


def find_header(rows: Rows, rank: Callable[[list[str]], float], enough: float = math.inf) -> int | None:
    """The first row that ranks `enough`, or else highest, if above 0. Titles and notes may lie above it."""
    best, top = 0.0, None
    for number, row in enumerate(rows[:HEADER_SEARCH_ROWS]):
        if (score := rank(row[:MAX_COLUMNS])) > best:
            best, top = score, number
            if best >= enough:
                break
    return top
