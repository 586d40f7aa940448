"""The columns of a scanned table, and ways to read and fill them."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from pysleep.cohort.manifest_cells import infer
from pysleep.errors import InputWarning
from pysleep.io.modality import SOURCES

FINDINGS = ("hours", "problem", "scoring_problem", "duplicate_of")
"""What each scan works out afresh. Every other cell is kept as given."""
COLUMNS = (
    *("path", "subject", "site", "age", "sex", "hypnogram", "stage_codes", "stage_column", "hours"),
    *SOURCES,
    *("problem", "scoring_problem", "duplicate_of"),
)


def is_scanned(table: pd.DataFrame) -> bool:
    """`hours` and `problem` alone are no sign: a sleep clinic's own sheet may well have both."""
    found = set(FINDINGS) & set(table)
    return len(found) > 1 and found != {"hours", "problem"}


def set_aside(table: pd.DataFrame, ours: Iterable[str]) -> pd.DataFrame:
    """Rename a user's own columns that have the name of one of ours, so that neither is lost."""
    names = {name: f"{name}_given" for name in ours if name in table}
    for name, new_name in names.items():
        warnings.warn(f"scan has its own column {name}, so yours is now {new_name}", InputWarning, stacklevel=2)
    # Under the name of a source they were read as text.
    values = {name: infer(table[name].map(as_text), False, name) for name in names if name in SOURCES}
    return table.assign(**values).rename(columns=names)


def as_text(cell: Any) -> str:
    """A cell that holds an id, a label or a list of labels. Spreadsheets and pandas turn 24 into 24.0."""
    if isinstance(cell, list | tuple):
        return ", ".join(map(as_text, cell))
    text = cell.strip() if isinstance(cell, str) else "" if pd.isna(cell) else str(cell)
    return text[:-2] if text.endswith(".0") and text[:-2].lstrip("-").isdigit() else text


def texts(table: pd.DataFrame, column: str) -> list[str | None]:
    return [as_text(cell) or None for cell in table[column].tolist()] if column in table else [None] * len(table)


def fill(table: pd.DataFrame, column: Any, values: pd.Series) -> None:
    """Put the values that are not missing in a column, which keeps its cells elsewhere."""
    if column in table and table[column].notna().any():
        values = values.astype(object).where(values.notna(), table[column].astype(object)).infer_objects()
    table[column] = values


def object_column(cells: list[Any]) -> pd.Series:
    """A column of these very objects. Given a list, pandas would take an mne Raw for a sequence and unpack it."""
    return pd.Series(np.fromiter(cells, dtype=object, count=len(cells)), dtype=object)
