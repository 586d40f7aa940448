"""What a public cohort's documents say of its annotation files, which are known by their names."""

import re
from pathlib import Path

# NSRR's `Unsure` marks a hypopnea with over 50% less flow in MESA and MrOS, and a mixed apnea in CHAT.
_UNSURE = {"mesa-": "Hypopnea", "mros-": "Hypopnea", "chat-": "Mixed apnea"}


def implied_codes(file: Path) -> str | None:
    """The table of stage codes for UCDDB's and ISRUC's lists, which both start with their recordings."""
    if re.fullmatch(r"ucddb\d{3}_stage\.txt", file.name):
        return "ucddb"
    isruc = re.fullmatch(r"(\d+)_[12]\.txt", file.name)
    return "nsrr" if isruc and (file.parent.name == isruc[1] or file.with_name(f"{isruc[1]}.rec").exists()) else None


def event_names(file: Path) -> dict[str, str]:
    """The usual name of each event that this file's cohort calls otherwise."""
    unsure = _UNSURE.get(file.name[:5].lower())
    return {"Unsure": unsure, "unsure": unsure} if unsure else {}
