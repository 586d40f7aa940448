"""Paths as users give them, reading files whole, and writing them so that nothing is lost."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from pysleep.errors import InputError

FilePath = str | os.PathLike[str]

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_CLOCK_TICK_NS = 2 * 10**9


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
    except OSError as error:
        error.filename = error.filename or str(path)  # a write to a full disk names no file
        raise
    finally:
        partial.unlink(missing_ok=True)


def read_bytes(path: Path, count: int = -1) -> bytes:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise InputError(f"{path}: not a file")
        with path.open("rb") as file:
            data = file.read(count)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if not data:
        raise InputError(f"{path}: the file is empty")
    return data


def list_folder(folder: Path) -> tuple[str, ...]:
    """The sorted names in a folder, or none if it cannot be read. They are remembered until it changes."""
    try:
        changed = folder.stat().st_mtime_ns
        # A change within the same tick of the file system's clock would not show.
        is_settled = time.time_ns() - changed > _CLOCK_TICK_NS
        return (_names if is_settled else _names.__wrapped__)(folder.absolute(), changed)
    except OSError:
        return ()


@lru_cache(maxsize=16)
def _names(folder: Path, _changed: int) -> tuple[str, ...]:
    return tuple(sorted(os.listdir(folder)))  # noqa: PTH208


def check_size(path: Path, megabytes: int) -> None:
    if path.stat().st_size > megabytes * 10**6:
        raise InputError(f"{path}: larger than the limit of {megabytes} MB for a file of its kind")


def read_text(path: Path) -> str:
    import charset_normalizer  # here, as the epoching core uses this module and needs only NumPy

    # A table has too few words to guess from: given every encoding to choose from, it takes some UTF-8 for Korean.
    match = charset_normalizer.from_bytes(read_bytes(path), cp_isolation=_ENCODINGS, threshold=1).best()
    # A stretch of zeros is where a failed copy lost its text.
    if match is None or "\0\0" in (text := str(match)):
        raise InputError(f"{path}: damaged, or not a text file; export it as UTF-8 text")
    return text.replace("\0", "").replace("\x1a", "")


@contextmanager
def new_file(path: FilePath, overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary path, which becomes `path` once the block has finished."""
    target = user_path(path)
    if target.exists() and not overwrite:
        raise InputError(f"{target} exists: choose another name, or pass overwrite=True")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as draft:
            yield draft
    except OSError as error:
        raise InputError(f"{target}: cannot be written ({error.strerror or error})") from error
