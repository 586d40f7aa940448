"""From a file's entries to stages: which entries are stages, and how long each lasts."""

import warnings
from collections import Counter
from dataclasses import dataclass
from itertools import compress

import numpy as np

from pysleep.errors import InputError, InputWarning
from pysleep.hypnogram.classes import CLASS_SETS, STAGES, UNSCORED, class_index
from pysleep.hypnogram.entries import Entries, NoStagesError
from pysleep.hypnogram.stage_names import EVENT, NO_STAGE, StageNames, is_disturbance, likely_tables, to_code
from pysleep.io.clock import EPOCH_SECONDS, HOUR_SECONDS

_EVENT = UNSCORED - 1
_MARKER_SECONDS = 1  # an entry this short marks where a stage starts, not how long it lasts
_CHANCE_MARKERS = 2  # more markers than this do not all fall on the start of an epoch by chance


@dataclass(frozen=True)
class Spans:
    """The stage entries of a file, in order of time."""

    classes: tuple[str, ...]
    stages: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    probabilities: np.ndarray | None


def stage_spans(entries: Entries, names: StageNames) -> Spans:
    meanings = label_meanings(entries, names)
    unknown = [label for label, name in meanings.items() if not (name or names.stated(label) or is_disturbance(label))]
    if "L" in meanings and set(meanings.values()) & {"Deep", "Light", "N2"} == {"Deep"} and not names.stated("L"):
        unknown.append("L")  # light sleep here, and not Luna's lights
    if entries.only_stages:
        if unknown:
            raise _unknown_labels(entries, unknown, names)
        meanings = {label: name or NO_STAGE for label, name in meanings.items()}
    if not any(meanings.values()):
        raise _no_stages(entries, unknown, names)

    classes = entries.classes or _classes_of({name for name in meanings.values() if name and name != NO_STAGE})
    indices = {
        label: _index(label, name, classes, entries.source) if name else _EVENT for label, name in meanings.items()
    }
    every = np.fromiter(map(indices.__getitem__, entries.labels), int)
    rows = np.flatnonzero(every != _EVENT)
    rows = rows[np.argsort(entries.onsets[rows], kind="stable")]
    stages = every[rows]
    starts = entries.onsets[rows]
    probabilities = None
    if set(entries.probabilities) == set(classes):
        probabilities = np.column_stack([entries.probabilities[name][rows] for name in classes])
    spans = Spans(classes, stages, starts, _ends(starts, entries.durations[rows], stages, entries.end), probabilities)
    is_marked = _are_markers(entries.durations[rows])
    if (np.diff(rows) < 0).any():
        _refuse_second_run(entries, spans, is_marked and _goes_back(entries, np.sort(rows)))
    _refuse_unnamed_stages(entries, unknown, spans, is_marked)
    return spans


def label_meanings(entries: Entries, names: StageNames) -> dict[str, str | None]:
    """Each label's class, NO_STAGE, or None for an event. A technician's note of "awake" or "REM" is an event."""
    meanings = {label: names(label) for label in dict.fromkeys(entries.labels)}
    if entries.only_stages or entries.end is not None or entries.durations.min(initial=np.inf) > _MARKER_SECONDS:
        return meanings
    stages = {label for label, name in meanings.items() if name and name != NO_STAGE and not names.stated(label)}
    bare = {label for label in stages if "stage" not in label.lower()}
    durations: dict[str, float] = dict.fromkeys(bare, 0)
    onsets = []
    for label, onset, duration in zip(entries.labels, entries.onsets.tolist(), entries.durations.tolist(), strict=True):
        if label in bare:
            durations[label] = max(durations[label], duration)
            onsets.append(onset)
    notes = {label for label in bare if durations[label] <= _MARKER_SECONDS}
    # Bare words with no durations are stages only if the file has no better, and they keep to a grid of epochs.
    if notes == stages and (all(meanings.values()) or (onsets[1:] and on_grid(np.array(onsets), onsets[0]).all())):
        return meanings
    return meanings | dict.fromkeys(notes)


def _classes_of(names: set[str]) -> tuple[str, ...]:
    if names & {"N1", "N2"}:
        return STAGES
    return next(classes for classes in CLASS_SETS if all(class_index(name, classes) >= 0 for name in names))


def _index(label: str, name: str, classes: tuple[str, ...], source: str) -> int:
    if name == NO_STAGE:
        return UNSCORED
    index = class_index(name, classes)
    if index == UNSCORED:
        warnings.warn(f"{source}: {label!r} is not one stage, and is left unscored", InputWarning, stacklevel=2)
    return index


def _ends(starts: np.ndarray, durations: np.ndarray, stages: np.ndarray, end: float | None) -> np.ndarray:
    if not _are_markers(durations):
        # A crop in MNE leaves the stage that ended there with no duration, beside the one that begins.
        is_epoch = (stages != UNSCORED) & ~np.isin(starts, starts[durations > 0])
        return starts + np.where(durations > 0, durations, EPOCH_SECONDS * is_epoch)
    steps = np.diff(starts)
    step = float(np.median(steps[steps > 0])) if steps.any() else EPOCH_SECONDS
    last = max(starts[-1], end or starts[-1] + min(step, EPOCH_SECONDS))
    # Stages that start together both last until the next, and so show as a conflict.
    following = np.where(stages == UNSCORED, np.arange(1, len(starts) + 1), starts.searchsorted(starts, side="right"))
    until_next = np.append(starts, last)[following]
    # With a marker for every epoch, a hole is unscored. With one for every change, a stage lasts until the next.
    if end is None and step <= EPOCH_SECONDS + _MARKER_SECONDS and (stages[1:] == stages[:-1]).any():
        until_next = np.where(until_next - starts > 1.5 * step, starts + step, until_next)
    return np.where(durations > _MARKER_SECONDS, starts + durations, until_next)


def _are_markers(durations: np.ndarray) -> bool:
    return bool(np.median(durations) <= _MARKER_SECONDS)


def on_grid(seconds: np.ndarray, origin: float) -> np.ndarray:
    return (seconds - origin + 1) % EPOCH_SECONDS <= 2


def _goes_back(entries: Entries, rows: np.ndarray) -> bool:
    """Markers have no length to overlap by. A second run starts where the first did; a clock goes back once."""
    onsets = entries.onsets[rows]
    steps = np.diff(onsets)
    if entries.clock_only and (steps < 0).sum() == 1 and steps.min() > -HOUR_SECONDS and (steps > 0).any():
        return True
    is_repeated = 2 * len({(entries.onsets[row], entries.labels[row]) for row in rows}) <= len(rows)  # pasted twice
    return bool((onsets[1:-1][steps[:-1] < 0] == onsets[0]).any()) and not is_repeated


def _refuse_second_run(entries: Entries, spans: Spans, goes_back: bool) -> None:
    """Rows may come in any order, but not go back to give the same time another stage."""
    earlier, later = spans.stages[:-1], spans.stages[1:]
    is_again = (spans.starts[1:] + 1 < spans.ends[:-1]) & (earlier != later) & (earlier >= 0) & (later >= 0)
    if goes_back or is_again.any():
        cause = "the clocks went back" if entries.clock_only else "it holds several runs, nights or scorers"
        remedy = "export it with epoch numbers or elapsed seconds" if entries.clock_only else "save each on its own"
        where = f", and give two stages at {spans.starts[1:][is_again][0]:g} s" if is_again.any() else ""
        raise InputError(f"{entries.source}: its times start again{where}. If {cause}, {remedy}")


def _refuse_unnamed_stages(entries: Entries, unknown: list[str], spans: Spans, is_marked: bool) -> None:
    """A label that only ever takes the place of a stage is a stage in other words, not an event."""
    if not unknown:
        return
    before = np.searchsorted(spans.starts, entries.onsets + 1, side="right") - 1
    in_hole = (before < 0) | (spans.ends[before] <= entries.onsets + 1)
    if is_marked:
        fits = (entries.durations <= _MARKER_SECONDS) & ~np.isin(entries.onsets, spans.starts)
        is_proof = in_hole & (before >= 0) & (entries.onsets < spans.starts[-1])
    else:
        fits = is_proof = in_hole & (entries.durations > 0) & (entries.durations % EPOCH_SECONDS == 0)
    fits = fits & on_grid(entries.onsets, spans.starts[0])
    events = set(compress(entries.labels, ~fits))
    proven, counts = set(compress(entries.labels, is_proof)), Counter(entries.labels)
    for label in unknown:
        if label not in events and (label in proven or counts[label] > _CHANCE_MARKERS):
            raise InputError(
                f"{entries.source}: {label[:40]!r} fills epochs that have no stage, so it seems to be one. Say which "
                f"with codes= or a manifest's stage_codes, {_example(label)}, or {EVENT} for none"
            )


def _unknown_labels(entries: Entries, unknown: list[str], names: StageNames) -> InputError:
    words = [label for label in unknown if to_code(label) is None]
    if words or names.mapping:
        label = (words or unknown)[0]
        return InputError(
            f"{entries.source}: {label[:40]!r} (value {entries.labels.index(label) + 1}) is not a known stage. Say "
            f"which it is with codes= or a manifest's stage_codes, {_example(label)}"
        )
    codes = sorted({code for code in map(to_code, set(entries.labels)) if code is not None})
    shown = ", ".join(map(str, codes[:12])) + (", ..." if codes[12:] else "")
    problem = f"do not fit the table {names.table!r}" if names.table else "mean different things in different cohorts"
    tables = [f" If 0 is W and {rem} is REM, {name!r} will do." for name, rem in likely_tables(set(codes)).items()]
    return InputError(
        f"{entries.source}: the stage codes {shown} {problem}. Look them up in the cohort's documents, and map each "
        f"with codes= or a manifest's stage_codes, {_example(str(codes[0]))}.{''.join(tables)}"
    )


def _example(label: str) -> str:
    return f"as {label[:40] + '=...'!r} with one of {', '.join(STAGES)} or ? for unscored"


def _no_stages(entries: Entries, unknown: list[str], names: StageNames) -> InputError:
    if unknown and all(to_code(label) is not None for label in unknown):
        return _unknown_labels(entries, unknown, names)
    if not unknown:
        return NoStagesError(f"{entries.source}: holds no sleep stages")
    shown = ", ".join(repr(label[:30]) for label in unknown[:6])
    return NoStagesError(f"{entries.source}: holds no sleep stages, only {shown}. Name any that are stages with codes=")
