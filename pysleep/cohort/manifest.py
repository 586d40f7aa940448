"""Manifests and metadata sheets: finding the table in a file, and naming its columns."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

import pandas as pd

from pysleep.cohort import manifest_cells as cells
from pysleep.errors import InputError, InputWarning
from pysleep.files import FilePath, user_path
from pysleep.hypnogram import STAGES, Hypnogram
from pysleep.hypnogram.reading import read_hypnogram
from pysleep.io.modality import SOURCES
from pysleep.io.refusals import brief_refusals
from pysleep.tables.bids import describe_column, levels_of
from pysleep.tables.header import find_header
from pysleep.tables.rows import (
    MAX_COLUMNS,
    Rows,
    are_units,
    column_key,
    is_missing,
    read_tables,
    rows_below,
    to_number,
)

# Other names for a known column, used where its own name is absent.
_ALIASES: dict[str, tuple[str, ...]] = {
    "path": ("file", "filename", "filepath", "edf", "edffile", "edfpath", "recording"),
    "hypnogram": ("hypnogramfile", "hypnogrampath"),
    "event_file": (),
    "paired_events": (),
    "subject": ("subjectid", "participant", "participantid", "patient", "patientid", "nsrrid"),
    "site": ("centre", "center"),
    "age": ("ageyears", "nsrrage"),
    "sex": ("gender", "nsrrsex"),
    "stage_codes": (),
    "stage_column": (),
    "stage_start": (),
} | dict.fromkeys(SOURCES, ())
_KNOWN = {name.replace("_", "") for name in _ALIASES}.union(*_ALIASES.values(), ["id"])
_PATH_COLUMNS = ("path", "hypnogram", "event_file", "paired_events")
_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average|median|sd|std)( ?\(.*\))?:?", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"-?\d+,\d{1,2}")


def read_manifest(path: FilePath) -> pd.DataFrame:
    """Read a CSV, TSV or Excel sheet as `clean_table` gives it, with lower-case column names and absolute paths."""
    file = user_path(path)
    with brief_refusals(file):
        return _read(file)


def _read(file: Path) -> pd.DataFrame:
    rows = _choose_sheet(read_tables(file), file)
    top = find_header(rows, _header_rank)
    if top is None:
        raise InputError(f"{file}: no row of column names; it needs one with `path` or `subject`")
    body = _body(rows, top, file)
    names = _column_names(rows, top, file)
    text = pd.DataFrame(list(body.values()), index=list(body), columns=names, dtype=object)
    text = text.drop(
        columns=[name for name, cell in zip(names, rows[top], strict=True) if not (cell or any(text[name]))]
    )
    for known, heading in _known_headings(text.columns, str(file)).items():
        if known in ("subject", "site"):
            text[heading] = cells.settle_na(text[heading], f"{file}, column {heading!r}", warn=known == "subject")
        elif known in ("age", "sex"):
            text = _as_described(text, heading, _description(file, rows[top][names.index(heading)]))

    has_decimal_commas = any(_DECIMAL_COMMA.fullmatch(cell) for row in body.values() for cell in row if "," in cell)
    folder = file.absolute().parent
    table = dict(clean_table(text, source=str(file)).items())
    for name, column in table.items():
        if name in _PATH_COLUMNS:
            table[name] = column.map(lambda cell: _resolve(cell, folder), na_action="ignore")
        elif name not in _ALIASES:
            table[name] = cells.infer(column, has_decimal_commas, f"{file}, column {name!r}")
    return pd.DataFrame(table).reset_index(drop=True)


def _description(file: Path, heading: str) -> dict[str, Any]:
    """A BIDS person's table of sessions keeps the units of `participants.tsv`, unless it states its own."""
    own = describe_column(file, heading)
    if own or not file.name.endswith("_sessions.tsv"):
        return own
    return describe_column(file.absolute().parent.parent / "participants.tsv", heading)


def _as_described(text: pd.DataFrame, heading: str, description: dict[str, Any]) -> pd.DataFrame:
    """A BIDS sidecar gives the unit of age, and the codes for sex."""
    words = {code: word for code, word in levels_of(description).items() if to_number(code) is not None}
    text = text.replace({heading: words}) if words else text
    return text.rename(columns={heading: f"{heading} ({description['Units']})"}) if "Units" in description else text


def clean_table(table: pd.DataFrame, source: str = "the table") -> pd.DataFrame:
    """A copy with the known columns under their own names: ids as text, age in years, sex as "F" or "M"."""
    headings = _known_headings(table.columns, source)
    clean = table.rename(columns={heading: name for name, heading in headings.items()})
    for name, heading in headings.items():
        where = f"{source}, column {heading!r}"
        if name == "age":
            clean[name] = cells.ages(clean[name], str(heading), where)
        elif name == "sex":
            clean[name] = cells.sexes(clean[name], str(heading), where)
        elif name in ("subject", "site"):
            clean[name] = cells.ids(clean[name], where)
        elif name == "stage_codes":
            clean[name] = cells.stage_codes(clean[name])
        else:
            clean[name] = cells.texts(clean[name])
    return clean


def night_hypnogram(night: Mapping[str, Any] | pd.Series, classes: tuple[str, ...] = STAGES) -> Hypnogram:
    """The stages of one row of a cohort, on its recording's epochs and merged into `classes`."""
    hypnogram = read_hypnogram(night)
    if (count := len(hypnogram.classes)) < len(classes):
        advice = f"; it serves for the target 'stage{count}'" if count > 2 else ""
        raise InputError(
            f"{night['hypnogram']}: scored as {', '.join(hypnogram.classes)}, not {', '.join(classes)}{advice}"
        )
    return hypnogram.merge(classes)


def _bare(heading: object) -> str:
    """A heading less its notes and punctuation: `Age (years)` is `age`, and `M1/F2` is `sex`."""
    key = column_key(heading)
    bare = re.sub(r"[(\[].*|[\W_]", "", key)
    return "sex" if bare in ("mf", "fm") or re.fullmatch(r"(sex|gender)?([mf]\d|\d[mf]){2}", bare) else bare


def _known_headings(headings: Iterable[Any], source: str) -> dict[str, Any]:
    """Which heading holds each known column."""
    bare = [(heading, _bare(heading)) for heading in headings]
    found: dict[str, Any] = {}
    for name, aliases in _ALIASES.items():
        matches = (
            [heading for heading, _ in bare if column_key(heading) == name]
            or [heading for heading, key in bare if key == name.replace("_", "") and name not in SOURCES]
            or [heading for heading, key in bare if key in aliases]
        )
        if len(matches) > 1:
            raise InputError(
                f"{source}: both {matches[0]!r} and {matches[1]!r} could be the {name}; call only one of them {name!r}"
            )
        if matches:
            found[name] = matches[0]
    return found


def _known_names(row: list[str]) -> set[str]:
    return _KNOWN.intersection(_bare(cell) for cell in set(row) if to_number(cell) is None)


def _header_rank(row: list[str]) -> float:
    """The known columns that a row names, and then how full it is."""
    known = len(_known_names(row))
    # With no known name, a row of words will do: the user may name the key column later.
    is_words = bool(row[1:]) and not any(to_number(cell) is not None or "." in cell[:-1] for cell in row)
    return known + sum(map(bool, row)) / (MAX_COLUMNS + 1) if known or is_words else 0


def _choose_sheet(sheets: dict[str, Rows], file: Path) -> Rows:
    """The one sheet that lists nights or people; others hold notes."""
    tables = {}
    for name, rows in sheets.items():
        top = find_header(rows, _header_rank)
        if top is not None and _known_names(rows[top]) and sum(map(bool, rows[top])) > 1:
            tables[name] = rows
    if len(tables) > 1:
        raise InputError(f"{file}: the sheets {', '.join(map(repr, tables))} each hold a table; save one on its own")
    return next(iter((tables or sheets).values()))


def _column_names(rows: Rows, top: int, file: Path) -> list[str]:
    names = [column_key(cell) or f"column_{number}" for number, cell in enumerate(rows[top], 1)]
    repeated = {name for name, count in Counter(names).items() if count > 1}
    # A row of group names above the header tells repeated names apart. Each group runs until the next.
    group = ""
    for position, cell in enumerate(rows[top - 1][: len(names)] if top and repeated else []):
        group = cell or group
        if names[position] in repeated:
            names[position] = column_key(f"{group} {names[position]}")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{file}, row {top + 1}: {count} columns are called {name!r}; rename all but one")
    return names


def _body(rows: Rows, top: int, file: Path) -> dict[int, list[str]]:
    """The rows of data by their number in the file, each as wide as the header."""
    header = rows[top]

    def is_skipped(row: list[str]) -> bool:
        is_comment = len(header) > 1 and any(row[:1]) and row[0].startswith("#")
        return all(map(is_missing, row[1:] if is_comment else row))

    body = rows_below(rows, top, is_skipped, file)
    units = list(takewhile(lambda number: are_units(body[number], header), body))
    summaries = list(takewhile(lambda number: _is_summary(body[number]), reversed(body)))
    if summaries and "SD" in body[summaries[-1]]:  # with no mean above, these are someone's initials
        summaries.pop()
    if summaries:
        numbers = f"row {summaries[0]}" if len(summaries) == 1 else f"rows {summaries[-1]} to {summaries[0]}"
        warnings.warn(f"{file}, {numbers}: skipped, as a summary of the rows above", InputWarning, stacklevel=4)
    for number in units + summaries:
        del body[number]
    if not body:
        raise InputError(f"{file}: no rows below the column names")
    return body


def _is_summary(row: list[str]) -> bool:
    words = [cell for cell in row if not is_missing(cell) and to_number(cell) is None]
    return len(words) == 1 and words[0] == next(filter(None, row)) and bool(_SUMMARY.fullmatch(words[0]))


def _resolve(cell: str, folder: Path) -> str:
    # Sheets written on Windows are read elsewhere too.
    return str(folder / user_path(cell.replace("\\", "/")))
