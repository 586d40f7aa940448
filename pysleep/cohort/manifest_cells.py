"""The values in a manifest's columns. `where` names the file and the column; the index numbers the rows."""

import os
import re
import unicodedata
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from pysleep.errors import InputError, InputWarning
from pysleep.hypnogram.stage_names import CODE_TABLES
from pysleep.tables.rows import is_missing, may_mark_thousands, plain_text, to_number

MAX_AGE = 125

_SEXES = dict.fromkeys(("f", "female", "woman", "w", "girl", "femme", "weiblich"), "F") | dict.fromkeys(
    ("m", "male", "man", "boy", "homme", "männlich"), "M"
)
_NEITHER_SEX = ("o", "other", "u", "unknown", "x", "d", "diverse", "intersex", "non-binary", "not reported")
# 89+ and >89 hide the oldest.
_AGE = re.compile(r"[>≥]?=?\s*+\+?([^\s+y]++(?:\+\d++)?)\s*+\+?\s*+(y|yo|yrs?|years?)?", re.IGNORECASE)
_INITIALS = re.compile(r"[A-Z]{2,3}")
_NUMERIC_ID = re.compile(r"0\d+|\d{16,}")  # digits that a number would change
# The first that a heading matches counts. The singular must stand alone, or `Age (on study day)` would be in days.
_AGE_UNITS_PER_YEAR = {
    r"year": 1,
    r"months|\b(mos?|mths?)\b|[(\[](in )?month[)\]]": 12,
    r"weeks|\bwks?\b|[(\[](in )?week[)\]]": 365.25 / 7,
    r"days|[(\[](in )?d(ay)?[)\]]": 365.25,
}


def texts(column: pd.Series) -> pd.Series:
    """Stripped text. Objects such as an MNE recording stay as they are."""
    return _convert(column, lambda text: text)


def ids(column: pd.Series, where: str) -> pd.Series:
    """`NA` is an id here. A DataFrame has its own mark for the unknown, and a file has been through `settle_na`."""
    is_na = np.array([isinstance(cell, str) and cell == "NA" for cell in column.tolist()], dtype=bool)
    return _one_spelling(_convert(column, plain_text).astype(object).mask(is_na, "NA").infer_objects(), where)


def settle_na(column: pd.Series, where: str, warn: bool) -> pd.Series:
    """In a file's column of ids, `NA` is one among other initials, and elsewhere R's mark for the unknown."""
    is_na = column == "NA"
    if not is_na.any() or any(map(_INITIALS.fullmatch, column[~is_na])):
        return column
    if warn:
        _warn(f"{where}, row {is_na.idxmax()}: 'NA' is read as unknown; if it is an id, give it another")
    return column.mask(is_na, "")


def stage_codes(column: pd.Series) -> pd.Series:
    def table_name(text: str) -> str:
        return name if (name := _keyword(text)) in CODE_TABLES else plain_text(text)

    return _convert(column, table_name)


def ages(column: pd.Series, heading: str, where: str) -> pd.Series:
    per_year = next((count for unit, count in _AGE_UNITS_PER_YEAR.items() if re.search(unit, heading.lower())), 1)

    def years(text: str) -> float | None:
        if text.lower() == "unknown":
            return None
        match = _AGE.fullmatch(text)
        number = to_number(match[1]) if match else None
        if number is None or not 0 <= number / per_year <= MAX_AGE:
            raise ValueError(f"is not an age from 0 to {MAX_AGE} years; leave the cell empty if it is unknown")
        return number / per_year

    return _convert(column, years, where).astype(float)


def sexes(column: pd.Series, heading: str, where: str) -> pd.Series:
    codes = _stated_sex_codes(heading, set(texts(column).dropna().map(to_number)) - {None})

    def sex(text: str) -> str | None:
        word, number = _keyword(text), to_number(text)
        if word in _SEXES or word in _NEITHER_SEX:
            return _SEXES.get(word)
        if number is None:
            raise ValueError("is not a sex; write F or M, or leave the cell empty")
        if number not in codes:
            raise ValueError(
                "is a code, and cohorts differ on which is which; write F and M, or state the codes in the heading, "
                "as in 'sex (M=1 F=2)'"
            )
        return codes[number]

    return _convert(column, sex, where)


def infer(column: pd.Series, has_decimal_commas: bool, where: str) -> pd.Series:
    """One of the user's own columns, from its text to numbers, booleans or tidy text."""
    present = [cell for cell in column.unique() if not is_missing(cell)]
    if present and all(cell.lower() in ("true", "false") for cell in present):
        return column.map({cell: cell.lower() == "true" for cell in present}).astype("boolean")
    if any(map(_NUMERIC_ID.fullmatch, present)):
        return _convert(column, plain_text)
    # A point is doubted only where the sheet's decimals are commas, or beside whole hundreds: 950, 1.200.
    doubt_points = has_decimal_commas or any(len(cell) == 3 and cell.isdigit() for cell in present)
    if doubtful := may_mark_thousands(present, ",") or (doubt_points and may_mark_thousands(present, ".")):
        _warn(f"{where}: kept as text, since {doubtful!r} may have decimals or thousands")
        return _convert(column, plain_text)

    values = {cell: to_number(cell) for cell in present}
    numbers = column.map(values).astype(float)
    words = column[column.isin([cell for cell, value in values.items() if value is None])]
    if words.empty:
        return numbers.astype(int) if ((numbers % 1 == 0) & (numbers.abs() < 2**53)).all() else numbers
    if numbers.count() > len(words):
        _warn(f"{where}: kept as text, since {words.iloc[0]!r} in row {words.index[0]} is not a number")
    # Case is all that tells short codes such as AA and Aa apart.
    is_yes_or_no = all(cell.lower() in ("y", "n", "yes", "no") for cell in present)
    return _one_spelling(_convert(column, plain_text), where, shortest=1 if is_yes_or_no else 3)


def _convert(column: pd.Series, convert: Callable[[str], Any], where: str = "") -> pd.Series:
    """Apply `convert` to the text of each cell that has any. A ValueError from it says what is wrong with the cell."""
    values = np.empty(len(column), dtype=object)  # given a list, pandas would unpack a recording like an array
    converted: dict[str, Any] = {}
    for position, cell in enumerate(column.tolist()):
        text = cell if isinstance(cell, str) else _as_text(cell)
        if text is not None and text not in converted:
            stripped = text.strip().strip("\N{ZERO WIDTH SPACE}")
            try:
                converted[text] = None if is_missing(stripped) else convert(stripped)
            except ValueError as error:
                raise InputError(f"{where}, row {column.index[position]}: {stripped[:40]!r} {error}") from None
        values[position] = cell if text is None else converted[text]
    return pd.Series(values, index=column.index, dtype=object).infer_objects()


def _as_text(cell: Any) -> str | None:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))  # pandas makes floats of whole numbers in a column with gaps
    if isinstance(cell, os.PathLike) or pd.api.types.is_scalar(cell):
        return "" if pd.isna(cell) else str(cell)
    return None


def _keyword(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower().rstrip(".")


def _stated_sex_codes(heading: str, used: set[Any]) -> dict[float, str]:
    """The codes in a heading such as `sex (F=1)`, `M1/F2` or `gender (0=male, 1=female)`."""
    tokens = re.findall(r"(?<![a-z])(?:female|male|f|m)(?![a-z])|\d+", heading.lower())
    pairs = [sorted(pair) for pair in zip(tokens[::2], tokens[1::2], strict=False)]
    codes = {float(code): _SEXES[word] for code, word in pairs if code.isdigit() and word in _SEXES}
    others = used - set(codes)
    if len(codes) == len(others) == 1 and others <= {0, 1, 2}:
        codes[others.pop()] = "M" if "F" in codes.values() else "F"
    return codes


def _one_spelling(column: pd.Series, where: str, shortest: int = 1) -> pd.Series:
    """Give values that differ only in letter case their commonest spelling, so that they stay one group."""
    commonest: dict[str, str] = {}
    changes = {}
    for value in column.value_counts().index:
        spelling = commonest.setdefault(value.casefold(), value)
        if spelling != value and len(value) >= shortest:
            changes[value] = spelling
    if not changes:
        return column
    _warn(f"{where}: read " + ", ".join(f"{old!r} as {new!r}" for old, new in list(changes.items())[:3]))
    return column.map(lambda value: changes.get(value, value))


def _warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=2)
