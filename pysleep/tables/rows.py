"""Tables as people save them (CSV, TSV, Excel), read as rows of text and written with no live formulas."""

from __future__ import annotations

import csv
import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from pysleep.errors import InputError
from pysleep.files import FilePath, check_size, new_file, read_bytes, read_text, user_path
from pysleep.tables.workbooks import is_workbook, read_sheets

if TYPE_CHECKING:
    import pandas as pd

Rows = list[list[str]]  # blank rows are kept, so that a row's position is its number in the file

HEADER_SEARCH_ROWS = 200
MAX_MEGABYTES = 128
MAX_LINES = 500_000
MAX_COLUMNS = 5_000
MAX_CELLS = 10_000_000

_SEPARATORS = "\t;,|"  # a tie goes to the earlier, since commas are also decimal marks
_SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
_MISSING = {"", "-", "--", ".", "?", "na", "n/a", "n.a.", "nan", "null", "<na>"} | _SPREADSHEET_ERRORS
_FORMULA_STARTS = ("=", "+", "-", "@")
_UNIT = re.compile(
    r"[\[(].*[\])]|[%$€£]|y(ea)?rs?|months|days|h|hours|min|minutes|s|secs?|seconds|ms|hh:mm(:ss)?"
    r"|kg|c?m|kg/m[2²]|mmHg|bpm|\w*/h(r|our)?"
)
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_GROUPED_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}([ '.,])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_DECIMALS_OR_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def read_tables(path: Path) -> dict[str, Rows]:
    """The rows of each sheet by its name. A text file is one sheet with no name."""
    head = read_bytes(path, 4)
    check_size(path, MAX_MEGABYTES)
    if not is_workbook(head):
        return {"": split_rows(read_text(path), path)}
    sheets = read_sheets(path)
    if not sheets:
        raise InputError(f"{path}: the workbook is empty")
    return sheets


def split_lines(text: str, path: FilePath) -> list[str]:
    lines = list(islice(io.StringIO(text, newline=None), MAX_LINES + 1))
    if len(lines) > MAX_LINES:
        raise InputError(f"{path}: longer than the limit of {MAX_LINES:,} lines")
    return lines


def split_rows(text: str, path: Path) -> Rows:
    if max(map(text.count, _SEPARATORS)) > MAX_CELLS:
        raise InputError(f"{path}: over the limit of {MAX_CELLS:,} cells")
    lines = list(map(_as_table_line, split_lines(text, path)))
    sample = list(islice((line for line in lines if line.strip() and line[0] != "#"), HEADER_SEARCH_ROWS))
    try:
        separator = max(_SEPARATORS, key=lambda separator: _rows_that_agree(sample, separator))
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"{path}: not a readable table ({error})") from error
    if len(rows) < len(lines):
        _refuse_open_quote(rows, separator, path)
    tidy = _unguard if "'" in text else str.strip
    return [list(map(tidy, row)) for row in rows]


def rows_below(rows: Rows, top: int, is_skipped: Callable[[list[str]], bool], source: object) -> dict[int, list[str]]:
    """The rows below the header, which is row `top`, by their number in the file and each as wide as the header."""
    header, width = rows[top], len(rows[top])
    body = {
        number: row
        for number, row in enumerate(rows[top + 1 :], top + 2)
        if not is_skipped(row) and row != header  # files joined end to end repeat the header
    }
    if not body:
        raise InputError(f"{source}: no rows below the column names")
    if width > MAX_COLUMNS or len(body) * width > MAX_CELLS:
        raise InputError(f"{source}: over the limit of {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells")
    for number, row in body.items():
        if len(row) != width:
            if any(row[width:]):
                raise InputError(
                    f"{source}, row {number}: {len(row)} cells under {width} column names; "
                    "put quotes around any value that holds the separator, such as a decimal comma"
                )
            body[number] = (row + [""] * width)[:width]
    return body


def write_table(frame: pd.DataFrame, path: FilePath, overwrite: bool = False) -> Path:
    """Write CSV, or TSV if the name ends so. Text that a spreadsheet would run gets a leading apostrophe."""
    target = user_path(path)
    if target.suffix.lower() in (".xls", ".xlsx"):
        raise InputError(f"{target}: tables are written as .csv or .tsv")
    safe = frame.rename(columns=_guard)
    for name in safe.select_dtypes(exclude=["number", "bool"]).columns:
        safe[name] = safe[name].astype(object).map(_guard)
    separator, missing = ("\t", "n/a") if target.suffix.lower() == ".tsv" else (",", "")
    with new_file(target, overwrite) as draft:
        safe.to_csv(draft, sep=separator, na_rep=missing, index=False, encoding="utf-8")
    return target


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def are_units(row: list[str], header: list[str]) -> bool:
    """Whether a row gives its columns' units. A heading that is merged down into it stands in both."""
    return all(
        is_missing(cell) or cell == name or _UNIT.fullmatch(cell) for cell, name in zip(row, header, strict=True)
    )


def to_number(cell: str) -> float | None:
    """The finite number in a cell, with a decimal point or comma."""
    try:
        number = float(cell)
    except ValueError:
        cell = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
        if _NUMBER.fullmatch(cell):
            number = float(cell.replace(",", "."))
        elif grouped := _GROUPED_NUMBER.fullmatch(cell):
            number = float(cell.replace(grouped[1], "").replace(",", "."))
        else:
            return None
    return number if math.isfinite(number) and "_" not in cell else None


def may_mark_thousands(cells: Iterable[str], mark: str) -> str | None:
    """A cell such as `1,320`, if no other in its column shows that the mark is a decimal one."""
    marked = [cell for cell in cells if mark in cell]
    return marked[0] if marked and all(map(_DECIMALS_OR_THOUSANDS.fullmatch, marked)) else None


def plain_text(cell: str) -> str:
    """Text that looks the same compares the same: accents are composed, and no-break spaces are spaces."""
    return unicodedata.normalize("NFC", cell).replace("\N{NO-BREAK SPACE}", " ")


def column_key(name: object) -> str:
    """A column's name whatever its letter case and spacing: `Stage Codes` is `stage_codes`."""
    return "_".join(unicodedata.normalize("NFKC", str(name)).lower().split())


def _as_table_line(line: str) -> str:
    if line.rstrip() == '""':  # an empty cell in a table of one column, which is no blank line
        return "n/a\n"
    return "\n" if line.startswith(("```", "sep=")) else line


def _rows_that_agree(lines: list[str], separator: str) -> int:
    """How many rows share the commonest width, among those that the separator splits."""
    if not any(separator in line for line in lines):
        return 0
    widths = Counter(len(row) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True) if row[1:])
    return max(widths.values(), default=0)


def _refuse_open_quote(rows: Rows, separator: str, path: Path) -> None:
    """A quote that is never closed swallows the rows below it into one cell."""
    width = max(2, Counter(map(len, rows)).most_common(1)[0][0])
    for number, row in enumerate(rows, 1):
        for cell in row:
            below = cell.split("\n")[1:]
            if any(line.count(separator) == width - 1 for line in below) and (cell.endswith("\n") or width > 3):
                raise InputError(f"{path}, row {number}: the quote before {cell[:20]!r} is not closed")


def _guard(cell: object) -> object:
    text = str(cell) if isinstance(cell, Path) else cell
    return f"'{text}" if isinstance(text, str) and text.lstrip().startswith(_FORMULA_STARTS) else cell


def _unguard(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(_FORMULA_STARTS) else cell
