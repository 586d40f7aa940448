"""Reading files whole, and writing new ones without replacing a user's."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import charset_normalizer

from pysleep.errors import InputError
from pysleep.files import replacing, user_path

FilePath = str | os.PathLike[str]

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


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


def check_size(path: Path, megabytes: int) -> None:
    if path.stat().st_size > megabytes * 10**6:
        raise InputError(f"{path}: larger than the limit of {megabytes} MB for a file of its kind")


def read_text(path: Path) -> str:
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
