"""Stage codes that a second file defines, as BIDS's sidecars do."""

import re
from collections.abc import Mapping

from pysleep.errors import InputError
from pysleep.hypnogram.formats.request import Request
from pysleep.hypnogram.stage_names import NO_STAGE, is_disturbance, stage_name, to_code


def name_codes(labels: list[str], levels: Mapping[str, str], request: Request, sidecar: str) -> list[str]:
    """Put the sidecar's word in the place of each code. A user's mapping overrules it, but a named table cannot."""
    words = {_key(code): word for code, word in levels.items()}
    has_stages = any(_stage(word) not in (None, NO_STAGE) for word in words.values())

    def named(label: str) -> str:
        word, stated = words.get(_key(label)), request.names.stated(label)
        stage = word and _stage(word)
        if stated and request.names.table and stage and stage != stated:
            raise InputError(
                f"{request.source}: {sidecar} defines the code {label} as {word!r}, and the table "
                f"{request.names.table!r} as {stated}; leave out codes= and stage_codes"
            )
        if to_code(label) is None:
            return label if stated or stage in (None, NO_STAGE) else stage_name(label) or stage or label
        if stated and (request.names.mapping or not word):
            return label
        if has_stages and not word and not request.events:
            raise InputError(
                f"{request.source}: {sidecar} does not define the code {label}. Add it there, or say what it is "
                f"with codes= or a manifest's stage_codes, as in '{label}=?' if it is unscored"
            )
        return word if word and stage in (None, NO_STAGE) else stage or label

    meanings = {label: named(label) for label in dict.fromkeys(labels)}
    return [meanings[label] for label in labels]


def _key(code: str) -> int | str:
    number = to_code(code)
    return code if number is None else number


def _stage(word: str) -> str | None:
    """Sidecars are wordier than labels: `NREM stage 2 (N2)`."""
    short = re.sub(r"(?i)\(.*|stage", "", word[:80]).strip()
    return NO_STAGE if is_disturbance(word) else stage_name(word) or stage_name(short)
