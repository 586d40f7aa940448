"""The columns that say where a night's stages are and how to read them."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from pysleep.cohort.columns import as_text, is_scanned, object_column, texts
from pysleep.cohort.discovery import Part
from pysleep.cohort.pairing import Pairing, pair_annotations
from pysleep.cohort.settings import values_by_site
from pysleep.cohort.survey import has_no_stages, holds_stages, hypnogram_problem, lists_events
from pysleep.hypnogram import Hypnogram
from pysleep.hypnogram.cohorts import implied_codes
from pysleep.progress import progress_bar

# Reading the hypnograms of thousands of nights takes minutes, and what holds for a whole site shows in a few.
_SAMPLE = 50
_FIRST_RECORDS = 120


def find_annotations(part: Part) -> list[Pairing | None]:
    """What lies beside each recording, or None where the table has settled that the night is not scored."""
    table = part.table
    if "hypnogram" not in table:
        return _search(table["path"].tolist(), part.folder)
    if not is_scanned(table):
        return [Pairing()] * len(table)
    # An ambiguity that an earlier scan met stands until the user names a file.
    earlier = zip(texts(table, "hypnogram"), texts(table, "scoring_problem"), strict=True)
    pairings = [Pairing(problem=problem) if problem and not file else None for file, problem in earlier]
    if "hours" not in table:
        return pairings
    # A row with no length was added since, or could not be read then.
    added = _search(table["path"].where(table["hours"].isna()).tolist(), None)
    return [pairing or found for pairing, found in zip(pairings, added, strict=True)]


def _search(recordings: list[Any], folder: Path | None) -> list[Pairing | None]:
    paths = list(dict.fromkeys(Path(cell) for cell in recordings if isinstance(cell, str)))
    found = dict(zip(paths, pair_annotations(paths, folder), strict=True))
    return [found[Path(cell)] if isinstance(cell, str) else None for cell in recordings]


def take_held_hypnograms(table: pd.DataFrame) -> dict[int, Hypnogram]:
    """Empty the cells that hold stages and not a file's name, and give those stages by row."""
    cells = table["hypnogram"].tolist() if "hypnogram" in table else []
    held = {row: cell for row, cell in enumerate(cells) if isinstance(cell, Hypnogram)}
    if held:
        table["hypnogram"] = [None if row in held else cell for row, cell in enumerate(cells)]
    return held


def put_held_hypnograms(table: pd.DataFrame, held: Mapping[int, Hypnogram]) -> None:
    for name, cells in (("hypnogram", held), ("scoring_problem", dict.fromkeys(held))):
        table[name] = object_column([cells.get(row, cell) for row, cell in enumerate(table[name])])


def add_hypnograms(table: pd.DataFrame, pairings: list[Pairing | None], every: bool, progress: bool) -> None:
    """Fill in `hypnogram` where none is given, from beside the recording or else from inside it."""
    files, paths, problems = texts(table, "hypnogram"), table["path"].tolist(), texts(table, "problem")
    sites = table["site"].tolist()
    causes: list[str | None] = [None] * len(table)

    def look_inside(row: int, records: int | None = None) -> bool:
        if found := holds_stages(paths[row], records):
            files[row], causes[row] = paths[row], None
        return found

    unpaired: dict[str, list[int]] = defaultdict(list)
    for row, pairing in enumerate(pairings):
        if not pairing or files[row]:
            continue
        files[row], causes[row] = pairing.hypnogram, pairing.problem
        can_hold_stages = not problems[row] and isinstance(paths[row], str)
        if not files[row] and can_hold_stages and not look_inside(row, _FIRST_RECORDS):
            unpaired[sites[row]].append(row)
    # Stages that start later show only in a pass over the whole file.
    _sample_first(unpaired.values(), look_inside, every, progress, "Looking for stages")
    table["hypnogram"], table["scoring_problem"] = files, causes


def add_stage_settings(table: pd.DataFrame, stage_codes: Any, stage_column: Any) -> None:
    sites, files = table["site"].tolist(), texts(table, "hypnogram")
    for name, value in (("stage_codes", stage_codes), ("stage_column", stage_column)):
        of_site = values_by_site(value, sites, name)
        cells = table.get(name, [None] * len(table))
        table[name] = [_as_setting(of_site[site]) or _as_setting(cell) for site, cell in zip(sites, cells, strict=True)]
    table["stage_codes"] = [
        codes or (implied_codes(Path(file)) if file else None)
        for codes, file in zip(texts(table, "stage_codes"), files, strict=True)
    ]


def _as_setting(value: Any) -> str | None:
    """Text, so that a mapping of codes survives being saved as CSV."""
    if isinstance(value, Mapping):
        return ", ".join(f"{code}={'?' if stage is None else stage}" for code, stage in value.items())
    return as_text(value) or None


def check_hypnograms(table: pd.DataFrame, every: bool, progress: bool) -> None:
    """Fill in `scoring_problem` from a sample of each kind of hypnogram, or from all where one of those fails."""
    files, causes, problems = texts(table, "hypnogram"), texts(table, "scoring_problem"), texts(table, "problem")
    settings = {name: texts(table, name) for name in ("hypnogram", "stage_codes", "stage_column", "stage_start")}
    paths = table["path"].tolist()
    kinds: dict[tuple[str | None, ...], list[int]] = defaultdict(list)
    for row, file in enumerate(files):
        if file and not os.path.isfile(file):  # noqa: PTH113 (Path's own raises on too long a name)
            causes[row] = f"{file}: no such file"
        elif file and not problems[row]:
            kinds[Path(file).suffix, settings["stage_codes"][row], settings["stage_column"][row]].append(row)

    def fails(row: int) -> bool:
        causes[row] = hypnogram_problem(paths[row], {name: cells[row] for name, cells in settings.items()})
        return causes[row] is not None

    _sample_first(kinds.values(), fails, every, progress, "Reading annotations")
    table["scoring_problem"] = causes


def pass_over_event_lists(table: pd.DataFrame, pairings: list[Pairing | None]) -> bool:
    """Where the file that was paired has no stages, take them from the next or the recording. True if any moved."""
    files, causes, codes = (texts(table, name) for name in ("hypnogram", "scoring_problem", "stage_codes"))
    paths, problems, passed = table["path"].tolist(), texts(table, "problem"), texts(table, "paired_events")
    for row, pairing in enumerate(pairings):
        file = files[row]
        if not (pairing and file and file == pairing.hypnogram and causes[row] and not problems[row]):
            continue
        if has_no_stages(file, codes[row]):
            found = next((other for other in pairing.others if not has_no_stages(other, codes[row])), None)
            if found or holds_stages(paths[row], None):
                files[row], causes[row] = found or paths[row], None
                passed[row] = file if lists_events(file, paths[row]) else None
    if files == texts(table, "hypnogram"):
        return False
    table["hypnogram"], table["scoring_problem"] = files, causes
    if any(passed):
        table["paired_events"] = passed
    return True


def _sample_first(
    groups: Iterable[list[int]], test: Callable[[int], bool], every: bool, progress: bool, title: str
) -> None:
    """Test a sample of each group's rows, and the rest too if any of the sample passes."""

    def run(rows: list[int]) -> bool:
        passed = False
        with progress_bar(title, len(rows), show=progress and len(rows) > _SAMPLE) as advance:
            for row in rows:
                passed |= test(row)
                advance()
        return passed

    for rows in groups:
        count = len(rows) if every else min(len(rows), _SAMPLE)
        sample = [rows[at * len(rows) // count] for at in range(count)]
        if run(sample):
            run(sorted(set(rows) - set(sample)))
