"""Paths as users give them, and writing a file so that a crash leaves either the old one or the new one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pysleep.errors import InputError


def user_path(path: str | os.PathLike[str]) -> Path:
    """With `~` for the home folder. Path.expanduser raises on a name such as `~night.edf`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def check_folder(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"Nothing can be saved in {folder}: {nearest} is not a folder that you can write to.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` once it is whole and on the disk."""
    partial = path.with_name(f".partial-{path.name}")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
