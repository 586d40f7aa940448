"""A cohort's columns as per-night labels and as covariates. NaN stands for what is unknown."""

import difflib
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pysleep.cohort.columns import as_text
from pysleep.errors import InputError
from pysleep.models.heads import Output
from pysleep.tables.rows import column_key, is_missing, to_number

SURVIVAL = "survival:"
_UNKNOWN = {"unknown", "missing", "not known"}
# These sort first, so that the other class of two is the positive one.
_NEGATIVE = re.compile(r"controls?|healthy|normal|none|negative|false|0(\.0)?|no[nt]?([ _-].*)?")
_HAPPENED = dict.fromkeys(("1", "true", "yes", "dead", "died", "event"), 1.0)
_HAPPENED |= dict.fromkeys(("0", "false", "no", "alive", "survived", "censored"), -1.0)


def read_column(nights: pd.DataFrame, name: str, grades: bool = True) -> tuple[Output, np.ndarray]:
    """Text is classes, and so with `grades` are two values, or whole numbers up to 10.

    "NAME:classes" and "NAME:number" say otherwise, and "survival:TIME,EVENT" is a time to an event.
    """
    if name.startswith(SURVIVAL):
        return _read_survival(nights, name)
    column, _, kind = name.rpartition(":") if name.endswith((":classes", ":number")) else (name, "", "")
    column, texts = _cells(nights, column)
    folded, numbers = texts.str.casefold(), _numbers(texts)
    is_number, given = np.isfinite(numbers), texts.notna().to_numpy()
    stray = given & ~is_number
    if stray.any() and (kind == "number" or (is_number.any() and not kind)):
        raise InputError(
            f"The column {column!r} should hold numbers, and holds {texts[stray].iloc[0]!r}. "
            f"Leave unknown values empty, or ask for '{column}:classes'."
        )
    if stray.any() or not given.any():
        order = sorted(folded.dropna().unique(), key=lambda text: (not _NEGATIVE.fullmatch(text), text))
        spelling = dict(zip(folded[given][::-1], texts[given][::-1], strict=True))
        codes = np.array([order.index(text) if isinstance(text, str) else np.nan for text in folded], np.float32)
        return Output(column, tuple(spelling[text] for text in order)), codes

    values = np.unique(numbers[given])
    is_graded = grades and column != "age" and (len(values) <= 2 or np.isin(values, np.arange(-1, 11)).all())
    if kind == "classes" or (not kind and is_graded):
        codes = np.where(given, np.searchsorted(values, numbers), np.nan).astype(np.float32)
        return Output(column, tuple(f"{value:.10g}" for value in values)), codes
    return Output(column), numbers.astype(np.float32)


def covariate_values(nights: pd.DataFrame, covariates: Sequence[Output]) -> np.ndarray:
    """(nights, values), as a head reads them: a number as it is, and a 0 or 1 for each class."""
    columns = [np.empty((len(nights), 0))]
    for covariate in covariates:
        if not covariate.classes:
            columns.append(read_column(nights, f"{covariate.name}:number")[1][:, None])
            continue
        own, codes = read_column(nights, f"{covariate.name}:classes")
        known = [name.casefold() for name in covariate.classes]
        for name in (name for name in own.classes if name.casefold() not in known):
            raise InputError(
                f"The covariate {covariate.name!r} is {name!r}, not one of {', '.join(covariate.classes)}."
            )
        rows = [
            *(np.eye(len(known))[known.index(name.casefold())] for name in own.classes),
            np.full(len(known), np.nan),
        ]
        columns.append(np.array(rows)[np.nan_to_num(codes, nan=-1).astype(int)])
    return np.hstack(columns).astype(np.float32)


def _read_survival(nights: pd.DataFrame, name: str) -> tuple[Output, np.ndarray]:
    names = [part.strip() for part in name.removeprefix(SURVIVAL).split(",")]
    if len(names) != 2:
        raise InputError(f"target={name!r} needs a column of times and one of events, as in 'survival:years,died'.")
    (time, times), (event, texts) = read_column(nights, f"{names[0]}:number"), _cells(nights, names[1])
    happened = texts.str.casefold().map(_HAPPENED).to_numpy(float, na_value=np.nan)
    for text in texts[texts.notna() & np.isnan(happened)]:
        raise InputError(
            f"The column {event!r} holds {text!r}. Give 1 where the event happened, and 0 where it did not."
        )
    if (times < 0).any():
        raise InputError(f"The column {time.name!r} holds {times[times < 0][0]:g}, and a time cannot be negative.")
    return Output(event, time=time.name), (happened * np.maximum(times, 1e-20)).astype(np.float32)


def _numbers(texts: pd.Series) -> np.ndarray:
    return np.array([to_number(text) if isinstance(text, str) else None for text in texts], float)


def _cells(nights: pd.DataFrame, name: str) -> tuple[str, pd.Series]:
    """The column's own name, and its cells as text, missing where they are unknown."""
    known = [str(each) for each in nights.columns]
    if not (alike := [each for each in known if column_key(each) == column_key(name)]):
        close = difflib.get_close_matches(name.lower(), [*known, "stage", "stage4", "stage3"], n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"The columns are: {', '.join(known)}."
        raise InputError(f"There is no column {name!r}. {hint}")
    column = name if name in alike else alike[0]
    texts = pd.Series([as_text(cell) for cell in nights.iloc[:, known.index(column)]], dtype="string")
    return column, texts.where([not (text.casefold() in _UNKNOWN or is_missing(text.casefold())) for text in texts])
