"""Settings from a TOML file."""

import tomllib
from dataclasses import fields
from pathlib import Path
from typing import Any

from pysleep.errors import InputError
from pysleep.files import user_path
from pysleep.io.modality import Modality

MAX_CHARACTERS = 20_000  # tomllib's time and memory grow with the square of a key's length


def read_settings(path: str | Path) -> dict[str, Any]:
    try:
        with user_path(path).open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
        if len(text) > MAX_CHARACTERS:
            raise ValueError(f"it is longer than the limit of {MAX_CHARACTERS:,} characters")
        settings = tomllib.loads(text)
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a readable TOML file of settings: {str(error)[:200]}") from error
    for name, value in settings.items():
        if name == "modalities" and isinstance(value, list):
            settings[name] = [_modality(path, item) if isinstance(item, dict) else item for item in value]
        elif not all(map(_is_plain, value if isinstance(value, list) else [value])):
            raise InputError(f"{path}: {name[:40]!r} must be one word, a number, true or false, under no [heading].")
    return settings


def _is_plain(value: Any) -> bool:
    return isinstance(value, str | float) or (isinstance(value, int) and value.bit_length() <= 64)


def _modality(path: str | Path, table: dict[str, Any]) -> Modality:
    known = [field.name for field in fields(Modality)]
    if "name" not in table or not table.keys() <= set(known):
        raise InputError(
            f"{path}: a modality needs a name, and its keys are {', '.join(known)}; not {', '.join(table)}."
        )
    # TOML has no None, so false stands for an open end.
    for key in ("band", "readings"):
        if isinstance(table.get(key), list):
            table[key] = [None if edge is False else edge for edge in table[key]]
    return Modality(**table)
