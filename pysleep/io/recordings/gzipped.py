"""A gzipped EDF, unpacked for the core, which reads from any place in a file."""

import gzip
import os
import tempfile
import weakref
import zlib
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from pysleep.errors import InputError
from pysleep.files import FilePath

MAX_COMPRESSION = 200  # real recordings pack to about a half, and those with many flat channels to a tenth
_ALWAYS_BYTES = 64_000_000
_BLOCK_BYTES = 2**20


def call_unpacked(read: Callable[..., tuple[Any, ...]], path: FilePath, *arguments: Any) -> tuple[Any, ...]:
    """Call one of the core's readers, which give their warnings last, on a file that may be gzipped."""
    if not isinstance(path, str | os.PathLike) or not os.fsdecode(path).lower().endswith(".gz"):
        return read(path, *arguments)
    try:
        status = os.stat(path)  # noqa: PTH116
        copy = _unpack(os.fsdecode(path), status.st_size, (status.st_ino, status.st_ctime_ns))
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: cannot be unpacked ({getattr(error, 'strerror', None) or error})") from error
    alias = f"/dev/fd/{copy.number}"
    try:
        *results, notes = read(alias, *arguments)
    except InputError as error:
        raise InputError(str(error).replace(alias, str(path))) from None
    return *results, [note.replace(alias, str(path)) for note in notes]


@lru_cache(maxsize=2)
def _unpack(path: str, size: int, _version: object) -> "_Descriptor":
    """The copy holds the patient's fields, so it has no name on the disk and is gone when the process ends."""
    with gzip.open(path) as packed, tempfile.TemporaryFile() as copy:
        while block := packed.read(_BLOCK_BYTES):
            if copy.tell() > max(_ALWAYS_BYTES, MAX_COMPRESSION * size):
                raise InputError(f"{path}: unpacks to over the limit of {MAX_COMPRESSION} times its size")
            copy.write(block)
        copy.flush()
        return _Descriptor(os.dup(copy.fileno()))


class _Descriptor:
    """Closed once neither the cache nor a reader holds it."""

    def __init__(self, number: int) -> None:
        self.number = number
        weakref.finalize(self, os.close, number)
