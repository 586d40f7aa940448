"""BIDS sidecars: the files that describe another, beside it or in the folders above."""

import json
from pathlib import Path
from typing import Any

from pysleep.errors import InputError
from pysleep.files import check_size, list_folder, read_bytes, read_text

MAX_MEGABYTES = 4


def find_sidecars(path: Path, ending: str) -> list[Path]:
    """The files such as `task-sleep_events.json` that apply to `path`, given `events.json`. The nearest comes last."""
    if not path.name.startswith("sub-"):
        return []
    entities = set(path.name.split("_")[:-1])
    folders = list(path.absolute().parents[:4])  # eeg, the session, the subject and the data set
    subject = next((at for at, folder in enumerate(folders) if folder.name in entities and "sub-" in folder.name), -1)
    found = []
    for folder in reversed(folders[: subject + 2]):
        names = [name.split("_") for name in list_folder(folder) if name.endswith(ending)]
        fitting = [parts for parts in names if parts[-1] == ending and entities.issuperset(parts[:-1])]
        found += [folder / "_".join(parts) for parts in sorted(fitting, key=len)]
    return found


def describe_column(table: Path, column: str) -> dict[str, Any]:
    """What a table's sidecars say of one column, such as its `Levels` or `Units`."""
    if table.suffix.lower() != ".tsv":
        return {}
    own = table.with_suffix(".json")
    sidecars = dict.fromkeys([*find_sidecars(table, own.name.rpartition("_")[2]), *([own] if own.is_file() else [])])
    described = [entry for file in sidecars if isinstance(entry := _read_json(file).get(column), dict)]
    return described[-1] if described else {}


def levels_of(description: dict[str, Any]) -> dict[str, str]:
    """The word for each code. A level is a word, or an object with a `Description`."""
    levels = description.get("Levels")
    pairs = levels.items() if isinstance(levels, dict) else ()
    return {code: str(level.get("Description", "") if isinstance(level, dict) else level) for code, level in pairs}


def _read_json(file: Path) -> dict[str, Any]:
    read_bytes(file, 1)
    check_size(file, MAX_MEGABYTES)
    text = read_text(file)
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file}: broken JSON ({error})") from error
    return content if isinstance(content, dict) else {}
