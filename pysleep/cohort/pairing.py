"""Which annotation file belongs to which recording."""

import os
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from pysleep.cohort.naming import is_isruc, is_structure
from pysleep.errors import InputError
from pysleep.files import read_bytes
from pysleep.io.recordings.channel_files import night_path
from pysleep.io.recordings.edf import read_header
from pysleep.io.recordings.mne_recording import MNE_SUFFIXES
from pysleep.io.recordings.suffixes import WFDB_SUFFIX, is_named_recording

# Best first, where one night is scored in several formats.
ANNOTATION_SUFFIXES = (
    *(".xml", ".rml", ".edf", ".arousal", ".annot", ".eannot", ".hyp", ".sta"),
    *(".tsv", ".csv", ".txt", ".xlsx", ".json", ".st", ".apn"),
)

_STAGE_WORD = re.compile(
    r"(?:sleep|schlaf)?(?:hypno(?:gram+e?)?s?|hyp|stages?|staging|scor(?:e[ds]?|ing|er[a-z]?\d*)|profile?)"
    r"|nsrr|stg|allscore"
)
_OTHER_WORD = re.compile(r"profusion|annot(?:ations?|s)?|events?|labels?|base|manual|consensus|final|30s")
_FILLER_WORD = re.compile(r"psg|i?eeg|[eb]df|fif|sleep|raw|recording|signals?|acq|desc")
_ANNOTATION_FOLDER = re.compile(r"annot|scor|hypno|label|stag|xml|event", re.IGNORECASE)
_SLEEP_EDF = re.compile(r"(s[ct][47]\d{3}[a-z])[a-z0-9]")
_LEVELS_UP = 4


@dataclass(frozen=True)
class Pairing:
    hypnogram: str | None = None
    problem: str | None = None
    others: tuple[str, ...] = ()  # next best first


@dataclass
class _Listing:
    annotations: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))
    recordings: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    annotation_folders: list[Path] = field(default_factory=list)


def pair_annotations(recordings: list[Path], root: Path | None) -> list[Pairing]:
    """The annotation file of each recording, beside it or in a folder named for annotations.

    `root` is a folder all of whose recordings are in the list. Only there can a name be known to be unique, which
    it must be for `scoring/n1.txt` to be taken for `site_a/n1.edf`.
    """
    listing, recordings = cache(_list_folder), list(map(night_path, recordings))
    namesakes = Counter(_key(path.stem) for path in recordings)

    def pair(path: Path) -> Pairing:
        key, beside = _key(path.stem), listing(path.parent)
        found = beside.annotations.get(key, [])
        if not found and is_isruc(path):  # two scorers; the first is the usual reference
            found = beside.annotations.get(f"{key}_1") or beside.annotations.get(f"{key}_2", [])
        if not found and len(beside.recordings) == 1:  # p01/p01.edf with p01/hypnogram.txt
            found = beside.annotations.get("", [])
        is_shared = False
        for folder, fork in [] if found else mirrors(path.parent):
            there = listing(folder)
            is_safe = fork is None or (root is not None and fork.is_relative_to(root))
            if is_safe and key in there.annotations and key not in there.recordings:
                found, is_shared = there.annotations[key], fork is not None and namesakes[key] > 1
                break
        if len(beside.recordings.get(key, ())) > 1:  # n1_psg.edf and n1_eeg.edf
            own = [file for file in found if file.name.startswith(path.stem)]
            found, is_shared = own or found, is_shared or not own
        if not found:
            return Pairing()
        best, *others = map(str, sorted(found, key=_preference))
        if is_shared:
            return Pairing(problem=f"{best} fits several recordings; name each one's hypnogram in a manifest")
        return Pairing(best, others=tuple(others))

    @cache
    def mirrors(folder: Path) -> list[tuple[Path, Path | None]]:
        """Folders that may mirror this one. One that could serve others too comes with their common parent."""
        options = []
        for above in (folder, *folder.parents)[:_LEVELS_UP]:
            below = folder.parts[len(above.parts) :]
            for mirror in listing(above).annotation_folders:
                for cut in range(len(below) + 1):
                    is_exact = all(map(_is_container, below[:cut]))
                    options.append((mirror.joinpath(*below[cut:]), None if is_exact else above))
        return sorted(options, key=lambda option: option[1] is not None)

    return [pair(path) for path in recordings]


def is_named_for_annotations(path: Path) -> bool:
    return any(_STAGE_WORD.fullmatch(word) or _OTHER_WORD.fullmatch(word) for word in _words(path.stem))


def is_annotation_edf(path: Path) -> bool:
    """Whether a file is an EDF with annotations alone. It is opened only if its name or a folder's suggests so."""
    if path.name.lower().endswith((WFDB_SUFFIX, *MNE_SUFFIXES)):
        return False
    # Our own output is no recording, and its name pairs with none.
    is_named = is_named_for_annotations(path) or "predicted" in path.stem
    if not is_named and not _ANNOTATION_FOLDER.search("/".join(path.parts[-3:-1])):
        return False
    try:
        return not read_header(path).channels
    except (InputError, OSError):
        return is_named and "nsrr" not in path.stem


def _list_folder(folder: Path) -> _Listing:
    listing = _Listing()
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:  # most mirrors do not exist
        return listing
    for entry in entries:
        path = folder / entry.name
        suffix = _suffix(path)
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            listing.annotation_folders += [path] if _ANNOTATION_FOLDER.search(entry.name) else []
        elif is_named_recording(entry.name) and not (suffix == ".edf" and is_annotation_edf(path)):
            stem = night_path(path).stem
            listing.recordings[_key(stem)].add(stem)
        elif suffix in ANNOTATION_SUFFIXES and (suffix != ".json" or _is_list(path)):
            listing.annotations[_key(path.stem)].append(path)
    listing.annotation_folders.sort(key=lambda path: "nsrr" not in path.name)
    return listing


def _is_list(path: Path) -> bool:
    """Most JSON beside a recording describes it. Only a list can be its stages."""
    try:
        return b"[" in read_bytes(path, 16).partition(b"{")[0]
    except InputError:
        return False


def _is_container(folder: str) -> bool:
    """`edfs` may be left out of a mirror, but not `night2`: it tells two recordings of one name apart."""
    return is_structure(folder) and bool(re.search(r"edf|psg|rec|raw|data|signal", folder, re.I)) and folder.isalpha()


def _suffix(path: Path) -> str:
    return ".edf" if path.name.lower().endswith(".edf.gz") else path.suffix.lower()


def _words(stem: str) -> list[str]:
    return re.findall(r"[^\W_]+", stem.casefold())


def _key(stem: str) -> str:
    """What a recording's name and its annotation file's have in common."""
    patterns = (_STAGE_WORD, _OTHER_WORD, _FILLER_WORD)
    key = "_".join(word for word in _words(stem) if not any(pattern.fullmatch(word) for pattern in patterns))
    match = _SLEEP_EDF.fullmatch(key)  # the last letter names the scorer
    return match[1] if match else key


def _preference(path: Path) -> tuple[int, int, str]:
    words = _words(path.stem)
    says = 0 if any(map(_STAGE_WORD.fullmatch, words)) else 2 if {"event", "events"} & set(words) else 1
    return says, ANNOTATION_SUFFIXES.index(_suffix(path)), path.name
