"""Which row of a table names its columns."""

from collections.abc import Callable

from pysleep.tables.rows import HEADER_SEARCH_ROWS, MAX_COLUMNS, Rows


def find_header(rows: Rows, rank: Callable[[list[str]], float]) -> int | None:
    """The first of the rows that rank highest, if any ranks above 0. Titles and notes may lie above it."""
    ranks = [rank(row[:MAX_COLUMNS]) for row in rows[:HEADER_SEARCH_ROWS]]
    return ranks.index(max(ranks)) if any(ranks) else None
