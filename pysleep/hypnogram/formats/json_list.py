"""A JSON list with a stage for each epoch, as the Dreem Open Datasets have for each scorer."""

import json
import re

from pysleep.errors import InputError
from pysleep.hypnogram.entries import MAX_ENTRIES, Entries, stage_list
from pysleep.hypnogram.formats.request import Request
from pysleep.hypnogram.stage_names import NO_STAGE

_OPENING = re.compile(r"\s*(\[\s*(\n|\r|(\"[^\"]*\"|null|-?[\d.]+)\s*,)|\{\s*\")")


def is_json(text: str) -> bool:
    return bool(_OPENING.match(text[:2000]))


def read_json_list(text: str, request: Request) -> Entries:
    if "{" in text or text.count("[") > 1:
        raise InputError(f"{request.source}: JSON is read only as one list with a stage for each epoch")
    if text.count(",") >= MAX_ENTRIES:
        raise InputError(f"{request.source}: over the limit of {MAX_ENTRIES:,} stages")
    try:
        values = json.loads(text, parse_constant=lambda _: None)
    except ValueError as error:
        raise InputError(f"{request.source}: broken JSON ({error})") from error
    return stage_list(request.source, [NO_STAGE if value is None else str(value) for value in values])
