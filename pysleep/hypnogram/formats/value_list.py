"""One stage a line, as a name or an integer."""

import re
from itertools import islice

from pysleep.errors import InputError
from pysleep.hypnogram.entries import MAX_ENTRIES, Entries, stage_list
from pysleep.hypnogram.formats.request import Request
from pysleep.hypnogram.formats.table_columns import is_stage_heading
from pysleep.tables.rows import Rows, is_missing

_COMMENT_STARTS = ("#", "%", "//")
_VALUE = re.compile(r"[^\s\[\]\"']+")


def is_comment(row: list[str]) -> bool:
    return not any(row) or (row[0].startswith(_COMMENT_STARTS) and not is_missing(row[0]))  # not #N/A


def is_value_list(rows: Rows, request: Request) -> bool:
    filled = [row for row in rows if not is_comment(row)]
    return len(filled) == 1 or not any(any(row[1:]) and "#" not in row[0] for row in filled)


def read_value_list(rows: Rows, request: Request) -> Entries:
    filled = [row for row in rows if not is_comment(row)]
    if len(filled) == 1:  # or all on one line
        values = [match[0] for match in islice(_VALUE.finditer(" ".join(filled[0])), MAX_ENTRIES + 1)]
    else:
        values = [row[0].partition("#")[0].rstrip() for row in filled]
    if values and is_stage_heading(values[0]):
        del values[0]
    if not values:
        raise InputError(f"{request.source}: holds no sleep stages")
    return stage_list(request.source, values)
