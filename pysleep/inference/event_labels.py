"""From annotations to yes or no for each epoch, and telling a night without events from one that nobody scored."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pysleep.errors import InputError
from pysleep.hypnogram.reading import read_events
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.io.recordings.opening import open_recording

_BREATHING_EVENT = re.compile("(?:a|hypo)pno?ea", re.IGNORECASE)
_WORD_EDGE = r"(?:(?<![a-z])|(?![a-z])|(?-i:(?<=[a-z])(?=[A-Z])))"  # also inside ObstructiveApnea
_NOT_DENIED = r"(?<!\bno)(?<!\bno[ _-])(?<!\bno[nt])(?<!\bno[nt][ _-])"
_OVERLAP_SECONDS = 5
_PLUS_AT = 195  # where an EDF or BDF header has the "+" of a file that can hold annotations


class EventReader:
    """Reads one kind of event night by night, and keeps what the cohort shows about which nights were scored."""

    def __init__(self, name: str) -> None:
        spellings = [_any_spelling(part) for part in name.split("|")]
        if not all(spellings):
            raise InputError(f"target='event:{name}' needs an annotation's name, as in 'event:Apnea'.")
        # CinC 2018 writes resp_centralapnea.
        self._named = rf"{_WORD_EDGE}(?:obstructive|central|mixed)?(?:{'|'.join(spellings)})s?{_WORD_EDGE}"
        self._is_breathing = bool(_BREATHING_EVENT.search(name))
        self.matched: set[str] = set()
        self.nights_with: Counter[str] = Counter()  # each annotation
        self._is_scored: dict[int, bool] = {}
        self._kept_in: dict[int, tuple[object, ...]] = {}

    def read(self, night: int, row: dict[str, Any]) -> np.ndarray:
        files = [row["event_file"]] if "event_file" in row else [row["path"], row.get("hypnogram", row["path"])]
        header, hypnogram = open_recording(row["path"]).header, row.get("hypnogram")
        placing = [row.get(key) for key in ("stage_codes", "stage_column", "stage_start")]
        distinct = {str(file): file for file in files}.values()
        events = pd.concat([read_events(file, header, *(placing if file == hypnogram else [])) for file in distinct])
        texts = events["name"].unique().tolist()
        matched = [text for text in texts if re.search(_NOT_DENIED + self._named, text, re.IGNORECASE)]
        self.nights_with.update(texts)
        self.matched.update(matched)
        # A night scored for one kind of breathing event was scored for the others.
        has_related = self._is_breathing and any(map(_BREATHING_EVENT.search, texts))
        self._is_scored[night] = "event_file" in row or bool(matched) or has_related
        self._kept_in[night] = _kept_in(row)
        events = events[events["name"].isin(matched).to_numpy()]
        epochs = int(round(header.duration, 6) // EPOCH_SECONDS)
        return mark_epochs(events["onset"].to_numpy(float), events["duration"].fillna(0).to_numpy(float), epochs)

    def blank_nights(self, is_healthy: np.ndarray) -> tuple[list[int], list[int]]:
        """Of the nights with no sign of these annotations: those that had no event, and those that are unknown.

        Their files look alike. But a healthy person's night can well be free of apneas. It is believed if, among the
        nights kept in the same way, most healthy ones show them and all the others do.
        """
        blank = [night for night, is_scored in self._is_scored.items() if not is_scored]
        counts = Counter((kept, is_healthy[night], self._is_scored[night]) for night, kept in self._kept_in.items())

        def is_believed(night: int) -> bool:
            kept = self._kept_in[night]
            is_any_unscored = counts[kept, False, False] > 0
            return self._is_breathing and not is_any_unscored and counts[kept, True, True] > counts[kept, True, False]

        return [night for night in blank if is_believed(night)], [night for night in blank if not is_believed(night)]


def mark_epochs(onsets: np.ndarray, durations: np.ndarray, epochs: int) -> np.ndarray:
    """An epoch is 1 if it holds five seconds of an event, or half of a shorter one."""
    margin = np.minimum(_OVERLAP_SECONDS, durations / 2)
    first = np.ceil((onsets + np.maximum(margin, 1e-6)) / EPOCH_SECONDS) - 1
    last = np.floor((onsets + durations - margin) / EPOCH_SECONDS)
    marked = np.zeros(epochs, np.float32)
    for start, stop in np.stack([first, last + 1], -1).clip(0, epochs).astype(int):
        marked[start:stop] = 1
    return marked


def _any_spelling(name: str) -> str:
    """A pattern for a name's words, however they are joined, with British or American apneas."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]", " ", name).split()
    return re.sub("pno?ea", "pno?ea", r"[\s_-]*".join(map(re.escape, words)), flags=re.IGNORECASE)


def _kept_in(row: dict[str, Any]) -> tuple[object, ...]:
    """The site, and the kinds of file that could hold a night's events."""
    is_plus = False
    if isinstance(row["path"], str):
        with Path(row["path"]).open("rb") as file:
            is_plus = file.read(_PLUS_AT + 1)[_PLUS_AT:] == b"+"
    return row.get("site"), is_plus, Path(str(row.get("event_file", row.get("hypnogram", "")))).suffix.lower()
