"""Which of the files that a search found stand for nights."""

import re
from pathlib import Path

from pysleep.cohort.pairing import ANNOTATION_SUFFIXES, is_annotation_edf, is_named_for_annotations
from pysleep.io.recordings.channel_files import channel_files
from pysleep.io.recordings.opening import starts_as_edf
from pysleep.io.recordings.suffixes import (
    CONTAINER_SUFFIXES,
    EDF_SUFFIXES,
    FOLDER_SUFFIXES,
    UNREAD_SUFFIXES,
    is_named_recording,
)

_NEVER_EDF = {*ANNOTATION_SUFFIXES, ".xls", ".ods", ".gz", ".mat", ".pdf", ".png", ".part", ".crdownload"}


def recordings_among(files: list[Path]) -> list[Path]:
    """A file for each night in one folder. A plain EDF is preferred to others of its name, such as PhysioNet's .hea."""
    edfs = dict.fromkeys(filter(_is_edf, files))
    nights = one_per_night([file for file in edfs if not is_annotation_edf(file)])
    stems = set(map(_stem, nights))
    others = (file for file in files if file not in edfs and is_named_recording(file.name))
    by_stem = {_stem(file): file for file in others if _stem(file) not in stems and not is_annotation_edf(file)}
    return sorted([*nights, *one_per_night(list(by_stem.values()))])


def one_per_night(files: list[Path]) -> list[Path]:
    """Where each channel has a file, the EEG's stands for the night."""
    kept, joined = set(), set()
    for file in sorted(files, key=lambda file: "eeg" not in file.name.lower()):
        if file not in joined:
            kept.add(file)
            joined.update(channel_files(file)[1:])
    return [file for file in files if file in kept]


def unread_nights(paths: list[Path], recordings: list[Path]) -> list[Path]:
    """Nights in formats that are not read, less those named after one that is, as the originals of an export are."""
    unread = [path for path in paths if path.name.lower().endswith(UNREAD_SUFFIXES) and not _is_edf(path)]
    known, folders = set(map(_stem, recordings)), {file.parent for file in recordings}
    nights: dict[object, Path] = {}
    for path in unread:
        stem = _stem(path)
        edges = r"[\W_]|$" if path.suffix.lower() in CONTAINER_SUFFIXES else "$"
        beginnings = {stem[: edge.start()] for edge in re.finditer(edges, stem)}
        if path.suffix.lower() in FOLDER_SUFFIXES:
            if path.parent not in folders and path.parent.name.casefold() not in known:
                nights.setdefault(path.parent, path)
        elif not (is_named_for_annotations(path) or known & beginnings):
            nights.setdefault((path.parent, stem), path)
    return list(nights.values())


def _stem(file: Path) -> str:
    return re.sub(r"\.(edf|bdf|rec)$", "", Path(file.name.casefold().removesuffix(".gz")).stem)


def _is_edf(path: Path) -> bool:
    """Whether a file is an EDF as it stands, under any extension."""
    suffix = path.suffix.lower()
    return suffix in EDF_SUFFIXES or (suffix not in _NEVER_EDF and starts_as_edf(path))
