"""One warning for each kind of repair, however many nights needed it."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import PurePath

from pysleep.cohort.wording import some

_FILE_AND_REPAIR = re.compile(r"(.+?): (.+)", re.DOTALL)
# What differs between nights with the same repair: numbers, and the tail that counts further instances.
_PARTICULARS = re.compile(r" and \d+ more(, [^;]* in all)?|(?<![\w.])-?\d[\d.e+-]*")
_NAMED = re.compile(r"""(?<!\w)(['"]).*?\1|\S*[/\\]\S*""")  # a quoted annotation, or a path


def tell_repairs(repairs: Iterable[tuple[str, type[Warning]]]) -> None:
    """Warn of the first of each kind in full, and name the other files. Messages begin with their file."""
    kinds: dict[tuple[str, type[Warning]], dict[str, str]] = defaultdict(dict)
    for message, category in repairs:
        match = _FILE_AND_REPAIR.fullmatch(message)
        file, repair = match.groups() if match else ("", message)
        kinds[_PARTICULARS.sub("", repair) if file else repair, category].setdefault(file, message)
    for (_, category), messages in kinds.items():
        first, *others = messages
        names = some(PurePath(file).name for file in others)
        more = f" (likewise in {len(others)} more: {names})" if others else ""
        warnings.warn(messages[first] + more, category, stacklevel=3)


def repair_kinds(messages: Iterable[str]) -> Counter[str]:
    """How many files needed each kind of repair, in words that hold nothing of any one file."""
    parts = (match.groups() for match in map(_FILE_AND_REPAIR.fullmatch, messages) if match)
    kinds = dict.fromkeys((file, _PARTICULARS.sub("…", _NAMED.sub("…", repair))) for file, repair in parts)
    return Counter(kind for _, kind in kinds)
