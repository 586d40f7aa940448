"""Which part of a file's name is the person.

The rule: a name is the person's up to its first word or number that could tell people apart, and whatever follows tells
their nights apart. Any other part that could be the person joins recordings too. Where that is wrong it takes two
people for one, which costs a coarser split, or takes everyone for one, so that a split asks for a pattern.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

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
MONTH, DAY = r"(?:0[1-9]|1[0-2])", r"[0-3]\d"
USUAL_NIGHTS = 4  # of one person

_STUDY = r"(?:study|pilot|case|file|scan|control|ctrl|healthy|insomnia|osa|brux|ins|narco|nfle|plm|rbd|sdb)"
_COMMON_WORD = re.compile(rf"{NIGHT}|{OCCASION}|{FILLER}|{PERSON}|{GROUP}|{_STUDY}|\w", re.IGNORECASE)
_WORD = r"[^\W\d_](?:(?!(?<=[a-z])[A-Z])[^\W\d_])*"  # annaRested is two
# A hash or a UUID, whose letters and digits are no parts of their own.
_RANDOM_CODE = r"(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[a-f]*\d+[a-f]+\d)[0-9a-f]{8,}(?![a-z]))"
_PART = re.compile(rf"(?P<code>{_RANDOM_CODE})|(?P<word>{_WORD})|(?P<number>\d+)")
_BARE_DATE = re.compile(rf"\d\d{MONTH}{DAY}|(?:{DAY}{MONTH}|{MONTH}{DAY})(?:19|20)?\d\d")
# A site's number or a year, where more than a night's number follows.
_NOT_A_PERSON = re.compile(rf"{GROUP}\d\d?[-_ .].{{2}}|study{YEAR}[-_ .].|{YEAR}[-_ .](?:\d{{3}}|\D.)", re.IGNORECASE)
_NIGHT_NUMBER, _SHORT_NUMBER = re.compile(r"(?:[nvt]|psg)?\d", re.IGNORECASE), re.compile(r"\d\d?")

# An id is S01 or patient 7. A serial, as in dreams_001, looks more like a count of people than of nights.
_Kind = Literal["word", "id", "serial", "number", "date"]
_Field = dict[int, str]  # its value in each row that has one


class _Part(NamedTuple):
    kind: _Kind
    text: str
    start: int  # in the name; of an id, where its number starts
    end: int


def people_in(names: Sequence[str], folders: Sequence[Sequence[str]]) -> list[tuple[str, str]]:
    """The person in each name, and the first of those who may be the same. `folders` may be each one's own."""
    dates = _dates([*names, *(folder for above in folders for folder in above)])
    parts = [_from_the_id(list(_parts(name, dates))) or [_Part("word", name, 0, len(name))] for name in names]
    while heading := _heading(names, parts):
        parts = [own[1:] if row in heading else own for row, own in enumerate(parts)]
    people = {row: name[: own[0].end] for row, (name, own) in enumerate(zip(names, parts, strict=True))}

    are_dates = all(own[0].kind == "date" for own in parts)
    above = [field for field in _fields(map(enumerate, folders), dates) if are_dates or _counts_people(field)]
    later = [field for field in _fields(map(_later_parts, parts), dates) if _could_be_people(field, people, are_dates)]
    # In anna/1.edf and V1_001.edf the digit is the night's. In 1_01.edf either number may be.
    for field in (*above, *(each for each in later if not any(map(_SHORT_NUMBER.fullmatch, each.values())))):
        people |= {row: text for row, text in field.items() if _NIGHT_NUMBER.fullmatch(people[row])}

    words = {row: own[0].text for row, own in enumerate(parts) if own[0].kind == "word"}  # 2021_anna and 2022_anna
    ids = {row: part.text for row, own in enumerate(parts) for part in reversed(own) if _is_sure_id(part)}
    before = {row: names[row][: own[0].start] for row, own in enumerate(parts) if own[0].start}  # JS01 and JS02
    fields = [people, words, *above, *later]
    fields += [ids] * (len(set(ids.values())) > 1) + [before] * _counts_people(before)
    keys = ([(at, field[row].casefold()) for at, field in enumerate(fields) if row in field] for row in people)
    return [(people[row], people[first]) for row, first in enumerate(first_linked(keys))]


def _dates(texts: Sequence[str]) -> set[str]:
    """Some patient numbers would pass for a date, so these count only if all numbers of their length do."""
    numbers = set(re.findall(r"\d+", " ".join(re.sub(rf"(?=\d*[a-f]){_RANDOM_CODE}", "", text) for text in texts)))
    other_lengths = {len(number) for number in numbers if not _BARE_DATE.fullmatch(number)}
    return {number for number in numbers if len(number) not in other_lengths}


def _parts(name: str, dates: Collection[str]) -> Iterator[_Part]:
    """The words and numbers that could tell people apart."""
    matches = list(_PART.finditer(name))
    for at, match in enumerate(matches):
        text, rest = match[0], name[match.end() :]
        word = matches[at - 1]["word"] or "" if at else ""
        joined = word if word and matches[at - 1].end() == match.start() else ""
        if match["word"]:
            is_code = _is_code(text) and (number := re.match(r"\d+", rest)) and number[0] not in dates
            if not (is_code or _COMMON_WORD.fullmatch(text)):
                yield _Part("word", text, *match.span())
        elif text in dates:
            yield _Part("date", text, *match.span())
        elif re.fullmatch(PERSON, word, re.IGNORECASE) or (_is_code(joined) and len(text) > 1):
            yield _Part("id", word + text, *match.span())
        elif not _NOT_A_PERSON.match(word + text + rest):
            # Two digits are a serial in slp01 and dreams_01_2, but not in anna_01.
            is_counted = 0 < len(joined) < 4 or re.match(r"[-_ .]\d", rest)
            is_serial = len(text) > (1 if is_counted else 2) and not re.fullmatch(YEAR, text)
            yield _Part("serial" if is_serial else "number", text, *match.span())


def _is_code(word: str) -> bool:
    return len(word) == 1 or (len(word) == 2 and word.isupper())


def _from_the_id(parts: list[_Part]) -> list[_Part]:
    """In dreams_S01 and exp2_S01, what comes before the id names no person. In 001_S01 and anna_N01 it may."""
    for at, part in enumerate(parts):
        if _is_sure_id(part):
            return parts[at:]
        if part.kind != "word" and len(part.text) > 1:
            break
    return parts


def _is_sure_id(part: _Part) -> bool:
    """N01 and V02 may count nights and visits."""
    return part.kind == "id" and not re.fullmatch(r"[nvtr]\d\d", part.text, re.IGNORECASE)


def _heading(names: Sequence[str], parts: list[list[_Part]]) -> set[int]:
    """The rows that start with a study's name: different serials follow it, and the like follow no other start."""
    serials = [tuple(part.text for part in own[1:] if part.kind == "serial") for own in parts]
    rows = {row for row, own in enumerate(serials) if own and not _is_sure_id(parts[row][0])}
    lengths = {len(text) for row in rows for text in serials[row]}
    starts = {
        name[: own[0].end].casefold()
        for name, own in zip(names, parts, strict=True)
        if any(part.kind != "word" and len(part.text) in lengths for part in own[1:])
    }
    return rows if len(starts) == 1 < len({serials[row] for row in rows}) else set()


def _later_parts(parts: list[_Part]) -> Iterator[tuple[tuple[bool, int], str]]:
    """The words and the numbers after the first part, each by its place among them. After an id, none is a person."""
    counts: Counter[bool] = Counter()
    for part in [] if _is_sure_id(parts[0]) else parts[1:]:
        counts[is_word := part.kind == "word"] += 1
        yield (is_word, counts[is_word]), part.text


def _fields(rows: Iterable[Iterable[tuple[Hashable, str]]], dates: Collection[str]) -> list[_Field]:
    fields: dict[Hashable, _Field] = defaultdict(dict)
    for row, own in enumerate(rows):
        for place, text in own:
            if text not in dates:  # people who slept on one date are not one person
                fields[place][row] = text
    return list(fields.values())


def _could_be_people(field: _Field, people: _Field, are_dates: bool) -> bool:
    """Whether a later part of the names could be the person, where `people` has the first."""
    values, firsts = set(field.values()), {people[row] for row in field}
    if len(values) <= USUAL_NIGHTS and all(len(text) == 1 for text in values):
        return False
    if are_dates:
        return len(values) > 1
    return _counts_people(field) and (len(values) > len(firsts) or len(firsts) == len(field))


def _counts_people(field: _Field) -> bool:
    """Whether it has more values than any of them has recordings."""
    sizes = Counter(map(str.casefold, field.values()))
    return len(sizes) > max(sizes.values(), default=0) > 1
