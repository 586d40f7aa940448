"""Settings from a TOML file."""

import tomllib
from pathlib import Path
from typing import Any

from pysleep.errors import InputError


def read_settings(path: str | Path) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).expanduser().read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is not a readable TOML file of settings: {error}") from error
