"""WFDB annotation files, such as CinC 2018's `.arousal`."""

from pathlib import Path

import numpy as np

from pysleep.errors import InputError
from pysleep.files import check_size, read_bytes
from pysleep.hypnogram.entries import Entries
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.io.recordings.wfdb_recording import read_wfdb_header, wfdb_library

MAX_MEGABYTES = 4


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
        notes = wfdb.read_annotations(Path(name).with_suffix(""), annotator=path.suffix[1:])
        marks = list(zip(notes.sample.tolist(), notes.aux_note, strict=True))
    if not notes.fs:
        raise InputError(f"{path}: its times are in samples, so it needs {header_path.name} beside it for the rate")

    labels: list[str] = []
    onsets: list[float] = []
    durations: list[float] = []
    opened: dict[str, int] = {}
    for sample, text in marks:
        # An event runs from `(name` to `name)`. A stage has one note, and lasts until the next.
        second, note = sample / notes.fs, text.strip("\0 ")
        name = note.strip("()")
        if note.endswith(")") and name in opened:
            position = opened.pop(name)
            durations[position] = second - onsets[position]
        elif name and not note.endswith(")"):
            opened[name] = len(labels)
            labels.append(name)
            onsets.append(second)
            durations.append(0.0)
    end = header.n_frames / header.fs if header and header.n_frames else max(onsets, default=0) + EPOCH_SECONDS
    return Entries(str(path), labels, np.array(onsets), np.array(durations), end=end - end % EPOCH_SECONDS)
