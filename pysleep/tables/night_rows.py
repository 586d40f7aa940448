"""One row of a table of nights, in any of the forms in which pandas gives it."""

import sys
from collections.abc import Mapping
from typing import Any

from pysleep.errors import InputError


def as_row(source: Any) -> dict[Any, Any] | None:
    """None for anything else, such as a path."""
    pandas = sys.modules.get("pandas")  # slow to import, and already there if this is one of its objects
    if pandas and isinstance(source, pandas.DataFrame):
        if len(source) != 1:
            raise InputError(f"This takes one night, and the table has {len(source)}. Give one row: nights.iloc[0].")
        source = source.iloc[0]
    elif isinstance(source, tuple) and hasattr(source, "_asdict"):  # from itertuples
        source = source._asdict()
    if not isinstance(source, (Mapping, pandas.Series) if pandas else Mapping):
        return None
    if "path" not in source:
        raise InputError("The row has no `path`. Give a file, or a row of pysleep.scan.")
    return dict(source)
