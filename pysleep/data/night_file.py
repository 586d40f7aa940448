"""One cached night on disk: a line of JSON and its checksum, then each signal's arrays, ready to be memory-mapped."""

import hashlib
import json
import math
import mmap
import os
import time
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from pysleep.data.normaliser import Track, any_valid
from pysleep.io.leads import leads_in, signal_of
from pysleep.io.recordings.edf import to_half

_HEADER_BYTES, _HEADER_BYTES_A_TRACK = 512, 512
_LONGEST_HEADER = 2**20
_ALIGNMENT = 64


class Summary(NamedTuple):
    stamp: str  # the state of the source that this was made from
    key: str  # a digest of the content
    epochs: int
    usable: dict[str, int]  # per signal, the epochs in which any lead is valid
    leads: dict[str, int]


def write_night(path: Path, tracks: Mapping[str, Track], stamp: str) -> Summary:
    """Write beside `path`, then rename, so that nobody sees half a night. The caller holds the night's lock."""
    partial = path.with_suffix(".partial")
    digest, signals, checksum = hashlib.blake2b(digest_size=16), {}, 0
    written = (int(time.time()) // 2 - 1) * 2  # in the past, and exact on any file system
    try:
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.seek(_HEADER_BYTES + _HEADER_BYTES_A_TRACK * len(tracks))
            for name, track in tracks.items():
                statistics = np.vstack([track.mean, track.spread, track.typical])
                digest.update(f"{name}{track.samples.shape}".encode() + statistics.tobytes())
                offsets = []
                for array in (to_half(track.samples), statistics, track.valid):
                    offsets.append(file.tell())
                    for data in (np.ascontiguousarray(array).data, bytes(-array.nbytes % _ALIGNMENT)):
                        file.write(data)
                        checksum = zlib.crc32(data, checksum)
                signals[name] = [track.samples.shape[1], track.scale, track.level, offsets]
            leads = {signal: leads_in(tracks, signal) for signal in map(signal_of, tracks)}
            usable = {signal: int(any_valid(map(tracks.__getitem__, names)).sum()) for signal, names in leads.items()}
            counts = {signal: len(names) for signal, names in leads.items()}
            summary = Summary(stamp, digest.hexdigest(), len(track.valid), usable, counts)
            notes = {"bytes": file.tell(), "checksum": checksum, "written": written}
            header = json.dumps({"summary": summary, "signals": signals, **notes}).encode()
            # Were the header to reach the disk first, a power cut could leave a whole-looking night of zeros.
            file.flush()
            os.fsync(file.fileno())
            file.seek(0)
            file.write(b"%b\n%d\n" % (header, zlib.crc32(header)))
        os.utime(partial, (written, written))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return summary


def read_summary(path: str | Path, thorough: bool = False) -> Summary | None:
    """None if the night is absent or damaged. A large cohort takes too long to read through, so the arrays are
    checked only if `thorough`, or if anything has written to the file since."""
    try:
        with open(path, "rb") as file:  # noqa: PTH123 (Path objects double a warm cohort's time)
            header = _read_header(file)
            if thorough or os.fstat(file.fileno()).st_mtime != header["written"]:
                file.seek(_HEADER_BYTES + _HEADER_BYTES_A_TRACK * len(header["signals"]))
                if zlib.crc32(file.read()) != header["checksum"]:
                    return None
            return Summary(*header["summary"])
    except (OSError, ValueError):
        return None


def map_night(path: str) -> tuple[Summary, dict[str, Track]]:
    """Read-only views of the file, which stays open until the last of them is dropped."""
    with open(path, "rb") as file:  # noqa: PTH123
        header, memory = _read_header(file), mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    summary, tracks = Summary(*header["summary"]), {}
    for name, (length, scale, level, offsets) in header["signals"].items():
        samples = np.ndarray((summary.epochs, length), np.float16, memory, offsets[0])
        statistics = np.ndarray((4, summary.epochs), np.float32, memory, offsets[1])
        valid = np.ndarray(summary.epochs, np.bool_, memory, offsets[2])
        tracks[name] = Track(
            samples, scale, valid, statistics[0], statistics[1], statistics[2:], level and tuple(level)
        )
    return summary, tracks


def night_bytes(epochs: float, samples_per_epoch: list[int]) -> int:
    """An upper bound on a night's file size."""
    padding = _HEADER_BYTES_A_TRACK + 3 * _ALIGNMENT
    return _HEADER_BYTES + sum(math.ceil(epochs * (2 * n + 17)) + padding for n in samples_per_epoch)


def _read_header(file: BinaryIO) -> dict[str, Any]:
    line, checksum = file.readline(_LONGEST_HEADER)[:-1], file.readline(16)
    size = os.fstat(file.fileno()).st_size
    if zlib.crc32(line) != int(checksum) or (header := json.loads(line))["bytes"] != size:
        raise ValueError("the file is not whole")
    return header
