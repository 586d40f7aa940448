"""Columns beside `subject`, such as `pid`, which can show that several subjects are one person."""

import re
import warnings
from pathlib import Path

import pandas as pd

from pysleep.cohort.columns import texts
from pysleep.errors import InputWarning
from pysleep.tables.rows import column_key, is_missing, read_tables

# Not a bare `patient`, which may be yes or no, nor a bare `id`, which may number the rows.
_PERSON_COLUMN = re.compile(r"pid|person|individual|(person|individual|participant|pat(ient)?|subj(ect)?)[-_]?id")


def id_key(text: str) -> str:
    """The same for `S-007` and `s7`: a spreadsheet drops leading zeros, and typists differ in case and separators."""
    return "-".join(part.lstrip("0") or "0" for part in re.findall(r"\d+|[^\d\s._-]+", text.casefold())) or text


def person_ids(table: pd.DataFrame) -> dict[str, list[str | None]]:
    """Each such column's cells, whatever their letter case. An unknown one is None."""
    return {
        name: [text.casefold() if text and not is_missing(text) else None for text in texts(table, name)]
        for name in table.columns
        if _PERSON_COLUMN.fullmatch(column_key(name))
    }


def participants_ids(file: Path) -> pd.DataFrame:
    """Such columns of a BIDS participants.tsv, by participant. Whatever else it holds cannot spoil them."""
    header, *rows = [row for row in next(iter(read_tables(file).values())) if any(row)] or [[]]
    sheet = pd.DataFrame([dict(zip(map(column_key, header), row, strict=False)) for row in rows])
    ids = pd.DataFrame(person_ids(sheet), dtype=object)
    return ids.groupby("participant_id").first() if "participant_id" in ids else pd.DataFrame()


def add_id_suffix(table: pd.DataFrame, suffix: str) -> None:
    for name, ids in ({"subject": texts(table, "subject")} | person_ids(table)).items():
        table[name] = [known and f"{text}{suffix}" for text, known in zip(texts(table, name), ids, strict=True)]


def tell_of_shared_ids(table: pd.DataFrame) -> None:
    for name, ids in person_ids(table).items():
        if (table["subject"].groupby(pd.Series(ids, table.index, object)).nunique() > 1).any():
            message = (
                f"several subjects share a {name}, so splits and folds keep them together. If it names the person, "
                f"give subject={name!r}; if not, rename the column."
            )
            warnings.warn(message, InputWarning, stacklevel=3)
