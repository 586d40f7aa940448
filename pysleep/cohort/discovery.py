"""From whatever a user calls their data to tables with a path for each night."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from pysleep.cohort.columns import object_column
from pysleep.cohort.manifest import clean_table, read_manifest
from pysleep.cohort.night_files import one_per_night, recordings_among, unread_nights
from pysleep.cohort.wording import some
from pysleep.errors import InputError, InputWarning
from pysleep.files import user_path
from pysleep.io.recordings.opening import in_memory, open_recording, starts_as_edf

_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".txt")
_MANIFEST_NAMES = [stem + suffix for stem in ("nights", "manifest") for suffix in (".csv", ".tsv", ".xlsx")]


@dataclass(frozen=True)
class Part:
    table: pd.DataFrame
    folder: Path | None = None
    """The folder that was searched, if the table lists what was found there."""


def gather(data: Any) -> list[Part]:
    if isinstance(data, pd.DataFrame):
        return [_listed(clean_table(data), "the table")]
    if in_memory(data):
        return [Part(_table_of([data]))]
    if isinstance(data, str | os.PathLike):
        return _from_path(absolute(data))
    if not isinstance(data, Iterable):
        raise InputError(f"data is a folder, a manifest, recordings or a DataFrame, not a {type(data).__name__}")
    items = [item if in_memory(item) else absolute(item) for item in data]
    if not items:
        raise InputError("the list of recordings is empty")
    groups = [item for item in items if isinstance(item, Path) and (item.is_dir() or _is_table(item))]
    recordings = [item for item in items if in_memory(item) or item not in groups]
    files = set(one_per_night([item for item in recordings if isinstance(item, Path)]))
    recordings = [item for item in recordings if in_memory(item) or item in files]
    parts = [part for group in groups for part in _from_path(group)]
    return [*parts, Part(_table_of(recordings))] if recordings else parts


def absolute(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"a recording is a path, an mne.io.Raw or from_arrays(), not a {type(path).__name__}")
    # Links are not resolved: DataLad and git-annex point them at names that say nothing.
    return Path(os.path.abspath(user_path(path)))  # noqa: PTH100


def _from_path(path: Path) -> list[Part]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_dir():
        return _from_folder(path)
    if _is_table(path):
        return [_listed(read_manifest(path), path)]
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        open_recording(path)  # a lone file that cannot be read is an error, not a row
    return [Part(_table_of([path]))]


def _from_folder(root: Path) -> list[Part]:
    """A manifest speaks for its folder and those below; elsewhere every recording counts."""
    recordings, manifests = _walk(root)
    parts: list[Part] = []
    covered: list[Path] = []
    for manifest in manifests:
        if any(manifest.is_relative_to(folder) for folder in covered):
            continue
        table = read_manifest(manifest)
        if "path" not in table:
            continue
        parts.append(_listed(table, manifest))
        covered.append(manifest.parent)
        inside = {path for path in recordings if path.is_relative_to(manifest.parent)}
        recordings = [path for path in recordings if path not in inside]
        if left_out := sorted(inside - {Path(path) for path in parts[-1].table["path"].dropna()}):
            message = f"{manifest} does not list {some(path.name for path in left_out)}, so the scan leaves that out"
            warnings.warn(message, InputWarning, stacklevel=2)
    if recordings:
        parts.append(Part(_table_of(recordings), root))
    if not parts:
        raise InputError(f"{root}: no recording in this folder or below it")
    return parts


def _walk(root: Path) -> tuple[list[Path], list[Path]]:
    recordings, manifests, seen, visited = [], [], [], set()

    def report(error: OSError) -> None:
        warnings.warn(f"{error.filename} was skipped: {error.strerror}", InputWarning, stacklevel=2)

    for top, folders, names in os.walk(root, onerror=report, followlinks=True):
        status = Path(top).stat()
        if (status.st_dev, status.st_ino) in visited:  # a link back into the tree
            folders.clear()
            continue
        visited.add((status.st_dev, status.st_ino))
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        files = [Path(top, name) for name in sorted(names) if not name.startswith(".")]
        manifests += [file for name in _MANIFEST_NAMES for file in files if file.name.lower() == name]
        recordings += recordings_among(files)
        seen += [*files, *(Path(top, name) for name in folders)]  # some formats keep a night as a folder
    return recordings + unread_nights(seen, recordings), manifests


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in _TABLE_SUFFIXES and not starts_as_edf(path)


def _listed(table: pd.DataFrame, origin: Path | str) -> Part:
    if "path" not in table:
        raise InputError(f"{origin} has no column named path; its columns are {some(table.columns, 12)}")
    if table.empty:
        raise InputError(f"{origin} lists no recordings")
    table = table.copy()
    for column in {"path", "hypnogram"} & set(table):
        cells = [str(absolute(cell)) if isinstance(cell, str | os.PathLike) else cell for cell in table[column]]
        table[column] = object_column(cells).set_axis(table.index)
    return Part(table)


def _table_of(recordings: list[Any]) -> pd.DataFrame:
    return object_column([item if in_memory(item) else str(item) for item in recordings]).to_frame("path")
