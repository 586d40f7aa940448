"""From a target's name to labels. NaN stands for an unknown label everywhere."""

import difflib
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pysleep.data.manifest import night_hypnogram
from pysleep.errors import InputError, InputWarning, SkippedNightWarning
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.io.hypnogram import STAGES
from pysleep.io.recordings import open_recording
from pysleep.io.scoring import read_events
from pysleep.io.tables import column_key, is_missing, to_number
from pysleep.models.heads import Output, Task
from pysleep.progress import progress_bar

# The class of each of W, N1, N2, N3 and REM.
STAGE_TARGETS = {
    "stage": STAGES,
    "stage4": ("W", "Light", "Light", "Deep", "REM"),
    "stage3": ("W", "NREM", "NREM", "NREM", "REM"),
}
_UNKNOWN = {"unknown", "missing", "not known"}
# These sort first, so that the other class of two is the positive one.
_NEGATIVE = {"control", "healthy", "normal", "none", "no", "negative"}
_BREATHING_EVENT = r"apno?ea|hypopno?ea"
_EVENT_OVERLAP_SECONDS = 5


class Target(NamedTuple):
    task: Task
    labels: list[np.ndarray]  # per night, float32 (epochs, outputs); a per-night target has one row
    notes: list[str]


def read_target(nights: pd.DataFrame, target: str | Sequence[str]) -> Target:
    """`target` is a key of STAGE_TARGETS, "event:NAME", or one or several columns of `nights`."""
    names = [target] if isinstance(target, str) else list(target)
    if not names or len(set(names)) < len(names):
        raise InputError(f"target={target!r} must name at least one thing, and each once.")
    if not any(name in STAGE_TARGETS or name.startswith("event:") for name in names):
        outputs, columns = zip(*(_read_column(nights, name) for name in names), strict=True)
        return Target(Task("night", outputs), list(np.stack(columns, -1)[:, None]), [])
    if len(names) > 1:
        raise InputError(
            f"target={target!r}: only per-night columns can be combined. Ask for stages or an event alone."
        )
    if names[0] in STAGE_TARGETS:
        return _read_stages(nights, STAGE_TARGETS[names[0]])
    return _read_event(nights, names[0].removeprefix("event:").strip())


def _read_stages(nights: pd.DataFrame, merged: tuple[str, ...]) -> Target:
    classes = tuple(dict.fromkeys(merged))
    codes = np.array([classes.index(name) for name in merged], np.float32)

    def read(row: dict[str, Any]) -> np.ndarray | None:
        if "hypnogram" not in row:
            return None
        stages = night_hypnogram(row).stages
        return np.where(stages >= 0, codes[stages.clip(0)], np.nan)

    labels = _each_night(nights, read)
    if not any(map(len, labels)):
        raise InputError(
            "No night has a hypnogram. Name the files in a `hypnogram` column; `scan` shows what was found."
        )
    everything = np.concatenate(labels)
    if absent := [name for code, name in enumerate(classes) if not (everything == code).any()]:
        message = f"No epoch of the whole cohort is scored {' or '.join(absent)}. Are its stage_codes right?"
        warnings.warn(message, InputWarning, stacklevel=4)
    return Target(Task("stage", (Output("stage", classes),)), labels, [])


def _read_event(nights: pd.DataFrame, name: str) -> Target:
    """An epoch is "yes" if it holds five seconds of a matching annotation, or half of a shorter one."""
    if not all(part.strip() for part in name.split("|")):
        raise InputError(f"target='event:{name}' needs an annotation's name, as in 'event:Apnea'.")
    words = "|".join(re.escape(part.strip().casefold()).replace("pnoea", "pnea") for part in name.split("|"))
    pattern = rf"(?<![a-z])(?:{words})(?![a-z])"
    # A night scored for one kind of breathing event was scored for the others.
    related = f"{pattern}|{_BREATHING_EVENT}" if re.search(_BREATHING_EVENT, words) else pattern
    matched: set[str] = set()
    others: set[str] = set()

    def read(row: dict[str, Any]) -> np.ndarray | None:
        files = [row["event_file"]] if "event_file" in row else [row["path"], row.get("hypnogram", row["path"])]
        header, scoring = open_recording(row["path"]).header, row.get("hypnogram")
        placing = [row.get(key) for key in ("stage_codes", "stage_column", "stage_start")]
        distinct = {str(file): file for file in files}.values()
        events = pd.concat([read_events(file, header, *(placing if file == scoring else [])) for file in distinct])
        texts = events["name"].astype(str).str.replace(r"(?<=[a-z])(?=[A-Z])", " ", regex=True)
        texts = texts.str.casefold().str.replace("pnoea", "pnea")
        others.update(events["name"])
        if "event_file" not in row and not texts.str.contains(related).any():
            return None  # nothing shows that anyone looked
        events = events[texts.str.contains(pattern).to_numpy(bool)]
        matched.update(events["name"])
        epochs = int(round(header.duration, 6) // EPOCH_SECONDS)
        return mark_epochs(events["onset"].to_numpy(float), events["duration"].fillna(0).to_numpy(float), epochs)

    labels = _each_night(nights, read)
    if not matched:
        found = ", ".join(map(repr, sorted(others)[:12])) or "none"
        raise InputError(f"No night has an annotation called {name!r}. The annotations found: {found}.")
    notes = [f"{len(matched)} different annotations count as {name}."] if len(matched) > 1 else []
    return Target(Task("event", (Output(name, ("no", "yes")),)), labels, notes)


def mark_epochs(onsets: np.ndarray, durations: np.ndarray, epochs: int) -> np.ndarray:
    margin = np.minimum(_EVENT_OVERLAP_SECONDS, durations / 2)
    first = np.ceil((onsets + np.maximum(margin, 1e-6)) / EPOCH_SECONDS) - 1
    last = np.floor((onsets + durations - margin) / EPOCH_SECONDS)
    marked = np.zeros(epochs, np.float32)
    for start, stop in np.stack([first, last + 1], -1).clip(0, epochs).astype(int):
        marked[start:stop] = 1
    return marked


def _each_night(nights: pd.DataFrame, read: Callable[[dict[str, Any]], np.ndarray | None]) -> list[np.ndarray]:
    """A night whose scoring cannot be read has no labels. That is an error only if it leaves none at all."""
    labels, errors = [], []
    with progress_bar("Reading labels", len(nights), show=len(nights) > 100) as advance:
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
    if errors and not any(map(len, labels)):
        raise errors[0]
    for problem in errors:
        warnings.warn(f"Left out: {problem}", SkippedNightWarning, stacklevel=2)
    return labels


def _read_column(nights: pd.DataFrame, name: str) -> tuple[Output, np.ndarray]:
    """Text, two values, or whole numbers up to 10 are classes. "NAME:classes" and "NAME:number" say otherwise."""
    column, _, kind = name.rpartition(":") if name.endswith((":classes", ":number")) else (name, "", "")
    known = [str(each) for each in nights.columns]
    column = (
        column if column in known else next((each for each in known if column_key(each) == column_key(column)), column)
    )
    if column not in known:
        close = difflib.get_close_matches(column.lower(), [*known, *STAGE_TARGETS], n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"The columns are: {', '.join(known)}."
        raise InputError(f"target={name!r} is not 'stage', 'stage4', 'stage3', 'event:NAME' or a column. {hint}")

    texts = nights.iloc[:, known.index(column)].astype("string").fillna("").str.strip()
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
        order = sorted(folded.dropna().unique(), key=lambda text: (text not in _NEGATIVE, text))
        spelling = dict(zip(folded[given][::-1], texts[given][::-1], strict=True))
        codes = np.array([order.index(text) if isinstance(text, str) else np.nan for text in folded], np.float32)
        return Output(column, tuple(spelling[text] for text in order)), codes

    values = np.unique(numbers[given])
    graded = np.isin(values, np.arange(-1, 11)).all()
    if kind == "classes" or (not kind and column != "age" and (len(values) <= 2 or graded)):
        codes = np.where(given, np.searchsorted(values, numbers), np.nan).astype(np.float32)
        return Output(column, tuple(f"{value:.10g}" for value in values)), codes
    return Output(column), numbers.astype(np.float32)
