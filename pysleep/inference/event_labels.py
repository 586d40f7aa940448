"""From annotations to yes or no for each epoch, and telling a night without events from one that nobody scored."""

import re
from collections import Counter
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


class EventReader:
    """Reads one kind of event night by night, and counts what it meets."""

    def __init__(self, name: str) -> None:
        spellings = [_any_spelling(part) for part in name.split("|")]
        if not all(spellings):
            raise InputError(f"target='event:{name}' needs an annotation's name, as in 'event:Apnea'.")
        # CinC 2018 writes resp_centralapnea.
        self._named = rf"{_WORD_EDGE}(?:obstructive|central|mixed)?(?:{'|'.join(spellings)})s?{_WORD_EDGE}"
        self._is_breathing = bool(_BREATHING_EVENT.search(name))
        self.matched: set[str] = set()
        self.nights_with: Counter[str] = Counter()  # each annotation
        self.unscored = 0  # nights

    def read(self, row: dict[str, Any]) -> np.ndarray | None:
        """None for a night with no sign that this event was scored."""
        hypnogram = cell if isinstance(cell := row.get("hypnogram"), str) else None  # stages in memory hold no events
        found = [row["path"], hypnogram or row["path"], row.get("paired_events", row["path"])]
        files = [row["event_file"]] if "event_file" in row else found
        header = open_recording(row["path"]).header
        placing = [row.get(key) for key in ("stage_codes", "stage_column", "stage_start")]
        distinct = {str(file): file for file in files}.values()
        events = pd.concat([read_events(file, header, *(placing if file == hypnogram else [])) for file in distinct])
        texts = events["name"].unique().tolist()
        matched = [text for text in texts if re.search(_NOT_DENIED + self._named, text, re.IGNORECASE)]
        self.nights_with.update(texts)
        self.matched.update(matched)
        # A night scored for one kind of breathing event was scored for the others.
        has_related = self._is_breathing and any(map(_BREATHING_EVENT.search, texts))
        if not ("event_file" in row or matched or has_related):
            self.unscored += 1
            return None

        def marked(names: list[str]) -> np.ndarray:
            spans = events.loc[events["name"].isin(names).to_numpy(), ["onset", "duration"]].fillna(0).to_numpy(float)
            return mark_epochs(spans[:, 0], spans[:, 1], int(round(header.duration, 6) // EPOCH_SECONDS))

        labels = marked(matched)
        if self._is_breathing and "Unsure" in texts:  # a breathing event at NSRR, of a kind that depends on the cohort
            labels[marked(["Unsure"]) > labels] = np.nan
        return labels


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
