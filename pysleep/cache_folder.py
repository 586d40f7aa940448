"""Where the cache lives, what it holds, and clearing it."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_dir
from rich.filesize import decimal

from pysleep.errors import InputError
from pysleep.files import user_path

_OWN_FILE = re.compile(r"[0-9a-f]{32}\.(night|partial|lock|landmarks)")
_CHOSEN: ContextVar[str | os.PathLike[str] | None] = ContextVar("chosen", default=None)


class CacheInfo(NamedTuple):
    folder: Path
    nights: int  # a night counts once for each set of signals that it was cached with
    bytes: int

    def __str__(self) -> str:
        return f"{self.nights} nights, {decimal(self.bytes)}, in {self.folder}"


def cache_folder(cache: str | os.PathLike[str] | None = None) -> Path:
    """A folder of our own inside the one named, which may be shared or hold other things."""
    root = cache or _CHOSEN.get() or os.environ.get("PYSLEEP_CACHE") or user_cache_dir("pysleep")
    return user_path(root).absolute() / "pysleep-nights"


@contextmanager
def cached_in(cache: str | os.PathLike[str] | None) -> Iterator[None]:
    """Inside this block, `cache` is the default, however deep the work that keeps something."""
    token = _CHOSEN.set(cache or _CHOSEN.get())
    try:
        yield
    finally:
        _CHOSEN.reset(token)


def make_room(folder: Path, needed: int) -> None:
    """Create the folder, private to its owner, and refuse to start what the disk cannot hold."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)  # fails on someone else's folder
        free = shutil.disk_usage(folder).free
    except OSError as error:
        raise unwritable(folder, error) from error
    if needed > free:
        raise InputError(
            f"The cache needs {decimal(needed)} more in {folder}, which has {decimal(free)} free. "
            "Free some space, or choose another folder with cache= or PYSLEEP_CACHE."
        )


def unwritable(folder: Path, error: OSError) -> InputError:
    return InputError(
        f"Cannot write the cache in {folder}: {error.strerror or error}. Finished nights are kept. "
        "Mend that, or choose another folder with cache= or PYSLEEP_CACHE."
    )


def cache_info(cache: str | os.PathLike[str] | None = None) -> CacheInfo:
    folder = cache_folder(cache)
    sizes = _own_files(folder)
    return CacheInfo(folder, sum(name.endswith(".night") for name in sizes), sum(sizes.values()))


def clear_cache(cache: str | os.PathLike[str] | None = None) -> CacheInfo:
    """Remove the files that the cache wrote, and no others. Returns what was removed."""
    info = cache_info(cache)
    for name in _own_files(info.folder):
        (info.folder / name).unlink(missing_ok=True)
    with suppress(OSError):  # absent, or it holds something of the user's
        info.folder.rmdir()
    return info


def _own_files(folder: Path) -> dict[str, int]:
    sizes = {}
    for path in folder.iterdir() if folder.is_dir() else ():
        if _OWN_FILE.fullmatch(path.name):
            with suppress(FileNotFoundError):  # another process has just renamed it
                sizes[path.name] = path.stat().st_size
    return sizes
