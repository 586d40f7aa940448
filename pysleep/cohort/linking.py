"""Groups of nights that are tied to one another, directly or through others."""

from collections.abc import Hashable, Iterable


def first_linked(keys_of_rows: Iterable[Iterable[Hashable]]) -> list[int]:
    """For each row, the first row of its group. Rows that share a key are in one group."""
    earlier: list[int] = []
    holders: dict[Hashable, int] = {}

    def first(row: int) -> int:
        while earlier[row] != row:
            earlier[row] = earlier[earlier[row]]
            row = earlier[row]
        return row

    for row, keys in enumerate(keys_of_rows):
        earlier.append(row)
        for key in keys:
            one, other = sorted((first(row), first(holders.setdefault(key, row))))
            earlier[other] = one
    return [first(row) for row in range(len(earlier))]
