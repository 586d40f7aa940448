"""From a target's name to labels. NaN stands for an unknown label everywhere."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pysleep.cohort.manifest import night_hypnogram
from pysleep.cohort.repairs import repair_kinds, tell_repairs
from pysleep.errors import InputError, InputWarning, SkippedNightWarning
from pysleep.hypnogram import STAGES
from pysleep.inference.columns import read_column
from pysleep.inference.event_labels import EventReader
from pysleep.models.heads import Output, Task
from pysleep.progress import progress_bar

STAGE_TARGETS = {"stage": STAGES, "stage4": ("W", "Light", "Deep", "REM"), "stage3": ("W", "NREM", "REM")}


class Target(NamedTuple):
    task: Task
    labels: list[np.ndarray]  # per night, float32 (epochs, outputs); a per-night target has one row
    notes: list[str]


def read_target(
    nights: pd.DataFrame, target: str | Sequence[str], covariates: str | Sequence[str] | None = None
) -> Target:
    """`target` is a key of STAGE_TARGETS, "event:NAME", or one or several columns of `nights`."""
    names = list(target) if isinstance(target, Iterable) and not isinstance(target, str) else [target]
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(f"target={target!r} must be a name, such as 'stage', or a list of columns.")
    covariates = [covariates] if isinstance(covariates, str) else [] if covariates is None else list(covariates)
    if not any(name in STAGE_TARGETS or name.startswith("event:") for name in names):
        outputs, columns = zip(*(read_column(nights, name) for name in names), strict=True)
        if len({output.name for output in outputs}) < len(outputs):
            raise InputError(f"target={target!r} names one column twice.")
        known, notes = _read_covariates(nights, covariates, outputs)
        return Target(Task("night", outputs, known), list(np.stack(columns, -1)[:, None]), notes)
    if covariates:
        raise InputError("covariates apply to one value a night, not to stages or events.")
    if len(names) > 1:
        raise InputError(
            f"target={target!r}: only per-night columns can be combined. Ask for stages or an event alone."
        )
    if names[0] in STAGE_TARGETS:
        return _read_stages(nights, STAGE_TARGETS[names[0]])
    return _read_event(nights, names[0].removeprefix("event:").strip())


def _read_covariates(
    nights: pd.DataFrame, names: Sequence[str], outputs: Sequence[Output]
) -> tuple[tuple[Output, ...], list[str]]:
    covariates, notes = {}, []
    for covariate, values in (read_column(nights, str(name), grades=False) for name in names):
        if covariate.time or any(covariate.name in (output.name, output.time) for output in outputs):
            raise InputError(f"{covariate.name!r} cannot be both a target and a covariate.")
        if (unknown := np.isnan(values).sum()) == len(values):
            raise InputError(f"The covariate {covariate.name!r} is unknown in every night.")
        if unknown:
            notes.append(f"{covariate.name} is unknown in {unknown} of {len(values)} nights, and counts as its mean.")
        covariates[covariate.name] = covariate
    return tuple(covariates.values()), notes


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


def class_names(output: Output, kind: str) -> tuple[str, ...]:
    """Names that say what a class is when they stand alone, as `1` and `yes` do not."""
    if kind == "event":
        return f"No {output.name}", output.name
    return tuple(name if kind == "stage" else f"{output.name} = {name}" for name in output.classes)
