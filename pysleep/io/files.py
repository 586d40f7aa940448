"""Reading small files within a limit, and writing new ones without replacing a user's."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import charset_normalizer

from pysleep.errors import InputError
from pysleep.files import replacing

FilePath = str | os.PathLike[str]

MAX_FILE_BYTES = 32_000_000


def read_bytes(path: Path, count: int | None = None) -> bytes:
    """The first `count` bytes, or the whole of a file that is within the limit."""
    try:
        with path.open("rb") as file:
            data = file.read(count or MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if not data:
        raise InputError(f"{path}: the file is empty")
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES // 10**6} MB for tables and scoring")
    return data


def read_text(path: Path) -> str:
    text = charset_normalizer.from_bytes(read_bytes(path)).best()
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
