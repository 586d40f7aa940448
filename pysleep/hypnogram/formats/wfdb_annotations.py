"""WFDB annotation files, such as CinC 2018's `.arousal`, slpdb's `.st` and Apnea-ECG's `.apn`."""

import re
from pathlib import Path
from typing import NamedTuple

from pysleep.errors import InputError
from pysleep.files import check_size, read_bytes
from pysleep.hypnogram.entries import Entries, from_rows
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.io.recordings.wfdb_recording import read_wfdb_header, wfdb_library

MAX_MEGABYTES = 4

# The MIT-BIH Polysomnographic Database has a note for each epoch: its stage, then its events, as in `2 OA`.
_SLPDB_SLEEP = re.compile(r"[1-4]( [A-Z]+)+")
_SLPDB = {str(stage): f"Stage {stage}" for stage in range(1, 5)} | {
    "H": "Hypopnea",
    "HA": "Hypopnea with arousal",
    "OA": "Obstructive apnea",
    "X": "Obstructive apnea with arousal",
    "CA": "Central apnea",
    "CAA": "Central apnea with arousal",
    "L": "Leg movements",
    "LA": "Leg movements with arousal",
    "A": "Arousal",
}


class _Mark(NamedTuple):
    second: float
    symbol: str
    description: str  # of the symbol
    note: str


def is_wfdb(path: Path, head: bytes) -> bool:
    """The format has no signature: it is binary, and either has CinC's suffix or lies beside a WFDB header."""
    is_binary = b"\0" in head and not head.startswith((b"\xff\xfe", b"\xfe\xff"))
    return is_binary and (path.suffix.lower() == ".arousal" or path.with_suffix(".hea").is_file())


def read_wfdb(path: Path) -> Entries:
    check_size(path, MAX_MEGABYTES)
    data = read_bytes(path)
    # Zeros mark the end, and nothing else. After a loss, the last stage left would last for the rest of the night.
    if not data.endswith(bytes(2)) or bytes(8) in data.rstrip(b"\0"):
        raise InputError(f"{path}: truncated or damaged, since the mark that ends WFDB annotations is not at its end")
    header_path = path.with_suffix(".hea")
    header = read_wfdb_header(header_path) if header_path.is_file() else None
    with wfdb_library(path) as (wfdb, name):
        wanted = ["symbol", "description"]
        notes = wfdb.read_annotations(Path(name).with_suffix(""), annotator=path.suffix[1:], label_fields=wanted)
        fields = list(zip(notes.sample.tolist(), notes.symbol, notes.description, notes.aux_note, strict=True))
    if not notes.fs:
        raise InputError(f"{path}: its times are in samples, so it needs {header_path.name} beside it for the rate")
    marks = [
        _Mark(sample / notes.fs, str(symbol), str(description), note.strip("\0 "))
        for sample, symbol, description, note in fields
    ]
    if path.suffix.lower() == ".apn":  # Apnea-ECG marks each minute A or N
        return from_rows(str(path), [(mark.second, 60, "Apnea") for mark in marks if mark.symbol == "A"])
    if any(_SLPDB_SLEEP.fullmatch(mark.note) for mark in marks) or path.suffix.lower() == ".st":
        words = ((mark.second, word) for mark in marks for word in mark.note.split())
        return from_rows(str(path), [(second, EPOCH_SECONDS, _SLPDB.get(word, word)) for second, word in words])
    rows = _spans(marks)
    last = max((onset for onset, _, _ in rows), default=0)
    end = header.n_frames / header.fs if header and header.n_frames else last + EPOCH_SECONDS
    return from_rows(str(path), rows, end=end - end % EPOCH_SECONDS)


def _spans(marks: list[_Mark]) -> list[tuple[float, float, str]]:
    """An event runs from `(name` to `name)`. A stage has one note, and lasts until the next."""
    rows: list[tuple[float, float, str]] = []
    opened: dict[str, int] = {}
    for mark in marks:
        name = mark.note.strip("()")
        if mark.note.endswith(")"):
            if (row := opened.pop(name, None)) is not None:
                rows[row] = rows[row][0], mark.second - rows[row][0], name
        elif mark.symbol == "+":  # the rhythm `(N` is no stage
            rows.append((mark.second, 0, f"Rhythm {name}"))
        elif name or mark.symbol != '"':
            opened[name] = len(rows)
            rows.append((mark.second, 0, name or mark.description))
    return rows
