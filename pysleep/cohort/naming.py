"""Whose night a recording is, and from which site, going by its file name and folders."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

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

_NIGHT = r"(?:night|nite|nacht|nuit|noche|notte|visit|visite|session|ses|day|run|part|week|month|wave|exam)"
_OCCASION = (
    r"(?:base_?line|follow[-_ ]?up|fu|bl|pre|post|before|after|adaptation|habituation|screening|diagnostic|titration"
    r"|cpap|placebo|drug|treatment|sham|stim|recovery|retest|repeat|nap|mslt|split(?:[-_ ]?night)?|copy)"
)
_YEAR, _MONTH, _DAY = r"(?:19|20)\d\d", r"(?:0[1-9]|1[0-2])", r"[0-3]\d"
# Bare digits are a date only with the year first: more patient numbers would pass for one otherwise.
_DATE = (
    rf"(?:{_YEAR}[-_.]?{_MONTH}[-_.]?{_DAY}|{_DAY}[-_.]{_DAY}[-_.]{_YEAR}|{_DAY}\.{_MONTH}\.\d\d"
    rf"|{_DAY}-?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)-?{_YEAR})"
    r"(?:[-_ T]?\d\d[-_.h]?\d\d(?:[-_.m]?\d\d)?)?"
)
_FILLER = (
    r"(?:psgs?|edfs?|bdfs?|i?eeg|raw|data|recordings?|records?|rec|signals?|sleep|export|traces|polysomnography"
    r"|cropped|trimmed|filtered|resampled|cleaned)"
)
_BOUNDED = r"(?<![a-z0-9])(?:{})(?![a-z0-9])"

_VISIT = re.compile(
    rf"(?<![a-z]){_NIGHT}[-_ ]?(?P<number>\d\d?|one|two|three|[ab])(?![a-z0-9])"
    r"|(?:(?<=\d)[-_ ]?|(?<=[a-z])[-_ ])(?:[nvt]|psg)(?P<short>\d)(?![a-z0-9])"
    rf"|(?<![a-z]){_OCCASION}\d?(?![a-z0-9])|"
    + _BOUNDED.format(rf"{_DATE}|(?:first|second|1st|2nd)[-_ ]?night")
    + r"|\(\d\)",
    re.IGNORECASE,
)
_FILLERS = re.compile(_BOUNDED.format(_FILLER), re.IGNORECASE)
_STRUCTURE = re.compile(
    rf"[-_ ]*|(?:[nvt]|psg)\d|{_YEAR}(?:[-_]{_MONTH})?|ses-\w+|shhs\d|train(?:ing)?|test|val(?:idation)?|files"
    rf"|{_NIGHT}s",
    re.IGNORECASE,
)
_SITE = re.compile(r"(?:site|cent(?:er|re)|lab|hospital|clinic|cohort|(?:sub)?group|batch)[-_ ]?[a-z]?\d*", re.I)
_PERSON = re.compile(r"(?:sub|subj|subject|pat|patient|participant|person|proband|pt|id|vp|p)[-_ ]?\d+", re.I)
_NAMED_PERSON = re.compile(rf"(?P<person>(?:.*[-_ .])?{_PERSON.pattern})(?:[-_ .](?:(?P<visit>\d\d?)|.+)|[a-d])", re.I)
# An id of two digits or more that is no year, then a night's number, letter or condition.
_ID = rf"[a-z]*[-_ ]?(?<!\d)(?!{_YEAR}(?!\d))\d{{2,}}"
_ID_AND_NIGHT = re.compile(rf"(?P<person>{_ID})(?:[-_ .](?P<visit>\d)|[a-d]|(?:[-_ .][a-z]+)+)", re.IGNORECASE)
# A hospital's long patient number, then anything but the three digits by which a study would number its people.
_LONG_ID_AND_MORE = re.compile(r"(?P<person>[a-z]*\d{5,})[-_ .](?!\d{3}(?!\d))(?:(?P<visit>\d\d?)|.+)", re.IGNORECASE)
_BIDS = re.compile(r"(sub-[a-z0-9]+)(?:_ses-([a-z0-9]+))?(?:_[a-z]+-[a-z0-9+]+)*_(?:i?eeg|psg|emg)", re.IGNORECASE)

# A bare word shared by more recordings than this names a study or a place, not a person.
_MOST_NIGHTS = 14


@dataclass(frozen=True)
class Name:
    person: str
    site: str
    visit: str | None = None
    cohort: str | None = None


def read_names(paths: list[Path], root: Path) -> list[Name]:
    """What each path says. Folders above `root` say nothing."""
    names = [_read_name(path, root) for path in paths]
    nights = Counter((name.site, name.person) for name in names)
    return [
        Name(path.stem, _site(_folders(path, root), root.name))
        if nights[name.site, name.person] > _MOST_NIGHTS and not re.search(r"\d|^sub-", name.person)
        else name
        for path, name in zip(paths, names, strict=True)
    ]


def is_structure(folder: str) -> bool:
    """Whether a folder's name, such as `edfs` or `visit2`, tells neither the site nor the person."""
    return bool(_STRUCTURE.fullmatch(_FILLERS.sub("", _VISIT.sub("", folder))))


def is_isruc(path: Path) -> bool:
    return path.stem.isdigit() and (path.suffix.lower() == ".rec" or path.parent.name == path.stem)


def _read_name(path: Path, root: Path) -> Name:
    stem, folders = path.stem, _folders(path, root)
    for cohort, pattern in _COHORTS:
        if match := pattern.fullmatch(stem):
            person = match["person"]
            return Name(person, _site(folders, cohort, person), match.groupdict().get("visit"), cohort)
    person, visit = _by_layout(path) or _by_habit(stem, folders, root)
    visits_above = (_visit(folder) for folder in reversed(path.parent.parts[len(root.parts) :]))
    return Name(person, _site(folders, root.name, person), visit or next(filter(None, visits_above), None))


def _by_layout(path: Path) -> tuple[str, str | None] | None:
    """The person and visit in layouts whose ids hold only within one data set."""
    stem = path.stem
    if match := _BIDS.fullmatch(stem):
        return match[1], match[2]
    if is_isruc(path) and path.parent.name == stem:
        # Subgroup II keeps a person's two sessions as 7/1/1.rec and 7/2/2.rec.
        above = path.parent.parent
        is_session = above.name.isdigit() and stem in ("1", "2") and not (above / "3").exists()
        return (above.name, stem) if is_session else (stem, None)
    if path.parent.name == "Sleep_Data" and re.fullmatch(r"\d+_\d+", stem):  # NCH: patient, then study
        return stem.split("_")[0], None
    return None


def _by_habit(stem: str, folders: list[str], root: Path) -> tuple[str, str | None]:
    """The person and visit, by the ways in which people tend to name files."""
    visit = _visit(stem)
    rest = _tidy(_FILLERS.sub("", _VISIT.sub("", stem)))
    # The folder scanned may be one person's, unless the files in it name their own.
    for folder in reversed(folders[-2:] or ([] if _PERSON.match(rest) else [root.name])):
        if _PERSON.fullmatch(folder) or re.fullmatch(r"sub-[a-zA-Z0-9]+", folder):
            return folder, visit
    nearest = folders[-1] if folders and not _SITE.fullmatch(re.split("[-_ ]", folders[-1])[0]) else None
    is_count = re.fullmatch(rf"{_FILLER}\d", rest, re.IGNORECASE) or (
        nearest
        and re.fullmatch(_ID, nearest, re.IGNORECASE)
        and re.fullmatch(r"[a-z]*[-_ ]?\d|\D+", rest, re.IGNORECASE)
    )
    if not rest or is_count:  # night1.edf, psg.edf or S01/2.edf: only a folder can name the person
        return nearest or stem, visit
    if _SITE.fullmatch(rest):
        return stem, None
    if nearest and nearest[-1].isdigit() and re.fullmatch(rf"{re.escape(nearest)}[-_ .](\d|[a-z]+)", rest, re.I):
        return nearest, visit  # s1/s1_2.edf
    match = _NAMED_PERSON.fullmatch(rest) or _ID_AND_NIGHT.fullmatch(rest) or _LONG_ID_AND_MORE.fullmatch(rest)
    if match and not _SITE.fullmatch(match[1]):
        return match["person"], visit or match["visit"]
    # In rec_001 the first word is a part of the id.
    lead = re.match(rf"{_FILLER}[-_ .]+", stem, re.IGNORECASE)
    return (lead[0] if lead and rest.isdigit() else "") + rest, visit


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
