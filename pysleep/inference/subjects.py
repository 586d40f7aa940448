"""Remembering whom a model was trained on, without keeping their identifiers or their samples."""

import base64
import hashlib
import math
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pysleep.cohort.landmark_store import landmarks_of
from pysleep.cohort.landmarks import LANDMARK
from pysleep.cohort.matching import same_nights
from pysleep.cohort.person_ids import id_key
from pysleep.cohort.survey import Survey, survey

_LANDMARKS_KEPT = 16  # of each night
_SETS = ("hashes", "fingerprints", "landmarks")


@dataclass(frozen=True)
class SeenSubjects:
    salt: str = field(default_factory=lambda: secrets.token_hex(16))
    hashes: frozenset[str] = frozenset()  # of ids
    fingerprints: frozenset[str] = frozenset()  # hashes of recordings, which serve where one is too short for landmarks
    landmarks: frozenset[str] = frozenset()  # a few of each night, in base 64
    has_ids_only: bool = False  # some of its training left no trace of the recordings, as that of format 1 did not

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "SeenSubjects":
        hashes, fingerprints, landmarks = (frozenset(stored.get(name, ())) for name in _SETS)
        has_ids_only = stored.get("has_ids_only", bool(hashes) and not fingerprints)
        return cls(stored["salt"], hashes, fingerprints, landmarks, has_ids_only)

    def to_json(self) -> dict[str, Any]:
        return {name: sorted(value) if name in _SETS else value for name, value in vars(self).items()}

    def including(self, nights: pd.DataFrame) -> "SeenSubjects":
        """With the people and the recordings of these rows of `scan`."""
        surveys, landmarks = _described(nights)
        few = (each[:: math.ceil(len(each) / _LANDMARKS_KEPT)] for each in landmarks if len(each))
        return SeenSubjects(
            self.salt,
            self.hashes | {self._hash(id_key(subject)) for subject in nights["subject"]},
            self.fingerprints | {self._hash(repr(night.identity)) for night in surveys},
            self.landmarks | {base64.b64encode(each.tobytes()).decode() for each in few},
            self.has_ids_only,
        )

    def count(self, subjects: Iterable[str]) -> int:
        return sum(map(self._has_id, set(map(str, subjects))))

    def knows(self, nights: pd.DataFrame) -> np.ndarray:
        """Which rows of `scan` have an id or a recording that the model was trained on."""
        surveys, landmarks = _described(nights)
        known = np.array([self._hash(repr(night.identity)) in self.fingerprints for night in surveys])
        for row, (subject, site) in enumerate(zip(nights["subject"], nights["site"], strict=True)):
            bare = subject.removeprefix(f"{site}:")  # `scan` may have put the site before an id, or not
            known[row] |= self._has_id(bare) or self._has_id(f"{site}:{bare}")
        own = [np.frombuffer(base64.b64decode(text), LANDMARK) for text in sorted(self.landmarks)]
        for one, other in same_nights([*own, *landmarks]) if own else ():
            if one < len(own) <= other:
                known[other - len(own)] = True
        return known

    def _has_id(self, subject: str) -> bool:
        return self._hash(subject) in self.hashes or self._hash(id_key(subject)) in self.hashes

    def _hash(self, text: str) -> str:
        return hashlib.sha256(f"{self.salt}{text}".encode()).hexdigest()[:16]


def _described(nights: pd.DataFrame) -> tuple[list[Survey], list[np.ndarray]]:
    recordings = nights["path"].tolist()
    surveys = [survey(recording) for recording in recordings]
    return surveys, landmarks_of(recordings, surveys)
