"""From a target's name to labels. NaN stands for an unknown label everywhere."""

import difflib
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pysleep.cohort.manifest import night_hypnogram
from pysleep.cohort.repairs import repair_kinds, tell_repairs
from pysleep.errors import InputError, InputWarning, SkippedNightWarning
from pysleep.hypnogram import STAGES
from pysleep.inference.event_labels import EventReader
from pysleep.models.heads import Output, Task
from pysleep.progress import progress_bar
from pysleep.tables.rows import column_key, is_missing, to_number

STAGE_TARGETS = {"stage": STAGES, "stage4": ("W", "Light", "Deep", "REM"), "stage3": ("W", "NREM", "REM")}
_UNKNOWN = {"unknown", "missing", "not known"}
# These sort first, so that the other class of two is the positive one.
_NEGATIVE = re.compile(r"controls?|healthy|normal|none|negative|false|0(\.0)?|no[nt]?([ _-].*)?")


class Target(NamedTuple):
    task: Task
    labels: list[np.ndarray]  # per night, float32 (epochs, outputs); a per-night target has one row
    notes: list[str]


def read_target(nights: pd.DataFrame, target: str | Sequence[str]) -> Target:
    """`target` is a key of STAGE_TARGETS, "event:NAME", or one or several columns of `nights`."""
    names = list(target) if isinstance(target, Iterable) and not isinstance(target, str) else [target]
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(f"target={target!r} must be a name, such as 'stage', or a list of columns.")
    if not any(name in STAGE_TARGETS or name.startswith("event:") for name in names):
        outputs, columns = zip(*(_read_column(nights, name) for name in names), strict=True)
        if len({output.name for output in outputs}) < len(outputs):
            raise InputError(f"target={target!r} names one column twice.")
        return Target(Task("night", outputs), list(np.stack(columns, -1)[:, None]), [])
    if len(names) > 1:
        raise InputError(
            f"target={target!r}: only per-night columns can be combined. Ask for stages or an event alone."
        )
    if names[0] in STAGE_TARGETS:
        return _read_stages(nights, STAGE_TARGETS[names[0]])
    return _read_event(nights, names[0].removeprefix("event:").strip())


def _read_stages(nights: pd.DataFrame, classes: tuple[str, ...]) -> Target:
    def read(row: dict[str, Any]) -> np.ndarray | None:
        if "hypnogram" not in row:
            return None
        stages = night_hypnogram(row, classes).stages
        return np.where(stages >= 0, stages, np.nan)

    labels, notes = _each_night(nights, read)
    if not any(map(len, labels)):
        raise InputError(
            "No night has a hypnogram. Name the files in a `hypnogram` column; `scan` shows what was found."
        )
    everything = np.concatenate(labels)
    if absent := [name for code, name in enumerate(classes) if not (everything == code).any()]:
        notes.append(f"No epoch of the whole cohort is scored {' or '.join(absent)}. Are its stage_codes right?")
        warnings.warn(notes[-1], InputWarning, stacklevel=4)
    return Target(Task("stage", (Output("stage", classes),)), labels, notes)


def _read_event(nights: pd.DataFrame, name: str) -> Target:
    reader = EventReader(name)
    labels, notes = _each_night(nights, reader.read)
    if not reader.matched:
        # The commonest, since a note that one night alone has may be about the patient.
        found = ", ".join(repr(text) for text, _ in reader.nights_with.most_common(12)) or "none"
        raise InputError(
            f"No night has an annotation called {name!r}. The annotations found: {found}. "
            "If the events are in files of their own, name those in an `event_file` column."
        )
    if len(reader.matched) > 1:
        notes.append(f"{len(reader.matched)} different annotations count as {name}.")
    if reader.unscored:
        notes.append(
            f"Nights with no {name} and no sign that it was scored: {reader.unscored}. Leaving out those that were "
            "scored favours the ill: name their files in an `event_file` column, and they count as all no."
        )
        warnings.warn(notes[-1], InputWarning, stacklevel=4)
    return Target(Task("event", (Output(name, ("no", "yes")),)), labels, notes)


def _each_night(
    nights: pd.DataFrame, read: Callable[[dict[str, Any]], np.ndarray | None]
) -> tuple[list[np.ndarray], list[str]]:
    """The labels, and notes for the report. A night that cannot be read has none; if all are so, that is an error."""
    labels, errors = [], []
    with (
        warnings.catch_warnings(record=True, action="always") as repairs,
        progress_bar("Reading labels", len(nights), show=len(nights) > 100) as advance,
    ):
        for _, row in nights.iterrows():
            try:
                if pd.notna(row.get("problem")):
                    raise InputError(f"{row['path']}: " + row["problem"].removeprefix(f"{row['path']}: "))
                values = read({str(name): cell for name, cell in row.dropna().items()})
            except InputError as error:
                values = None
                errors.append(error)
            labels.append(np.asarray([] if values is None else values, np.float32).reshape(-1, 1))
            advance()
    tell_repairs((str(each.message), each.category) for each in repairs)
    if errors and not any(map(len, labels)):
        raise errors[0]
    for problem in errors:
        warnings.warn(f"Left out: {problem}", SkippedNightWarning, stacklevel=2)
    kinds = repair_kinds(str(each.message) for each in repairs if issubclass(each.category, InputWarning))
    notes = [f"In the scoring of {count} of {len(nights)} nights: {kind}." for kind, count in kinds.items()]
    if errors:
        notes.append(f"{len(errors)} of {len(nights)} nights or their scoring could not be read.")
    return labels, notes


def _read_column(nights: pd.DataFrame, name: str) -> tuple[Output, np.ndarray]:
    """Text, two values, or whole numbers up to 10 are classes. "NAME:classes" and "NAME:number" say otherwise."""
    column, _, kind = name.rpartition(":") if name.endswith((":classes", ":number")) else (name, "", "")
    column, cells = _find_column(nights, column)
    texts = cells.astype("string").fillna("").str.strip()
    folded = texts.str.casefold().where(lambda values: ~(values.isin(_UNKNOWN) | values.map(is_missing).astype(bool)))
    numbers = np.array([to_number(text) if isinstance(text, str) else None for text in folded], float)
    is_number, given = np.isfinite(numbers), folded.notna().to_numpy()
    stray = given & ~is_number
    if stray.any() and (kind == "number" or (is_number.any() and not kind)):
        raise InputError(
            f"The column {column!r} should hold numbers, and holds {texts[stray].iloc[0]!r}. "
            f"Leave unknown values empty, or ask for target='{column}:classes'."
        )
    if stray.any() or not given.any():
        order = sorted(folded.dropna().unique(), key=lambda text: (not _NEGATIVE.fullmatch(text), text))
        spelling = dict(zip(folded[given][::-1], texts[given][::-1], strict=True))
        codes = np.array([order.index(text) if isinstance(text, str) else np.nan for text in folded], np.float32)
        return Output(column, tuple(spelling[text] for text in order)), codes

    values = np.unique(numbers[given])
    graded = np.isin(values, np.arange(-1, 11)).all()
    if kind == "classes" or (not kind and column != "age" and (len(values) <= 2 or graded)):
        codes = np.where(given, np.searchsorted(values, numbers), np.nan).astype(np.float32)
        return Output(column, tuple(f"{value:.10g}" for value in values)), codes
    return Output(column), numbers.astype(np.float32)


def _find_column(nights: pd.DataFrame, name: str) -> tuple[str, pd.Series]:
    known = [str(each) for each in nights.columns]
    if alike := [each for each in known if column_key(each) == column_key(name)]:
        column = name if name in alike else alike[0]
        return column, nights.iloc[:, known.index(column)]
    close = difflib.get_close_matches(name.lower(), [*known, *STAGE_TARGETS], n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"The columns are: {', '.join(known)}."
    raise InputError(f"target={name!r} is not 'stage', 'stage4', 'stage3', 'event:NAME' or a column. {hint}")
