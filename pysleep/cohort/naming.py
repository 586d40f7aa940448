"""Whose night a recording is, and from which site, going by its file name and folders."""

import re
import warnings
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from pysleep.cohort.name_parts import DAY, FILLER, GROUP, MONTH, NIGHT, OCCASION, PERSON, USUAL_NIGHTS, YEAR, people_in
from pysleep.errors import InputError, InputWarning

# Cohorts whose ids hold across all their folders: name, and a pattern for the start of the file name.
_COHORTS = tuple(
    (name, re.compile(rf"{pattern}(?:[-_ .].*)?", re.IGNORECASE))
    for name, pattern in (
        ("shhs", r"shhs(?P<visit>\d)-(?P<person>\d+)"),
        ("mesa", r"mesa-sleep-(?P<person>\d+)"),
        ("mros", r"mros-visit(?P<visit>\d)-(?P<person>[a-z]{2}\d+)"),
        ("chat", r"chat-(?P<visit>baseline|followup)-(nonrandomized-)?(?P<person>\d+)"),
        ("cfs", r"cfs-visit(?P<visit>\d)-(?P<person>\d+)"),
        ("sof", r"sof-visit-(?P<visit>\d)-(?P<person>\d+)"),
        ("wsc", r"wsc-visit(?P<visit>\d)-(?P<person>\d+)-nsrr"),
        ("abc", r"abc-(?P<visit>baseline|month\d+)-(?P<person>\d+)"),
        ("sleep-edf", r"(?P<person>S[CT][47]\d\d)(?P<visit>\d)[a-z]0"),
        ("ucddb", r"ucddb(?P<person>\d{3})"),
        ("cinc2018", r"(?P<person>t[re]\d\d-\d{4})"),
    )
)

# Bare digits are a date only with the year first: more patient numbers would pass for one otherwise.
_DATE = (
    rf"(?:{YEAR}[-_.]?{MONTH}[-_.]?{DAY}|{DAY}[-_.]{DAY}[-_.]{YEAR}|{DAY}\.{MONTH}\.\d\d"
    rf"|{DAY}-?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)-?{YEAR})"
    r"(?:[-_ T]?\d\d[-_.h]?\d\d(?:[-_.m]?\d\d)?)?"
)
_BOUNDED = r"(?<![a-z0-9])(?:{})(?![a-z0-9])"

_VISIT = re.compile(
    rf"(?<![a-z]){NIGHT}[-_ ]?(?P<number>\d\d?|one|two|three|[ab])(?![a-z0-9])"
    r"|(?:(?<=\d)[-_ ]?|(?<=[a-z])[-_ ])(?:[nvt]|psg)(?P<short>\d)(?![a-z0-9])"
    rf"|(?<![a-z]){OCCASION}\d?(?![a-z0-9])|"
    + _BOUNDED.format(rf"{_DATE}|(?:first|second|1st|2nd)[-_ ]?night")
    + r"|\(\d\)",
    re.IGNORECASE,
)
_FILLERS = re.compile(_BOUNDED.format(FILLER), re.IGNORECASE)
_STRUCTURE = re.compile(
    rf"[-_ ]*|(?:[nvt]|psg)\d|{YEAR}(?:[-_]{MONTH})?|ses-\w+|shhs\d|train(?:ing)?|test|val(?:idation)?|files"
    rf"|{NIGHT}s",
    re.IGNORECASE,
)
_SITE = re.compile(rf"{GROUP}[-_ ]?[a-z]?\d*", re.I)
_PERSON = re.compile(rf"{PERSON}[-_ ]?\d+", re.I)
_BIDS = re.compile(r"(sub-[a-z0-9]+)(?:_ses-([a-z0-9]+))?(?:_[a-z]+-[a-z0-9+]+)*_(?:i?eeg|psg|emg)", re.IGNORECASE)

MORE_PEOPLE = "If the file names hold more people than `scan` saw, say where with subject_pattern=."


@dataclass(frozen=True)
class Name:
    person: str
    site: str
    visit: str | None = None
    cohort: str | None = None
    stated: str | None = None  # what the name says, where it was joined to another `person` to be safe


def read_names(paths: list[Path], root: Path, tell: bool) -> list[Name]:
    """What each path says. Folders above `root` say nothing. `tell` asks for a warning of a doubtful guess."""
    known = {row: name for row, path in enumerate(paths) if (name := _by_layout(path, root))}
    parts = {row: _naming_parts(path, root) for row, path in enumerate(paths) if row not in known}
    known |= {row: _name(paths[row], root, paths[row].stem) for row in parts if not parts[row][0]}
    parts = {row: own for row, own in parts.items() if own[0]}
    people = people_in([text for text, _ in parts.values()], [folders for _, folders in parts.values()])
    nights = Counter(first for (_, first), _ in dict.fromkeys(zip(people, parts.values(), strict=True)))
    if tell and (doubtful := [person for person, count in nights.items() if count > USUAL_NIGHTS]):
        message = f"{nights[doubtful[0]]} recordings may all be of {doubtful[0]!r}, and stay together. {MORE_PEOPLE}"
        warnings.warn(message, InputWarning, stacklevel=4)
    for (row, (text, _)), (person, first) in zip(parts.items(), people, strict=True):
        count = re.fullmatch(r"[-_ .]?(\d\d?)", text[len(person) :])
        name = _name(paths[row], root, person, count and count[1])
        known[row] = name if first == person else replace(name, person=first, stated=person)
    return [known[row] for row in range(len(paths))]


def names_by_pattern(paths: list[Path], root: Path, pattern: str) -> list[Name]:
    try:
        compiled = re.compile(pattern)
    except (re.error, TypeError) as error:
        raise InputError(f"subject_pattern={pattern!r} is not a regular expression: {error}") from None
    if not compiled.groups:
        raise InputError(f"subject_pattern={pattern!r} needs brackets around the person, as in r'(.+)_\\d'.")
    names = []
    for path in paths:
        below = "/".join(path.parts[len(root.parts) :])
        if not ((match := compiled.search(below)) and match[1]):
            raise InputError(f"subject_pattern={pattern!r} finds no person in {below!r}.")
        names.append(_name(path, root, match[1]))
    return names


def is_structure(folder: str) -> bool:
    """Whether a folder's name, such as `edfs` or `visit2`, tells neither the site nor the person."""
    return bool(_STRUCTURE.fullmatch(_FILLERS.sub("", _VISIT.sub("", folder))))


def is_isruc(path: Path) -> bool:
    return path.stem.isdigit() and (path.suffix.lower() == ".rec" or path.parent.name == path.stem)


def _name(path: Path, root: Path, person: str, visit: str | None = None) -> Name:
    visits = map(_visit, [path.stem, *reversed(path.parent.parts[len(root.parts) :])])
    return Name(person, _site(_folders(path, root), root.name, person), visit or next(filter(None, visits), None))


def _by_layout(path: Path, root: Path) -> Name | None:
    """In a cohort or a standard whose way of naming is known."""
    stem = path.stem
    for cohort, pattern in _COHORTS:
        if match := pattern.fullmatch(stem):
            person = match["person"]
            return Name(person, _site(_folders(path, root), cohort, person), match.groupdict().get("visit"), cohort)
    if match := _BIDS.fullmatch(stem):
        return _name(path, root, match[1], match[2])
    if is_isruc(path) and path.parent.name == stem:
        # Subgroup II keeps a person's two sessions as 7/1/1.rec and 7/2/2.rec.
        above = path.parent.parent
        is_session = above.name.isdigit() and stem in ("1", "2") and not (above / "3").exists()
        return _name(path, root, above.name, stem) if is_session else _name(path, root, stem)
    if path.parent.name == "Sleep_Data" and re.fullmatch(r"\d+_\d+", stem):  # NCH: patient, then study
        return _name(path, root, stem.split("_")[0])
    return None


def _naming_parts(path: Path, root: Path) -> tuple[str, tuple[str, ...]]:
    """The text, if any, that names the person, less dates and words for nights; and folders that may be theirs."""
    stem, folders = path.stem, _folders(path, root)
    rest = _tidy(_FILLERS.sub("", _VISIT.sub("", stem)))
    # The folder scanned may be one person's, unless the files in it name their own.
    for folder in reversed(folders[-2:] or ([] if _PERSON.match(rest) else [root.name])):
        if _PERSON.fullmatch(folder) or re.fullmatch(r"sub-[a-zA-Z0-9]+", folder):
            return folder, ()
    own = tuple(folder for folder in folders if not _SITE.fullmatch(re.split("[-_ ]", folder)[0]))
    nearest = own[-1] if own and own[-1] == folders[-1] else None
    is_in_numbered_folder = nearest and re.fullmatch(r"[a-z]*[-_ ]?\d{2,}", nearest, re.IGNORECASE)
    is_count = re.fullmatch(rf"{FILLER}\d" + (r"|[a-z]*[-_ ]?\d|\D+" if is_in_numbered_folder else ""), rest, re.I)
    if not rest or is_count:  # night1.edf, psg.edf or S01/2.edf: only a folder can name the person
        return nearest or "", own[:-1]
    if _SITE.fullmatch(rest):
        return "", ()
    # In rec_001 the first word is a part of the id.
    lead = re.match(rf"{FILLER}[-_ .]+", stem, re.IGNORECASE)
    return (lead[0] if lead and rest.isdigit() else "") + rest, own


def _tidy(text: str) -> str:
    return re.sub(r"([-_ .])[-_ .]+", r"\1", text).strip("-_ .")


def _visit(text: str) -> str | None:
    match = _VISIT.search(text)
    return match and (match["number"] or match["short"] or match[0])


def _folders(path: Path, root: Path) -> list[str]:
    return [folder for folder in path.parent.parts[len(root.parts) :] if not is_structure(folder)]


def _site(folders: list[str], default: str, person: str | None = None) -> str:
    """The folders that lie above the person's own."""
    own = (at for at, folder in enumerate(folders) if person and _names(folder, person))
    return "/".join(folders[: next(own, None)]) or default


def _names(folder: str, person: str) -> bool:
    is_within = re.search(_BOUNDED.format(re.escape(person)), folder, re.I) if len(person) < len(folder) else None
    return folder.casefold() == person.casefold() or bool(is_within and not _SITE.fullmatch(folder) and len(person) > 2)
