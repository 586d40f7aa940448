"""Which columns of a table of annotations hold the times and which the stages."""

import re
import unicodedata
from functools import lru_cache

from pysleep.errors import InputError
from pysleep.hypnogram.exports import PROBABILITY_PREFIX
from pysleep.hypnogram.formats.request import Request
from pysleep.hypnogram.stage_names import stage_name
from pysleep.tables.rows import column_key, to_number

# Headings less their units, accents and punctuation, the most trusted first.
_HEADINGS = {
    "onset": "onset recordingonset onsettime elapsed elapsedtime start starttime begin begintime from time clocktime "
    "epochstart epochstarttime clock timestamp datetime timeofday seconds sec "
    "heurededebut debut heure anfangszeit startzeit beginn zeit inicio",
    "duration": "duration dur length duree dauer duracion durata",
    "end": "end endtime stop stoptime to heuredefin fin endzeit ende",
    "run": "run session night visit recording record file filename subject participant patient",
    "date": "date startdate datum",
    "epoch": "epoch epochs epochnumber epochno epochindex epoche epoque",
    "event": "event annotation description trialtype label class name eventname eventconcept evenement ereignis "
    "evento eventtype type text value",
}
_ROLES = {
    heading: (role, rank) for role, headings in _HEADINGS.items() for rank, heading in enumerate(headings.split())
}
_STAGE_HEADING = re.compile(r"stag(e|ing)|hypno|stade|stadi|scorer|^score$|^scoring$")
_LETTER = re.compile(r"[^\W\d]")
_COMMENT_OR_VALUE = re.compile(r"#|[\d:.,]+$")
_UNIT = re.compile(r"[\s_\[(](s|secs?|seconds?|ms|msec|milliseconds?|min|mins|minutes?|h|hours?|samples?)[\])]?$")
_UNIT_SECONDS = {"ms": 1e-3, "mil": 1e-3, "min": 60.0, "h": 3600.0}


def header_rank(row: list[str], column: str | None) -> int:
    """2 for a row that names a time and another column of annotations, 1 for one that names only the stages."""
    if len(row) < 2:
        return 0
    wanted = column and column_key(column)
    words = filter(_LETTER.search, set(row))  # so a column that is asked for by its number matches no value
    roles = {"stage" if wanted and column_key(cell) == wanted else _role(cell)[0] for cell in words} - {"", "run"}
    if (len(roles) > 1 or column in row) and roles & {"onset", "epoch"}:
        return 2
    return "stage" in roles and not _COMMENT_OR_VALUE.match(row[0])


def columns_for(role: str, header: list[str]) -> list[int]:
    positions = [position for position, heading in enumerate(header) if _role(heading)[0] == role]
    return sorted(positions, key=lambda position: _role(header[position])[1])


def is_stage_heading(text: str) -> bool:
    return _role(text)[0] in ("stage", "event")


def unit_seconds(heading: str, source: str) -> float:
    """The seconds in one of a column's numbers, as in `Duration (min)`."""
    match = _UNIT.search(heading.lower())
    unit = match[1] if match else ""
    if unit.startswith("sample"):
        raise InputError(f"{source}: column {heading!r} is in samples; convert it to seconds")
    return next((seconds for start, seconds in _UNIT_SECONDS.items() if unit.startswith(start)), 1.0)


def label_column(header: list[str], columns: list[list[str]], request: Request) -> int:
    """The position of the column to read stages or events from."""
    names, column, events, source = request.names, request.column, request.events, request.source
    keys = [column_key(heading) for heading in header]
    stage_columns, event_columns = columns_for("stage", header), columns_for("event", header)
    if column is not None:
        if column_key(column) not in keys:
            raise InputError(f"{source}: no column {column!r} among {', '.join(filter(None, header))}")
        named = keys.index(column_key(column))
        return event_columns[0] if events and event_columns and named in stage_columns else named

    # RemLogic repeats the current stage beside every event, so the stages among its events are the ones to read.
    # Beside a column of stages, one name alone is an event, such as an awakening.
    with_stages = [
        position
        for position in event_columns
        if sum(to_number(cell) is None and bool(names(cell)) for cell in set(columns[position])) > bool(stage_columns)
    ]
    if events:
        candidates = (event_columns or stage_columns)[:1]
    elif len(stage_columns) > 1:
        candidates = stage_columns
    else:
        candidates = with_stages or stage_columns or event_columns[:1]
    if not candidates:
        raise InputError(f"{source}: none of {', '.join(filter(None, header))} is known to hold stages; give column=")
    if any(columns[position] != columns[candidates[0]] for position in candidates):
        listed = ", ".join(repr(header[position]) for position in candidates)
        raise InputError(f"{source}: several columns hold stages ({listed}); name one with column= or stage_column")
    return candidates[0]


@lru_cache(maxsize=4096)
def _role(heading: str) -> tuple[str, int]:
    plain = unicodedata.normalize("NFKD", _UNIT.sub("", heading.lower()))
    bare = re.sub(r"[(\[].*|[^a-z0-9]", "", plain)
    if bare in _ROLES:
        return _ROLES[bare]
    if _ROLES.get(re.sub("(id|no|nr|number|name)$", "", bare), ("",))[0] == "run":
        return "run", 0
    is_value = stage_name(heading) is not None
    is_stage = _STAGE_HEADING.search(bare) and not is_value and not plain.startswith(PROBABILITY_PREFIX)
    return ("stage" if is_stage else "", 0)
