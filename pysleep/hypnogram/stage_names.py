"""What an annotation file's words and integer codes mean."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from pysleep.errors import InputError
from pysleep.hypnogram.classes import STAGES
from pysleep.tables.rows import is_missing, to_number

Codes = str | Mapping[Any, Any]

NO_STAGE = "?"
EVENT = "event"  # in a mapping: this label is no stage, whatever it looks like
# The stage of each code from 0. Codes above these are unscored, except in `yasa`, where negative ones are.
CODE_TABLES = {
    "nsrr": ("W", "N1", "N2", "N3", "N3", "REM"),
    "yasa": STAGES,
    "ucddb": ("W", "REM", "N1", "N2", "N3", "N3"),
}

_SPELLINGS = {
    "W": "w wk wake awake waking wakefulness s0",
    "N1": "n1 s1 nrem1 nonrem1",
    "N2": "n2 s2 nrem2 nonrem2",
    "N3": "n3 s3 nrem3 nonrem3 n4 s4 nrem4 nonrem4 sws slowwave",
    "REM": "r rem rapideyemovement",
    "Light": "light",
    "Deep": "deep",
    "NREM": "n nr nrem nonrem",
    "Sleep": "sleep",
    NO_STAGE: "? u uns unscored notscored unstaged nostage mt movementtime",
}
_NAMES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_NUMBERED = {"0": "W", "1": "N1", "2": "N2", "3": "N3", "4": "N3"}  # only after the word "stage"
# Unscored in a list of stages, but among events they lie over a stage and leave it standing.
_DISTURBANCES = ("a", "art", "artefact", "artifact", "m", "mvt", "movement", "l", "unknown", "undefined", "unsure")
_DECORATION = re.compile(r"(?:sleep)?(stage)?(.+?)(?:sleep)?")


class StageNames:
    """Looks labels up in the user's `codes`, then among the usual names."""

    def __init__(self, codes: Codes | None) -> None:
        self.table = None
        self.mapping: dict[str, str] = {}
        if isinstance(codes, str) and codes.strip().lower() in CODE_TABLES:
            self.table = codes.strip().lower()
        elif codes is not None:
            self.mapping = {_key(str(label)): _mapped_stage(stage) for label, stage in _pairs(codes)}

    def __call__(self, label: str) -> str | None:
        """A class name, NO_STAGE, or None if the label is not a stage."""
        name = self.stated(label) or stage_name(label)
        return None if name == EVENT else name

    def stated(self, label: str) -> str | None:
        """What the user's codes say of a label, if anything."""
        code = to_code(label)
        if self.table and code is not None:
            return _in_table(code, self.table)
        return self.mapping.get(_key(label))


@lru_cache(maxsize=4096)
def stage_name(label: str) -> str | None:
    """The class that a word names (`Sleep stage 4`, `SLEEP-S2`, `wake`), NO_STAGE, or None for any other word."""
    word = re.sub(r"[\s_.:\"'\u2010-\u2014-]", "", _key(label).partition("@@")[0])
    match = _DECORATION.fullmatch(word)
    if word in _NAMES or not match:
        return _NAMES.get(word)
    if match[1] and is_disturbance(match[2]):
        return NO_STAGE
    return _NAMES.get(match[2]) or (_NUMBERED.get(match[2]) if match[1] else None)


def is_disturbance(label: str) -> bool:
    return is_missing(label) or label.lower() in _DISTURBANCES or label.lower().startswith("lights")


@lru_cache(maxsize=4096)
def to_code(label: str) -> int | None:
    number = to_number(label)
    return int(number) if number is not None and number.is_integer() else None


def likely_tables(codes: set[int]) -> dict[str, int]:
    """The code for REM in each table that could be a night's: it must know every code, and find wake and REM.

    UCDDB's would accept nearly any file, and is known by its files' names.
    """
    rem = {name: CODE_TABLES[name].index("REM") for name in ("nsrr", "yasa")}
    return {name: code for name, code in rem.items() if {0, code} <= codes and all(_in_table(c, name) for c in codes)}


def _in_table(code: int, table: str) -> str | None:
    if 0 <= code < len(CODE_TABLES[table]):
        return CODE_TABLES[table][code]
    return NO_STAGE if (code < 0) == (table == "yasa") else None


@lru_cache(maxsize=4096)
def _key(label: str) -> str:
    code = to_code(label.strip())
    return unicodedata.normalize("NFKC", label).casefold().strip() if code is None else str(code)


def _pairs(codes: Codes) -> list[tuple[Any, Any]]:
    if isinstance(codes, Mapping):
        return list(codes.items())
    pairs = [pair.rpartition("=") for pair in re.split("[,;]", str(codes)) if pair.strip()]
    if not pairs or not all(label for label, _, _ in pairs):
        raise InputError(
            f"stage codes {codes!r} must be one of {', '.join(CODE_TABLES)}, or a mapping such as '0=W, 1=N1, 9=?'"
        )
    return [(label, stage) for label, _, stage in pairs]


def _mapped_stage(stage: object) -> str:
    text = "" if stage is None else str(stage).strip()
    if text.lower() == EVENT:
        return EVENT
    code = to_code(text)
    name = (NO_STAGE if is_disturbance(text) else stage_name(text)) if code is None else _in_table(code, "yasa")
    if name is None:
        raise InputError(f"stage codes map to {stage!r}, which is not one of {', '.join(STAGES)} or ? for unscored")
    return name
