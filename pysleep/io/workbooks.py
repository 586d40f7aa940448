"""The cells of Excel workbooks, as the text that their author sees."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pysleep.errors import InputError
from pysleep.io.files import read_bytes

XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
XLSX_SIGNATURE = b"PK\x03\x04"
MAX_UNPACKED_BYTES = 256_000_000
MAX_CELLS = 5_000_000

Sheet = tuple[str, Iterator[list[str]]]


def is_workbook(head: bytes) -> bool:
    return head.startswith((XLS_SIGNATURE, XLSX_SIGNATURE))


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """The rows of each visible sheet that holds anything."""
    data = read_bytes(path)
    read = _xls_sheets if data.startswith(XLS_SIGNATURE) else _xlsx_sheets
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles and drop-down lists
            sheets = {name: _rectangle(rows) for name, rows in read(data)}
    except ImportError as error:
        raise InputError(f'{path}: Excel files need an extra (pip install ".[excel]"), or save it as CSV') from error
    except Exception as error:  # the engines have no common error for a damaged file
        raise InputError(f"{path}: not a readable Excel workbook ({error}); save it as .xlsx or CSV") from error
    return {name: rows for name, rows in sheets.items() if any(map(any, rows))}


def _rectangle(rows: Iterator[list[str]]) -> list[list[str]]:
    kept: list[list[str]] = []
    width = 0
    for row in rows:
        kept.append(row if any(row) else [])
        width = max(width, len(kept[-1]))
        if len(kept) * max(width, 1) > MAX_CELLS:
            raise ValueError(f"over the limit of {MAX_CELLS:,} cells")
    return [row + [""] * (width - len(row)) for row in kept]


def _xlsx_sheets(data: bytes) -> Iterator[Sheet]:
    import openpyxl

    if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist()) > MAX_UNPACKED_BYTES:
        raise ValueError(f"it unpacks to over the limit of {MAX_UNPACKED_BYTES // 10**6} MB")
    for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
        if sheet.sheet_state == "visible":
            sheet.reset_dimensions()  # the stated size is often wrong
            yield sheet.title, ([_shown(cell.value, cell.number_format) for cell in row] for row in sheet.rows)


def _xls_sheets(data: bytes) -> Iterator[Sheet]:
    import xlrd

    book = xlrd.open_workbook(file_contents=data, formatting_info=True, logfile=io.StringIO())

    def shown(cell: Any) -> str:
        value = None if cell.ctype == xlrd.XL_CELL_ERROR else cell.value
        if cell.ctype == xlrd.XL_CELL_BOOLEAN:
            value = bool(value)
        elif cell.ctype == xlrd.XL_CELL_DATE:
            moment = xlrd.xldate_as_datetime(cell.value, book.datemode)
            value = moment.time() if cell.value < 1 else moment
        number_format = book.format_map.get(book.xf_list[cell.xf_index].format_key)
        return _shown(value, number_format and number_format.format_str)

    for sheet in book.sheets():
        if not sheet.visibility:
            yield sheet.name, ([shown(cell) for cell in row] for row in sheet.get_rows())


def _shown(value: object, number_format: str | None) -> str:
    if value is None:
        return ""
    if isinstance(value, int | float) and not isinstance(value, bool) and float(value).is_integer():
        # An id shown as 002 is stored as 2, with the format 000.
        digits = len(number_format) if number_format and re.fullmatch("0+", number_format) else 1
        return f"{int(value):0{digits}d}"
    if isinstance(value, datetime.datetime) and "h" not in (number_format or "h").lower():
        return str(value.date())
    return str(value).strip()
