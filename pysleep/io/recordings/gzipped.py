"""A gzipped EDF, unpacked for the core, which reads from any place in a file."""

import gzip
import os
import tempfile
import threading
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, NamedTuple

from pysleep import _core
from pysleep.errors import InputError
from pysleep.files import FilePath

MAX_COMPRESSION = 200  # real recordings pack to about a half, and those with many flat channels to a tenth
_ALWAYS_BYTES = 64_000_000
_BLOCK_BYTES = 2**20
_REMEMBERED_HEADERS = 16_384

_last = threading.local()  # each thread reads one night at a time, often in several calls


class _Packed(NamedTuple):
    path: Path
    size: int
    version: tuple[int, int]

    @property
    def limit(self) -> int:
        return max(_ALWAYS_BYTES, MAX_COMPRESSION * self.size)


class _Copy:
    """It holds the patient's fields, so it has no name on the disk, and is gone once nothing refers to it."""

    def __init__(self, packed: _Packed, file: IO[bytes]) -> None:
        file.flush()
        self.packed, self._number = packed, os.dup(file.fileno())
        weakref.finalize(self, os.close, self._number)

    def call(self, read: Callable[..., tuple[Any, ...]], *arguments: Any) -> tuple[Any, ...]:
        alias, name = f"/dev/fd/{self._number}", str(self.packed.path)
        try:
            *results, notes = read(alias, *arguments)
        except InputError as error:
            raise InputError(str(error).replace(alias, name)) from None
        return *results, [note.replace(alias, name) for note in notes]


def call_unpacked(read: Callable[..., tuple[Any, ...]], path: FilePath, *arguments: Any) -> tuple[Any, ...]:
    """Call one of the core's readers, which give their warnings last, on a file that may be gzipped."""
    if not isinstance(path, str | os.PathLike) or not os.fsdecode(path).lower().endswith(".gz"):
        return read(path, *arguments)
    file = Path(os.fsdecode(path))
    with _refusals(file):
        status = file.stat()
        packed = _Packed(file, status.st_size, (status.st_ino, status.st_ctime_ns))
        if read is _core.read_header:
            return _header(packed)
        hollow = _hollow_copy(packed) if read is _core.read_annotations else None
        return (hollow or _whole_copy(packed)).call(read, *arguments)


def unpacked_start(path: Path, count: int) -> bytes:
    with _refusals(path), gzip.open(path) as stream:
        return stream.read(count)


@contextmanager
def _refusals(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: cannot be unpacked ({getattr(error, 'strerror', None) or error})") from error


@lru_cache(_REMEMBERED_HEADERS)
def _header(packed: _Packed) -> tuple[Any, ...]:
    return (_hollow_copy(packed) or _whole_copy(packed)).call(_core.read_header)


def _hollow_copy(packed: _Packed) -> _Copy | None:
    """The header and then a hole, where that tells all but the samples. EDF+ has times in every record."""
    start = unpacked_start(packed.path, 2**16)
    records, signals = start[236:244].strip(), start[252:256].strip()
    if b"DF Annotations" in start or not (records.isdigit() and signals.isdigit()) or int(signals) > 255:
        return None
    with packed.path.open("rb") as stream, tempfile.TemporaryFile() as file:
        stream.seek(-4, os.SEEK_END)  # gzip ends with the unpacked size
        file.write(start)
        file.truncate(min(int.from_bytes(stream.read(), "little"), packed.limit))
        copy = _Copy(packed, file)
    with suppress(InputError):
        if not copy.call(_core.read_header)[-1]:  # no warning, so that size is the one that the header gives
            return copy
    return None


def _whole_copy(packed: _Packed) -> _Copy:
    if not (getattr(_last, "copy", None) and _last.copy.packed == packed):
        _last.copy = None
        with gzip.open(packed.path) as stream, tempfile.TemporaryFile() as file:
            while block := stream.read(_BLOCK_BYTES):
                if file.tell() > packed.limit:
                    raise InputError(f"{packed.path}: unpacks to over the limit of {MAX_COMPRESSION} times its size")
                file.write(block)
            _last.copy = _Copy(packed, file)
    return _last.copy
