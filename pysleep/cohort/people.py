"""The columns that say whose night it is: subject, site and what the sheets add."""

import os
import warnings
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from pysleep.cohort.columns import FINDINGS, fill, is_scanned, set_aside, texts
from pysleep.cohort.metadata import Night, find_column, join_sheet, read_sheet, session_rows
from pysleep.cohort.naming import names_by_pattern, read_names
from pysleep.cohort.person_ids import participants_ids
from pysleep.cohort.subjects import guess_subjects, settle_subjects
from pysleep.errors import InputError, InputWarning
from pysleep.io.modality import SOURCES
from pysleep.io.recordings.channel_files import night_path
from pysleep.io.recordings.opening import is_raw


def add_people(
    table: pd.DataFrame,
    folders: list[Path | None],
    originals: list[int],
    metadata: Any,
    metadata_key: str | None,
    subject: str | None,
    subject_pattern: str | None,
) -> None:
    """Fill in subject and site, and add the sheets' columns. `folders` has the folder searched for each night."""
    given = texts(table, "subject")
    sites = texts(table, "site")
    if (
        is_scanned(table)
        and all(given)
        and all(sites)
        and metadata is None
        and subject is None
        and subject_pattern is None
    ):
        return
    if subject is not None and subject_pattern is not None:
        raise InputError("Give either subject= or subject_pattern=, not both.")
    paths, root = _locate(table["path"].tolist(), folders)
    whole = list(map(night_path, paths))
    if subject_pattern is None:
        names = read_names(whole, root, tell=not all(given) and subject is None)
    else:
        names = names_by_pattern(paths, root, subject_pattern)
        given = [name.person for name in names]
        table["subject"] = given
    names = [replace(name, site=site or name.site) for name, site in zip(names, sites, strict=True)]
    guessed = guess_subjects(names, [path.stem for path in whole], originals)
    nights = [
        Night(path, name, known or guess, is_guess=known is None)
        for path, name, known, guess in zip(paths, names, given, guessed, strict=True)
    ]
    table["site"] = [name.site for name in names]

    _add_participants(table, nights, folders)
    if metadata is not None:
        _add_sheet(table, join_sheet(nights, *read_sheet(metadata), metadata_key))
    if subject is not None:
        fill(table, "subject", pd.Series(texts(table, find_column(table, subject, "the cohort")), dtype=object))
    table["subject"] = settle_subjects(texts(table, "subject"), guessed, names)


def _locate(recordings: list[Any], folders: list[Path | None]) -> tuple[list[Path], Path]:
    """A path to name each night by, and the folder below which to read it: the one searched, or the one all share."""
    cells = [next(iter(cell.filenames), None) if is_raw(cell) else cell for cell in recordings]
    files = {row: Path(cell).absolute() for row, cell in enumerate(cells) if isinstance(cell, str | Path)}
    root = folders[0] if len(set(folders)) == 1 else None
    root = root or Path(os.path.commonpath([file.parent for file in files.values()] or [Path("/unknown")]))
    return [files.get(row, root / f"recording{row + 1}") for row in range(len(cells))], root


def _add_sheet(table: pd.DataFrame, joined: pd.DataFrame) -> None:
    for column, values in set_aside(joined, (*FINDINGS, *SOURCES)).items():
        fill(table, column, values)


def _add_participants(table: pd.DataFrame, nights: list[Night], folders: list[Path | None]) -> None:
    """BIDS keeps its people in participants.tsv, beside their folders."""
    rows_of: dict[Path, list[int]] = defaultdict(list)
    for row, night in enumerate(nights):
        if night.name.person.startswith("sub-"):
            own = next((above for above in night.path.parents if above.name == night.name.person), night.path)
            rows_of[own.parent / "participants.tsv"].append(row)
    for file, rows in rows_of.items():
        if not file.is_file():
            continue
        try:
            # A split needs these, however the nights were listed and even if the rest of the sheet is refused.
            ids = participants_ids(file).reindex([nights[row].name.person.casefold() for row in rows]).set_axis(rows)
            for name, values in ids.reindex(table.index).items():
                table[name] = table[name].astype(object).where(table[name].notna(), values) if name in table else values
            if found := [row for row in rows if folders[row]]:
                joined = join_sheet([nights[row] for row in found], *read_sheet(file))
                _add_sheet(table, joined.set_axis(found).reindex(table.index))
        except InputError as error:  # nobody asked for this sheet, so it must not stop the scan
            warnings.warn(f"not used: {error}", InputWarning, stacklevel=2)
    searched = {row: night.path for row, night in enumerate(nights) if folders[row]}
    _add_sheet(table, session_rows(searched).reindex(table.index))
