"""Remembering whom a model was trained on, without keeping their identifiers."""

import hashlib
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class SeenSubjects:
    salt: str = field(default_factory=lambda: secrets.token_hex(16))
    hashes: frozenset[str] = frozenset()

    def including(self, subjects: Iterable[str]) -> "SeenSubjects":
        return SeenSubjects(self.salt, self.hashes | self._hash(subjects))

    def count(self, subjects: Iterable[str]) -> int:
        return len(self.hashes & self._hash(subjects))

    def _hash(self, subjects: Iterable[str]) -> set[str]:
        return {hashlib.sha256(f"{self.salt}{subject}".encode()).hexdigest()[:16] for subject in subjects}
