"""Which reader an annotation file or object goes to."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pysleep.errors import InputError
from pysleep.files import check_size, read_bytes, read_text, user_path
from pysleep.hypnogram.entries import Entries
from pysleep.hypnogram.formats.annotations import from_mne, is_edf, read_edf
from pysleep.hypnogram.formats.luna import read_luna
from pysleep.hypnogram.formats.table import read_table
from pysleep.hypnogram.formats.table_columns import header_rank
from pysleep.hypnogram.formats.value_list import is_value_list, read_value_list
from pysleep.hypnogram.formats.wfdb_annotations import is_wfdb, read_wfdb
from pysleep.hypnogram.formats.xml_files import read_xml
from pysleep.hypnogram.formats.yasa_object import from_yasa
from pysleep.hypnogram.stage_names import StageNames
from pysleep.tables.header import find_header
from pysleep.tables.rows import Rows, read_tables, split_lines, split_rows
from pysleep.tables.workbooks import is_workbook

MAX_MEGABYTES = 32  # but an EDF may hold signals too


def read_entries(given: Any, names: StageNames, column: str | None, events: bool) -> Entries:
    if isinstance(given, str | os.PathLike):
        with np.errstate(over="ignore", invalid="ignore"):  # Entries refuses absurd times
            return _read_file(user_path(given), names, column, events)
    if hasattr(given, "hypno"):
        return from_yasa(given)
    annotations = getattr(given, "annotations", given)
    if hasattr(annotations, "orig_time"):
        return from_mne(annotations)
    raise InputError(f"annotations must be a file, a YASA hypnogram or MNE annotations, not {type(given).__name__}")


def _read_file(path: Path, names: StageNames, column: str | None, events: bool) -> Entries:
    source = str(path)
    head = read_bytes(path, 256)
    if is_edf(head):
        return read_edf(path)
    check_size(path, MAX_MEGABYTES)
    if is_workbook(head):
        sheets = list(read_tables(path).values())
        tables = [rows for rows in sheets if find_header(rows, partial(header_rank, column=column)) is not None]
        if len(tables) > 1:
            raise InputError(f"{source}: {len(tables)} sheets hold annotations; save one on its own")
        return _read_rows((tables or sheets)[0], source, names, column, events)
    if is_wfdb(path, head):
        return read_wfdb(path)
    text = read_text(path)
    if text.lstrip().startswith("<"):
        return read_xml(text.lstrip(), source, events)
    if path.suffix.lower() == ".annot":
        return read_luna(split_lines(text, path), source)
    return _read_rows(split_rows(text, path), source, names, column, events)


def _read_rows(rows: Rows, source: str, names: StageNames, column: str | None, events: bool) -> Entries:
    top = find_header(rows, partial(header_rank, column=column))
    if top is not None:
        return read_table(rows, top, source, names, column, events)
    if is_value_list(rows):
        return read_value_list(rows, source)
    raise InputError(f"{source}: a table of annotations needs a row of column names, such as onset, duration and stage")
