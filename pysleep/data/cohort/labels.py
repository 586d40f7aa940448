"""The columns that say where a night's stages are and how to read them."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from pysleep.data.cohort.columns import as_text, is_scanned, texts
from pysleep.data.cohort.discovery import Part
from pysleep.data.cohort.pairing import Pairing, implied_codes, pair_scoring
from pysleep.data.cohort.settings import values_by_site
from pysleep.data.cohort.survey import holds_stages, scoring_problem
from pysleep.progress import progress_bar

# Reading thousands of XML files takes minutes, and a wrong setting shows in a few.
_CHECKED_OF_A_KIND = 50


def find_scoring(part: Part) -> list[Pairing | None]:
    """What lies beside each recording, or None where the table has settled that the night is not scored."""
    table = part.table
    if "hypnogram" in table:
        if not is_scanned(table):
            return [Pairing()] * len(table)
        # An ambiguity that an earlier scan met stands until the user names a file.
        earlier = zip(texts(table, "hypnogram"), texts(table, "scoring_problem"), strict=True)
        return [Pairing(problem=problem) if problem and not file else None for file, problem in earlier]
    paths = list(dict.fromkeys(Path(cell) for cell in table["path"] if isinstance(cell, str)))
    found = dict(zip(paths, pair_scoring(paths, part.folder), strict=True))
    return [found[Path(cell)] if isinstance(cell, str) else None for cell in table["path"]]


def add_hypnograms(table: pd.DataFrame, pairings: list[Pairing | None], progress: bool) -> None:
    """Fill in `hypnogram` where none is given, from beside the recording or else from inside it."""
    files, paths, problems = texts(table, "hypnogram"), table["path"].tolist(), texts(table, "problem")
    causes: list[str | None] = [None] * len(table)
    unpaired = []
    for row, pairing in enumerate(pairings):
        if pairing and not files[row]:
            files[row], causes[row] = pairing.hypnogram, pairing.problem
            if not files[row] and not problems[row] and isinstance(paths[row], str):
                unpaired.append(row)
    with progress_bar("Looking for stages", len(unpaired), show=progress and len(unpaired) > 100) as advance:
        for row in unpaired:
            if holds_stages(paths[row]):
                files[row], causes[row] = paths[row], None
            advance()
    table["hypnogram"], table["scoring_problem"] = files, causes


def add_stage_settings(table: pd.DataFrame, stage_codes: Any, stage_column: Any) -> None:
    sites, files = table["site"].tolist(), texts(table, "hypnogram")
    for name, value in (("stage_codes", stage_codes), ("stage_column", stage_column)):
        of_site = values_by_site(value, sites, name)
        cells = table.get(name, [None] * len(table))
        table[name] = [_as_setting(of_site[site]) or _as_setting(cell) for site, cell in zip(sites, cells, strict=True)]
    table["stage_codes"] = [
        codes or (implied_codes(Path(path), Path(file)) if file and isinstance(path, str) else None)
        for codes, path, file in zip(texts(table, "stage_codes"), table["path"], files, strict=True)
    ]


def _as_setting(value: Any) -> str | None:
    """Text, so that a mapping of codes survives being saved as CSV."""
    if isinstance(value, Mapping):
        return ", ".join(f"{code}={'?' if stage is None else stage}" for code, stage in value.items())
    return as_text(value) or None


def check_scoring(table: pd.DataFrame, every: bool, progress: bool) -> None:
    """Fill in `scoring_problem` from a sample of each kind of hypnogram, or from all where several of those fail."""
    files, causes, problems = texts(table, "hypnogram"), texts(table, "scoring_problem"), texts(table, "problem")
    codes, columns = texts(table, "stage_codes"), texts(table, "stage_column")
    kinds: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for row, file in enumerate(files):
        if file and not Path(file).is_file():
            causes[row] = f"{file}: no such file"
        elif file and not problems[row]:
            kinds[Path(file).suffix, str(codes[row]), str(columns[row])].append(row)

    def check(rows: list[int]) -> None:
        with progress_bar("Reading scoring", len(rows), show=progress and len(rows) > _CHECKED_OF_A_KIND) as advance:
            for row in rows:
                causes[row] = scoring_problem({name: table[name].iat[row] for name in table})
                advance()

    for rows in kinds.values():
        sampled = rows if every else rows[:: -(-len(rows) // _CHECKED_OF_A_KIND)]
        check(sampled)
        if sum(causes[row] is not None for row in sampled) > 1:
            check(sorted(set(rows) - set(sampled)))
    table["scoring_problem"] = causes
