"""Settings from a TOML file."""

import tomllib
from pathlib import Path
from typing import Any

from pysleep.errors import InputError
from pysleep.files import user_path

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
        if not isinstance(value, str | int | float) or (isinstance(value, int) and value.bit_length() > 64):
            raise InputError(f"{path}: {name[:40]!r} must be one word, a number, true or false, under no [heading].")
    return settings
