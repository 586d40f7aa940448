"""One way in for every kind of recording: EDF, BDF, WFDB, what MNE reads, mne.io.Raw and arrays."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from pysleep.errors import InputError
from pysleep.files import read_bytes, user_path
from pysleep.io.recordings.array_recording import ArrayRecording
from pysleep.io.recordings.arrays import Arrays
from pysleep.io.recordings.bids_channels import channels_file, with_sidecar
from pysleep.io.recordings.channel_files import ChannelFiles, channel_files
from pysleep.io.recordings.edf import Annotation, Epochs, Header, Signal, read_annotations, read_epochs, read_header
from pysleep.io.recordings.mne_recording import MNE_SUFFIXES, MneRecording, mne_files, open_with_mne
from pysleep.io.recordings.suffixes import UNREAD_SUFFIXES, WFDB_SUFFIX
from pysleep.io.recordings.wfdb_recording import WfdbRecording, wfdb_files

_EDF_START = re.compile(rb"0[ \x80-\xff]{7}|\xffBIOSEMI")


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
    if isinstance(source, EdfRecording | ChannelFiles | ArrayRecording):
        return source
    if is_raw(source):
        return MneRecording(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A recording is a path, an mne.io.Raw or from_arrays(), not a {type(source).__name__}.")
    path = user_path(source)
    recording = _open_file(path)
    recording.header = with_sidecar(recording.header, path)
    return recording


def _open_file(path: Path) -> Recording:
    name = path.name.lower()
    if name.endswith(WFDB_SUFFIX):
        return WfdbRecording(path)
    if name.endswith(MNE_SUFFIXES):
        return open_with_mne(path)
    if name.endswith(UNREAD_SUFFIXES) and path.exists() and not starts_as_edf(path):
        advice = "if it is BrainVision's, give its .vhdr; otherwise " if name.endswith(".eeg") else ""
        raise InputError(f"{path}: this format is not read; {advice}export it as EDF, or pass it as an mne.io.Raw")
    files = channel_files(path)
    return ChannelFiles(files) if files[1:] else EdfRecording(path)


def source_files(path: str | os.PathLike[str]) -> list[Path]:
    """Every file that a recording's samples, and the choice of its channels, depend on."""
    file = Path(path)
    name = file.name.lower()
    find = wfdb_files if name.endswith(WFDB_SUFFIX) else mne_files if name.endswith(MNE_SUFFIXES) else channel_files
    return find(file) + channels_file(file)


def own_annotations(path: Path, records: int | None = None) -> list[Annotation]:
    """The annotations inside a recording's file. `records` limits how much of an EDF is searched."""
    name = path.name.lower()
    if name.endswith(MNE_SUFFIXES):
        return open_with_mne(path).annotations()
    return [] if name.endswith(WFDB_SUFFIX) else read_annotations(path, records)


def starts_as_edf(path: Path) -> bool:
    try:
        return bool(_EDF_START.match(read_bytes(path, 8)))
    except InputError:
        return False


def in_memory(source: object) -> bool:
    """Whether a recording is an object, which can change unseen, and not a file."""
    return isinstance(source, Arrays) or is_raw(source)


def is_raw(source: object) -> bool:
    # Whoever holds a Raw has imported mne, so nobody else pays for the import.
    return "mne.io" in sys.modules and isinstance(source, sys.modules["mne.io"].BaseRaw)
