"""Visbrain's hypnograms: a stage and the time at which it ends, or a list that a second file describes."""

from pathlib import Path

import numpy as np

from pysleep.errors import InputError
from pysleep.files import check_size, read_text
from pysleep.hypnogram.entries import Entries, stage_list
from pysleep.hypnogram.formats.request import Request
from pysleep.hypnogram.formats.sidecar_codes import name_codes
from pysleep.hypnogram.formats.times import Column
from pysleep.hypnogram.formats.value_list import is_comment, is_value_list, read_value_list
from pysleep.tables.rows import Rows, split_lines, to_number


def is_visbrain(rows: Rows, request: Request) -> bool:
    return any(row[0].lower().startswith("*duration_sec") for row in rows[:20] if row)


def read_visbrain(rows: Rows, request: Request) -> Entries:
    top = next(number for number, row in enumerate(rows) if is_visbrain([row], request))
    body = {
        number: " ".join(row).strip().rpartition(" ")  # tabs or spaces
        for number, row in enumerate(rows[top:], top + 1)
        if not is_comment(row) and not row[0].startswith("*")
    }
    ends = Column([end for _, _, end in body.values()], list(body), request.source).values()
    durations = np.diff(ends, prepend=0)
    labels = [name.strip() for name, _, _ in body.values()]
    return Entries(request.source, labels, ends - durations, durations, only_stages=True)


def is_described_list(rows: Rows, request: Request) -> bool:
    return _description(request).is_file() and is_value_list(rows, request)


def read_described_list(rows: Rows, request: Request) -> Entries:
    """The description has lines such as `time 30` and `REM 4`."""
    path = _description(request)
    check_size(path, 1)
    pairs = {words[0]: words[1] for line in split_lines(read_text(path), path) if len(words := line.split()) == 2}
    seconds = to_number(pairs.pop("time", ""))
    if not seconds or seconds < 0:
        raise InputError(f"{request.source}: {path.name} needs a line with the seconds to a value, as in 'time 30'")
    levels = {code: "?" if name == "Nde" else name for name, code in pairs.items()}
    labels = name_codes(read_value_list(rows, request).labels, levels, request, path.name)
    return stage_list(request.source, labels, seconds)


def _description(request: Request) -> Path:
    path = Path(request.source)
    return path.with_name(f"{path.stem}_description.txt")
