"""The annotations inside an EDF+ or any other recording's file, and MNE's objects."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pysleep.hypnogram.classes import CLASS_SETS
from pysleep.hypnogram.entries import Clock, Entries, from_rows, header_clock, is_placeholder
from pysleep.hypnogram.exports import CLASSES_NOTE, MIDNIGHT_NOTE
from pysleep.io.recordings.opening import open_recording, own_annotations
from pysleep.io.recordings.suffixes import EDF_SUFFIXES, RECORDING_SUFFIXES

_CLASSES_BY_NOTE = {CLASSES_NOTE + " ".join(classes): classes for classes in CLASS_SETS}


def is_embedded(path: Path, head: bytes) -> bool:
    if path.name.lower().endswith(RECORDING_SUFFIXES) and path.suffix.lower() not in EDF_SUFFIXES:
        return True
    # A list of stages can start with 0 too, so the count of signals is checked as well as the version.
    return head.startswith(b"\xffBIOSEMI") or (
        len(head) >= 256
        and head[:8].decode("ascii", "ignore").strip(" \0") == "0"
        and head[252:256].strip(b" \0").isdigit()
    )


def read_embedded(path: Path) -> Entries:
    header = open_recording(path).header
    return _entries(str(path), own_annotations(path), header_clock(header.start_time, header.start_date))


def from_mne(annotations: Any) -> Entries:
    origin = annotations.orig_time
    rows = zip(annotations.onset, annotations.duration, map(str, annotations.description), strict=True)
    entries = _entries("the MNE annotations", rows, origin and header_clock(origin.time(), origin.date()))
    entries.before_crop = True
    return entries


def _entries(source: str, rows: Iterable[tuple[float, float, str]], clock: Clock | None) -> Entries:
    rows = list(rows)
    texts = {text for _, _, text in rows}
    rows = [row for row in rows if row[2] != MIDNIGHT_NOTE and row[2] not in _CLASSES_BY_NOTE]
    return from_rows(
        source,
        # After @@ comes the channel that it was scored on.
        [(onset, duration or 0, text.partition("@@")[0].strip()) for onset, duration, text in rows],
        clock=None if is_placeholder(clock) and MIDNIGHT_NOTE not in texts else clock,
        classes=next((classes for note, classes in _CLASSES_BY_NOTE.items() if note in texts), None),
    )
