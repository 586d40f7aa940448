"""Which reader a file or an object goes to. To add a format, write its reader and list it here."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from pysleep.errors import InputError
from pysleep.files import check_size, read_bytes, read_text, user_path
from pysleep.hypnogram.entries import MAX_MEGABYTES, Entries, NoStagesError
from pysleep.hypnogram.formats.annotations import from_mne, is_embedded, read_embedded
from pysleep.hypnogram.formats.domino import is_domino, read_domino
from pysleep.hypnogram.formats.headless import read_headless, split_at_spaces
from pysleep.hypnogram.formats.json_list import is_json, read_json_list
from pysleep.hypnogram.formats.luna import read_luna
from pysleep.hypnogram.formats.nsrr import read_nsrr, read_profusion, without_profusion_events
from pysleep.hypnogram.formats.philips import read_philips
from pysleep.hypnogram.formats.remlogic import read_remlogic
from pysleep.hypnogram.formats.request import Request
from pysleep.hypnogram.formats.table import header_row, is_table, read_table
from pysleep.hypnogram.formats.value_list import is_value_list, read_value_list
from pysleep.hypnogram.formats.visbrain import is_described_list, is_visbrain, read_described_list, read_visbrain
from pysleep.hypnogram.formats.wfdb_annotations import is_wfdb, read_wfdb
from pysleep.hypnogram.formats.wonambi import read_wonambi
from pysleep.hypnogram.formats.wsc import EVENTS_ENDING, is_wsc_stages, read_wsc_events, read_wsc_stages
from pysleep.hypnogram.formats.wsc_log import is_wsc_log, read_wsc_log
from pysleep.hypnogram.formats.xml_tree import parse_xml
from pysleep.hypnogram.formats.yasa_object import from_yasa
from pysleep.tables.rows import Rows, read_tables, split_rows
from pysleep.tables.workbooks import is_workbook

_BY_ROOT = {
    "PSGAnnotation": read_nsrr,
    "CMPStudyConfig": read_profusion,
    "PatientStudy": read_philips,
    "EventExport": read_remlogic,
    "annotations": read_wonambi,
}
_BY_NAME = {".annot": read_luna, EVENTS_ENDING: read_wsc_events}
_BY_TEXT = ((is_domino, read_domino), (is_json, read_json_list), (is_wsc_log, read_wsc_log))
# Text and workbooks, once cut into cells. The first that fits reads the file.
_BY_ROWS = (
    (is_visbrain, read_visbrain),
    (is_wsc_stages, read_wsc_stages),
    (is_table, read_table),
    (is_described_list, read_described_list),
    (is_value_list, read_value_list),
)


def read_entries(given: Any, request: Request) -> Entries:
    if isinstance(given, str | os.PathLike):
        with np.errstate(over="ignore", invalid="ignore"):  # Entries refuses absurd times
            return _read_file(user_path(given), request)
    if hasattr(given, "hypno"):
        return from_yasa(given)
    annotations = getattr(given, "annotations", given)
    if hasattr(annotations, "orig_time"):
        return from_mne(annotations)
    raise InputError(f"annotations must be a file, a YASA hypnogram or MNE annotations, not {type(given).__name__}")


def _read_file(path: Path, request: Request) -> Entries:
    head = read_bytes(path, 256)
    if is_embedded(path, head):
        return read_embedded(path)
    check_size(path, MAX_MEGABYTES)
    if is_workbook(head):
        return _read_workbook(path, request)
    if is_wfdb(path, head):
        return read_wfdb(path)
    text = read_text(path)
    if text.lstrip().startswith("<"):
        return _read_xml(text.lstrip(), request)
    for ending, read in _BY_NAME.items():
        if path.name.lower().endswith(ending):
            return read(text, request)
    for fits, read in _BY_TEXT:
        if fits(text):
            return read(text, request)
    return _read_rows(split_at_spaces(split_rows(text, path)), request)


def _read_xml(text: str, request: Request) -> Entries:
    root = parse_xml(text if request.events else without_profusion_events(text), request.source)
    if root.tag not in _BY_ROOT:
        known = "NSRR's, Profusion's, Philips's, RemLogic's or Wonambi's"
        raise NoStagesError(f"{request.source}: XML with the root <{root.tag}> is not {known}")
    return _BY_ROOT[root.tag](root, request)


def _read_workbook(path: Path, request: Request) -> Entries:
    sheets = list(read_tables(path).values())
    tables = [rows for rows in sheets if header_row(rows, request) is not None]
    if len(tables) > 1:
        raise InputError(f"{path}: {len(tables)} sheets hold annotations; save one on its own")
    rows = (tables or sheets)[0]
    text = "\n".join(map(";".join, rows))
    read = next((read for fits, read in _BY_TEXT if fits(text)), None)
    return read(text, request) if read else _read_rows(rows, request)


def _read_rows(rows: Rows, request: Request) -> Entries:
    read = next((read for fits, read in _BY_ROWS if fits(rows, request)), read_headless)
    return read(rows, request)
