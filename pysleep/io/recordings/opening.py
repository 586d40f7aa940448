"""One way in for every kind of recording: EDF, BDF, WFDB, mne.io.Raw and arrays."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from pysleep.errors import InputError
from pysleep.files import user_path
from pysleep.io.recordings.array_recording import ArrayRecording
from pysleep.io.recordings.arrays import Arrays
from pysleep.io.recordings.edf import Epochs, Header, Signal, read_epochs, read_header
from pysleep.io.recordings.mne_recording import MneRecording
from pysleep.io.recordings.wfdb_recording import WfdbRecording, wfdb_files


class Recording(Protocol):
    name: str  # for messages
    header: Header

    def read_epochs(
        self,
        signals: Mapping[str, Any],
        epoch_seconds: int = 30,
        threads: int | None = None,
        start: int = 0,
        stop: int | None = None,
    ) -> Epochs:
        """As `pysleep.read_epochs`."""


class EdfRecording:
    def __init__(self, path: Path) -> None:
        self.name, self.header = str(path), read_header(path)

    def read_epochs(
        self,
        signals: Mapping[str, Signal | float],
        epoch_seconds: int = 30,
        threads: int | None = None,
        start: int = 0,
        stop: int | None = None,
    ) -> Epochs:
        return read_epochs(self.name, signals, epoch_seconds, threads, start, stop)


def open_recording(source: Any) -> Recording:
    """Open a path or an mne.io.Raw, reading only its header. An open recording is given back as it is."""
    if isinstance(source, EdfRecording | ArrayRecording):
        return source
    if is_raw(source):
        return MneRecording(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A recording is a path, an mne.io.Raw or from_arrays(), not a {type(source).__name__}.")
    path = user_path(source)
    return WfdbRecording(path) if _is_wfdb(path) else EdfRecording(path)


def source_files(path: str | os.PathLike[str]) -> list[str | os.PathLike[str]]:
    """Every file that a recording's samples depend on."""
    return [*wfdb_files(Path(path))] if _is_wfdb(path) else [path]


def in_memory(source: object) -> bool:
    """Whether a recording is an object, which can change unseen, and not a file."""
    return isinstance(source, Arrays) or is_raw(source)


def is_raw(source: object) -> bool:
    # Whoever holds a Raw has imported mne, so nobody else pays for the import.
    return "mne.io" in sys.modules and isinstance(source, sys.modules["mne.io"].BaseRaw)


def _is_wfdb(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).endswith(".hea")
