"""Reading files whole, and writing new ones without replacing a user's."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import charset_normalizer

from pysleep.errors import InputError
from pysleep.files import replacing

FilePath = str | os.PathLike[str]

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_bytes(path: Path, count: int = -1) -> bytes:
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: not a file")
    try:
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
    text = charset_normalizer.from_bytes(read_bytes(path), cp_isolation=_ENCODINGS, threshold=1).best()
    if text is None:
        raise InputError(f"{path}: not a text file; export it as UTF-8 text")
    return str(text)


@contextmanager
def new_file(path: FilePath, overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary path, which becomes `path` once the block has finished."""
    target = Path(path).expanduser()
    if target.exists() and not overwrite:
        raise InputError(f"{target} exists: choose another name, or pass overwrite=True")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as draft:
            yield draft
    except OSError as error:
        raise InputError(f"{target}: cannot be written ({error.strerror or error})") from error
