"""The cells of Excel workbooks, as the text that their author sees."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pysleep.errors import InputError
from pysleep.files import read_bytes

XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
XLSX_SIGNATURE = b"PK\x03\x04"
MAX_UNPACKED_BYTES = 256_000_000
MAX_COMPRESSION = 100  # real sheets pack to about a tenth
MAX_CELLS = 5_000_000

_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')


class Sheet(NamedTuple):
    name: str
    rows: Iterator[list[str]]
    merged: list[tuple[int, range]]  # the first column and the rows of each merged cell, from 0


def is_workbook(head: bytes) -> bool:
    return head.startswith((XLS_SIGNATURE, XLSX_SIGNATURE))


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """The rows of each visible sheet that holds anything."""
    data = read_bytes(path)
    read = _xls_sheets if data.startswith(XLS_SIGNATURE) else _xlsx_sheets
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles and drop-down lists
            return _rectangles(read(data))
    except ImportError as error:
        raise InputError(f'{path}: Excel files need an extra (pip install ".[excel]"), or save it as CSV') from error
    except Exception as error:  # the engines have no common error for a damaged file
        cause = error.__cause__ or error
        raise InputError(f"{path}: not a readable Excel workbook ({cause}); save it as .xlsx or CSV") from error


def _rectangles(sheets: Iterator[Sheet]) -> dict[str, list[list[str]]]:
    filled, room = {}, MAX_CELLS
    for sheet in sheets:
        rows, width, visited = [], 0, 0
        for row in sheet.rows:
            visited += len(row) or 1
            while row and not row[-1]:
                row.pop()
            rows.append(row)
            width = max(width, len(row))
            if max(visited, len(rows) * width) > room:
                raise ValueError(f"over the limit of {MAX_CELLS:,} cells")
        room -= max(visited, len(rows) * width)
        if width:
            filled[sheet.name] = [row + [""] * (width - len(row)) for row in rows]
            _fill_down(filled[sheet.name], sheet.merged)
    return filled


def _fill_down(rows: list[list[str]], merged: list[tuple[int, range]]) -> None:
    """A cell merged over several rows, such as a subject over two nights, is stored only in the first."""
    for column, numbers in merged:
        for number in range(numbers.start + 1, min(numbers.stop, len(rows))):
            row, above = rows[number], rows[number - 1]
            if column >= len(row) or row[column] or not above[column] or not any(row):
                break
            row[column] = above[column]


def _xlsx_sheets(data: bytes) -> Iterator[Sheet]:
    import openpyxl

    unpacked = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())
    if unpacked > min(MAX_UNPACKED_BYTES, MAX_COMPRESSION * len(data)):
        raise ValueError(
            f"it unpacks to over the limit of {MAX_UNPACKED_BYTES // 10**6} MB or {MAX_COMPRESSION} times its size"
        )
    for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
        if sheet.sheet_state == "visible":
            sheet.reset_dimensions()  # the stated size is often wrong
            with sheet._get_source() as source:  # a read-only sheet does not list its merged cells
                bounds = [openpyxl.utils.range_boundaries(cells.decode()) for cells in _MERGED.findall(source.read())]
            rows = ([_shown(cell.value, cell.number_format) for cell in row] for row in sheet.rows)
            yield Sheet(sheet.title, rows, [(left - 1, range(top - 1, bottom)) for left, top, _, bottom in bounds])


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
            rows = ([shown(cell) for cell in row] for row in sheet.get_rows())
            yield Sheet(sheet.name, rows, [(left, range(top, stop)) for top, stop, left, _ in sheet.merged_cells])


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
