"""WFDB annotation files, such as CinC 2018's `.arousal`."""

from pathlib import Path

import numpy as np

from pysleep.errors import InputError
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.io.scoring.entries import Entries


def is_wfdb(path: Path, head: bytes) -> bool:
    """The format has no signature: it is binary, and either has CinC's suffix or lies beside a WFDB header."""
    is_binary = b"\0" in head and not head.startswith((b"\xff\xfe", b"\xfe\xff"))
    return is_binary and (path.suffix.lower() == ".arousal" or path.with_suffix(".hea").is_file())


def read_wfdb(path: Path) -> Entries:
    try:
        import wfdb
    except ImportError as error:
        raise InputError(f'{path}: WFDB annotations need an extra: pip install ".[wfdb]"') from error

    record = path.absolute().with_suffix("")
    if "::" in str(record):  # wfdb would take what follows for a URL
        raise InputError(f"{path}: a WFDB file's path cannot hold '::'")
    try:
        notes = wfdb.read_annotations(record, annotator=path.suffix[1:])
        header = wfdb.read_header(record) if path.with_suffix(".hea").is_file() else None
    except Exception as error:  # wfdb has no error of its own for a damaged file
        raise InputError(f"{path}: not readable as WFDB annotations ({error})") from error
    if not notes.fs:
        raise InputError(f"{path}: its times are in samples, so it needs {record.name}.hea beside it for the rate")

    labels: list[str] = []
    onsets: list[float] = []
    durations: list[float] = []
    opened: dict[str, int] = {}
    for second, note in zip(notes.sample / notes.fs, notes.aux_note, strict=True):
        # An event runs from `(name` to `name)`. A stage has one note, and lasts until the next.
        note = note.strip("\0 ")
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
