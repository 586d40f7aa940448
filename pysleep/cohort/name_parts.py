"""Which part of a file's name is the person.

The rule: a name is the person's up to its first word or number that could tell people apart, and whatever follows tells
their nights apart. Where that is wrong it takes two people for one, which costs no more than a coarser split.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pysleep.cohort.linking import first_linked

NIGHT = r"(?:night|nite|nacht|nuit|noche|notte|visit|visite|session|ses|day|run|part|week|month|wave|exam)"
OCCASION = (
    r"(?:base_?line|follow[-_ ]?up|fu|bl|pre|post|before|after|adaptation|habituation|screening|diagnostic|titration"
    r"|cpap|placebo|drug|treatment|sham|stim|recovery|retest|repeat|nap|mslt|split(?:[-_ ]?night)?|copy)"
)
FILLER = (
    r"(?:psgs?|edfs?|bdfs?|i?eeg|raw|data|recordings?|records?|rec|signals?|sleep|export|traces|polysomnography"
    r"|cropped|trimmed|filtered|resampled|cleaned)"
)
PERSON = r"(?:sub|subj|subject|pat|patient|participant|person|proband|pt|id|vp|p)"
GROUP = r"(?:site|cent(?:er|re)|lab|hosp|hospital|clinic|cohort|(?:sub)?group|batch)"
YEAR = r"(?:19|20)\d\d"

_PART = re.compile(r"(?P<word>[^\W\d_]+)?(?P<gap>[-_ .]?)(?P<number>\d+)|[^\W\d_]+")
_COMMON_WORD = re.compile(rf"{NIGHT}|{OCCASION}|{FILLER}|{PERSON}|{GROUP}|study|control|case|file|scan|\w", re.I)
_NOT_A_PERSON = re.compile(rf"{GROUP}[-_ ]?\d+|(study)?[-_ ]?{YEAR}", re.IGNORECASE)
# A hash or a UUID, whose letters and digits are no parts of their own.
_RANDOM_CODE = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[a-f]*\d+[a-f]+\d)[0-9a-f]{8,}", re.IGNORECASE)
# A word or number that heads more recordings than this, and more than there are such heads, is a study's or a place's.
_MOST_NIGHTS = 14


class _Reading(NamedTuple):
    person: str  # the name up to some word or number
    serial: int  # its digits, if it is a number such as studies count their people by


def people_in(names: Sequence[str], folders: Sequence[str | None]) -> list[str]:
    """The person in each name. `folders` has the folder of each that may be a person's."""
    readings = [_readings(name) for name in names]
    while headings := _headings(readings, names):
        readings = [own[1:] if own[0].person.casefold() in headings and own[1:] else own for own in readings]
    people = [own[0].person for own in readings]

    # The person need not come first: a folder or a later word is one if it has more values than any has recordings.
    others = [field for field in (folders, list(map(_later_word, names))) if _counts_people(field)]
    for field in others:  # in anna/1.edf and 1_anna.edf, the digit is the night's
        people = [text if text and re.fullmatch(r"\d", own) else own for text, own in zip(field, people, strict=True)]
    fields = [people, *others]
    keys = ([(at, text.casefold()) for at, text in enumerate(row) if text] for row in zip(*fields, strict=True))
    return [people[first] for first in first_linked(keys)]


def _readings(name: str) -> list[_Reading]:
    """The starts of a name that could be the person, shortest first."""
    if code := _RANDOM_CODE.search(name):
        return [_Reading(name[: code.end()], 0)]
    found: list[_Reading] = []
    has_number = False
    for part in _PART.finditer(name):
        word, number = part["word"] or ("" if part["number"] else part[0]), part["number"] or ""
        is_year = re.fullmatch(YEAR, number) and part.end() < len(name)
        is_code = len(word) < 2 or (len(word) == 2 and word.isupper())
        is_joined = number and not part["gap"] and (is_code or len(number) > 2)  # S01 and sim001, but not anna1
        if word and not is_joined and not _COMMON_WORD.fullmatch(word) and not has_number:
            found.append(_Reading(name[: part.start() + len(word)], 0))
        if number and not ((is_year and not word) or _NOT_A_PERSON.fullmatch(part[0])):
            is_id = word and not has_number and ((is_joined and len(number) > 1) or re.fullmatch(PERSON, word, re.I))
            if is_id:  # in mystudy_S01, what came before names no person
                found.clear()
            is_serial = len(number) in ((3, 4) if has_number else (2, 3, 4, 5)) and not is_year
            if is_serial or not has_number:
                found.append(_Reading(name[: part.end()], len(number) * is_serial))
            has_number = True
    return found or [_Reading(name, 0)]


def _headings(readings: list[list[_Reading]], names: Sequence[str]) -> set[str]:
    """The shortest readings that cannot be one person, where there is a longer one to take."""
    distinct = dict(zip(names, readings, strict=True)).values()
    sizes = Counter(own[0].person.casefold() for own in distinct)
    longer = [(own[0].person.casefold(), own[1].serial) for own in distinct if own[1:]]
    crowded = {start for start, _ in longer if sizes[start] > max(_MOST_NIGHTS, len(sizes))}
    # pilot_01 onwards are people if they are all that there is. Beside ben or ben_01, anna_01 may be a night.
    numbered = {start for start, serial in longer if serial}
    is_everyone = len(sizes) == 1 < len(distinct)
    is_alone = len(numbered) == 1 and (is_everyone or any(serial > 2 for _, serial in longer))
    return crowded | (numbered if is_alone else set())


def _later_word(name: str) -> str | None:
    """The word or id after a first part that may be a condition, a date or a night's number."""
    match = re.match(r"(?:[^\W\d_]+|\d+)[-_ .]([^\W\d_]+\d*)", name)
    return match[1] if match and not _COMMON_WORD.fullmatch(match[1]) else None


def _counts_people(values: Sequence[str | None]) -> bool:
    sizes = Counter(filter(None, values))
    return len(sizes) > max(sizes.values(), default=0) > 1
