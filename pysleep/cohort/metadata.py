"""Joining a sheet about people or files to the nights."""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from pysleep.cohort.columns import as_text
from pysleep.cohort.manifest import clean_table, read_manifest
from pysleep.cohort.naming import Name
from pysleep.cohort.wording import some
from pysleep.errors import InputError, InputWarning
from pysleep.files import user_path
from pysleep.tables.rows import column_key

_ID_COLUMN = re.compile(r"(.*[-_ ]|nsrr|mesa|subj\w*|pat\w*|p)?id|subj\w*|participant|patient|person|record\w*|file.*")
_VISIT_COLUMN = re.compile(r"(visit|night|session|([a-z]+_)?vst)[-_ ]?(number|no|nr|id)?")


@dataclass(frozen=True)
class Night:
    """All that a row of a sheet can be matched by."""

    path: Path
    name: Name
    subject: str
    is_guess: bool

    def file_keys(self) -> list[str]:
        """The most telling first: the path, then ever shorter ends of it, with and without the extension."""
        parts = self.path.as_posix().casefold().split("/")
        ends = ["/".join(parts[at:]) for at in range(len(parts))]
        return ends + [end.removesuffix(self.path.suffix.casefold()) for end in ends]

    def person_keys(self) -> list[str]:
        own = self.name.person
        if self.is_guess and self.name.stated:  # the guess may be someone else, whose row this night must not get
            people = [self.name.stated]
        elif self.subject.endswith(f":{own}"):
            people = [self.subject, own]
        else:  # a guess may be another person's id, taken from a copy of one recording
            people = [own, self.subject] if self.is_guess else [self.subject]
        return [key.casefold() for person in people for key in (person, person.removeprefix("sub-"))]


def read_sheet(metadata: Any) -> tuple[pd.DataFrame, Path | None]:
    if isinstance(metadata, pd.DataFrame):
        return clean_table(metadata.reset_index(drop=metadata.index.name is None)), None
    if not isinstance(metadata, str | os.PathLike):
        raise InputError(f"metadata is a sheet's path or a DataFrame, not a {type(metadata).__name__}")
    path = user_path(metadata).absolute()
    return read_manifest(path), path


def join_sheet(nights: Sequence[Night], sheet: pd.DataFrame, file: Path | None, key: str | None = None) -> pd.DataFrame:
    """The sheet's other columns with a row for each night, empty where the sheet says nothing of it."""
    origin = file or "the metadata"
    sheet = sheet.reset_index(drop=True)
    column, rows_of, matched = _match(sheet, nights, file, key)

    subjects_of: dict[str | None, set[str]] = defaultdict(set)
    for night, found in zip(nights, matched, strict=True):
        subjects_of[found].add(night.subject)
    sites = {night.name.site.casefold() for night in nights}
    sites |= {folder for site in sites for folder in site.split("/")}
    row_sites = [as_text(cell).casefold() for cell in sheet.get("site", [None] * len(sheet))]
    visit_column = next((name for name in sheet if _VISIT_COLUMN.fullmatch(str(name).lower())), None)
    row_visits = [_visit_key(as_text(cell)) for cell in sheet.get(visit_column, [None] * len(sheet))]

    def rows_for(night: Night, found: str) -> list[int]:
        own_site = {night.name.site.casefold(), *night.name.site.casefold().split("/")}
        rows = [row for row in rows_of[found] if row_sites[row] in own_site or row_sites[row] not in sites]
        if len(subjects_of[found]) > 1 and any(row_sites[row] not in own_site for row in rows):
            raise InputError(
                f"{origin}: {column} {found!r} fits different people, {some(sorted(subjects_of[found]))}. "
                f"Add a site column ({some(sorted(sites))}) or give paths with folders."
            )
        if night.name.visit and (visit := _visit_key(night.name.visit)):
            stated = [row_visits[row] for row in rows if row_visits[row]]
            if all(other.isdigit() == visit.isdigit() for other in stated):
                return [row for row in rows if row_visits[row] in (visit, "")]
        return rows

    rows = [[] if found is None else rows_for(night, found) for night, found in zip(nights, matched, strict=True)]
    if missed := [night.path.name for night, own in zip(nights, rows, strict=True) if not own]:
        warnings.warn(f"{origin} has no row for {some(missed)}", InputWarning, stacklevel=2)
    return _collapse(sheet.drop(columns={"path", column} & {"path", "subject"}, errors="ignore"), rows, origin)


def session_rows(paths: Mapping[int, Path]) -> pd.DataFrame:
    """What BIDS's `sub-1_sessions.tsv` says of each night that it lists, such as the age at that session."""

    @cache
    def read(file: Path) -> dict[str, dict[Any, Any]]:
        try:
            rows = read_manifest(file).to_dict("records") if file.is_file() else []
        except InputError as error:  # nobody asked for this sheet, so it must not stop the scan
            warnings.warn(f"not used: {error}", InputWarning, stacklevel=2)
            rows = []
        return {row.pop("session_id", ""): row for row in rows}

    found = {}
    for row, path in paths.items():
        person, session, *_ = [*path.name.split("_"), ""]
        own = next((folder for folder in path.parents if folder.name == person), None)
        if own and session.startswith("ses-") and (cells := read(own / f"{person}_sessions.tsv").get(session)):
            found[row] = cells
    return pd.DataFrame.from_dict(found, orient="index").drop(columns=["path", "subject"], errors="ignore")


def _visit_key(text: str) -> str:
    """The number in `visit2` or `ses-02`, or else the word, such as `baseline`."""
    match = re.fullmatch(r"\D*0*(\d\d?)", text)
    return match[1] if match else re.sub(r"^ses-|[\W_]", "", text.casefold())


def _match(
    sheet: pd.DataFrame, nights: Sequence[Night], file: Path | None, key: str | None
) -> tuple[str, dict[str, list[int]], list[str | None]]:
    """The column to join by, the rows for each of its values, and each night's value."""
    folder = f"{file.parent.as_posix()}/" if file else ""

    def index(column: str) -> dict[str, list[int]]:
        rows_of = defaultdict(list)
        for row, cell in enumerate(sheet[column]):
            if text := as_text(cell).replace("\\", "/"):
                text = _as_in_file_names(text, column, file)
                # A path was written relative to the sheet, which need not lie among the recordings.
                rows_of[PurePosixPath(text.removeprefix(folder)).as_posix().casefold()].append(row)
                if column == "path" and folder and text.startswith(folder):
                    rows_of[text.casefold()].append(row)
        return rows_of

    def may_be_key(column: str) -> bool:
        # Ages and row numbers would match numeric ids by chance.
        is_text = not any(_as_in_file_names(as_text(cell), column, file).isdigit() for cell in sheet[column])
        return column not in ("site", "hypnogram") and (is_text or bool(_ID_COLUMN.fullmatch(str(column).lower())))

    origin = file or "the metadata"
    columns = [find_column(sheet, key, origin)] if key else list(filter(may_be_key, sheet.columns))
    columns.sort(key=_key_preference)
    people, files = [night.person_keys() for night in nights], [night.file_keys() for night in nights]
    options = []
    for column in columns:
        rows_of = index(column)
        # Never both ways at once: subject 7 may be in 3.edf.
        for keys in (files,) if column == "path" else (people, files):
            matched = [next((key for key in own if key in rows_of), None) for own in keys]
            if any(matched):
                options.append((column, rows_of, matched))
                break
    if not options:
        shown = [f"; {name} has {some(map(repr, map(as_text, sheet[name].dropna())), 2)}" for name in columns[:1]]
        raise InputError(
            f"{origin}: no column names these subjects ({some((repr(night.subject) for night in nights), 2)}) or "
            f"their files{''.join(shown)}. Ids are text, so 002 is not 2; metadata_key= names the column to join by."
        )
    return min(options, key=lambda option: (option[0] not in ("path", "subject"), option[2].count(None)))


def _as_in_file_names(text: str, column: str, file: Path | None) -> str:
    """The sheets that come with MESA and Sleep-EDF give a bare number for the id in the file names."""
    if column == "mesaid":
        return text.zfill(4)
    prefix = {"SC-subjects": "SC4", "ST-subjects": "ST7"}.get(file.stem if file else "")
    return prefix + text.zfill(2) if prefix and column in ("subject", "nr") and text.isdigit() else text


def _key_preference(column: str) -> tuple[bool, bool]:
    return column != "path", not _ID_COLUMN.fullmatch(str(column).lower())


def find_column(table: pd.DataFrame, name: str, origin: object) -> str:
    """A column by the name that the user wrote, which reading may have changed, as `Gender` to `sex`."""
    for wanted in (name, *clean_table(pd.DataFrame(columns=[name]))):
        for column in table.columns:
            if column_key(column) == column_key(wanted):
                return column
    raise InputError(f"{origin} has no column named {name!r}; its columns are {some(table.columns, 12)}")


def _collapse(sheet: pd.DataFrame, rows: list[list[int]], origin: object) -> pd.DataFrame:
    """One row for each night. Where several fit it, a value stands only if they agree on it."""
    pairs = pd.Series(rows, dtype=object).explode().dropna().astype(int)
    groups = sheet.iloc[pairs.to_numpy()].set_axis(pairs.index).groupby(level=0)
    agreed = groups.nunique() <= 1
    if disputed := list(agreed.columns[~agreed.all()]):
        message = f"{origin}: several rows fit one night and differ in {some(disputed)}, which was left empty there"
        warnings.warn(message, InputWarning, stacklevel=2)
    return groups.first().where(agreed).reindex(range(len(rows)))
