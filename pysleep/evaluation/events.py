"""From annotations to yes or no for each epoch, and telling a night without events from one that nobody scored."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pysleep.errors import InputError
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.io.recordings import open_recording
from pysleep.io.scoring import read_events

_BREATHING_EVENT = "apnea|hypopnea"
_OVERLAP_SECONDS = 5
_PLUS_AT = 195  # where an EDF or BDF header has the "+" of a file that can hold annotations


class EventReader:
    """Reads one kind of event night by night, and keeps what the cohort shows about which nights were scored."""

    def __init__(self, name: str) -> None:
        if not all(part.strip() for part in name.split("|")):
            raise InputError(f"target='event:{name}' needs an annotation's name, as in 'event:Apnea'.")
        words = "|".join(re.escape(part.strip().casefold()).replace("pnoea", "pnea") for part in name.split("|"))
        self._pattern = rf"(?<![a-z])(?<!\bno[ _-])(?<!\bno[nt][ _-])(?:{words})(?![a-z])"
        self._is_breathing = bool(re.search(_BREATHING_EVENT, words))
        # A night scored for one kind of breathing event was scored for the others.
        self._related = f"{self._pattern}|{_BREATHING_EVENT}" if self._is_breathing else self._pattern
        self.matched: set[str] = set()
        self.nights_with: Counter[str] = Counter()  # each annotation
        self._evidence: dict[int, tuple[bool, tuple[object, ...]]] = {}

    def read(self, night: int, row: dict[str, Any]) -> np.ndarray:
        files = [row["event_file"]] if "event_file" in row else [row["path"], row.get("hypnogram", row["path"])]
        header, scoring = open_recording(row["path"]).header, row.get("hypnogram")
        placing = [row.get(key) for key in ("stage_codes", "stage_column", "stage_start")]
        distinct = {str(file): file for file in files}.values()
        events = pd.concat([read_events(file, header, *(placing if file == scoring else [])) for file in distinct])
        texts = events["name"].astype(str).str.replace(r"(?<=[a-z])(?=[A-Z])", " ", regex=True)
        texts = texts.str.casefold().str.replace("pnoea", "pnea")
        self.nights_with.update(events["name"].unique())
        is_scored = "event_file" in row or bool(texts.str.contains(self._related).any())
        self._evidence[night] = (is_scored, _kept_in(row))
        events = events[texts.str.contains(self._pattern).to_numpy(bool)]
        self.matched.update(events["name"])
        epochs = int(round(header.duration, 6) // EPOCH_SECONDS)
        return mark_epochs(events["onset"].to_numpy(float), events["duration"].fillna(0).to_numpy(float), epochs)

    def blank_nights(self, healthy: np.ndarray) -> tuple[list[int], list[int]]:
        """Of the nights with no sign of this scoring: those that had no event, and those that are unknown.

        Their files look alike. But a healthy person's night can well be blank, and was scored if most of the
        healthy nights that are kept in the same way were.
        """
        counts = Counter(each for night, each in self._evidence.items() if healthy[night] and self._is_breathing)
        without: list[int] = []
        unknown: list[int] = []
        for night, (is_scored, kept_in) in self._evidence.items():
            if not is_scored:
                is_vouched_for = healthy[night] and counts[True, kept_in] > counts[False, kept_in]
                (without if is_vouched_for else unknown).append(night)
        return without, unknown


def mark_epochs(onsets: np.ndarray, durations: np.ndarray, epochs: int) -> np.ndarray:
    """An epoch is 1 if it holds five seconds of an event, or half of a shorter one."""
    margin = np.minimum(_OVERLAP_SECONDS, durations / 2)
    first = np.ceil((onsets + np.maximum(margin, 1e-6)) / EPOCH_SECONDS) - 1
    last = np.floor((onsets + durations - margin) / EPOCH_SECONDS)
    marked = np.zeros(epochs, np.float32)
    for start, stop in np.stack([first, last + 1], -1).clip(0, epochs).astype(int):
        marked[start:stop] = 1
    return marked


def _kept_in(row: dict[str, Any]) -> tuple[object, ...]:
    """The site, and the kinds of file that could hold a night's events."""
    is_plus = False
    if isinstance(row["path"], str):
        with Path(row["path"]).open("rb") as file:
            is_plus = file.read(_PLUS_AT + 1)[_PLUS_AT:] == b"+"
    return row.get("site"), is_plus, Path(str(row.get("event_file", row.get("hypnogram", "")))).suffix.lower()
