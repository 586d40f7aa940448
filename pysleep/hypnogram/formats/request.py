"""What every reader is told."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from pysleep.errors import InputError
from pysleep.hypnogram.entries import NoStagesError
from pysleep.hypnogram.stage_names import StageNames
from pysleep.io.recordings.edf import Header
from pysleep.tables.rows import column_key

T = TypeVar("T")


@dataclass(frozen=True)
class Request:
    source: str  # the file's path, with which every message begins
    names: StageNames
    column: str | None
    events: bool  # events are wanted, not stages; a reader may give both
    recording: Header | None

    def choose(self, options: Mapping[str, T], what: str) -> T:
        """The one that `column` names, among a file's several sets of stages, or else the only one."""
        named = [value for name, value in options.items() if column_key(name) == column_key(self.column)]
        if self.column is not None and named:
            return named[0]
        if not options:
            raise NoStagesError(f"{self.source}: holds no sleep stages")
        if len(options) > 1 or self.column is not None:
            listed = ", ".join(map(repr, options))
            raise InputError(f"{self.source}: its {what} are {listed}; name one with column= or stage_column")
        return next(iter(options.values()))
