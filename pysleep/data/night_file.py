"""One cached night on disk: a line of JSON and its checksum, then each signal's arrays, ready to be memory-mapped."""

import hashlib
import json
import math
import mmap
import os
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
    digest, signals = hashlib.blake2b(digest_size=16), {}
    try:
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.seek(_HEADER_BYTES + _HEADER_BYTES_A_TRACK * len(tracks))
            for name, track in tracks.items():
                statistics = np.vstack([track.mean, track.spread, track.typical])
                digest.update(f"{name}{track.samples.shape}".encode() + statistics.tobytes())
                offsets = []
                for array in (to_half(track.samples), statistics, track.valid):
                    offsets.append(file.tell())
                    file.write(np.ascontiguousarray(array).data)
                    file.write(bytes(-array.nbytes % _ALIGNMENT))
                signals[name] = [track.samples.shape[1], track.scale, track.level, offsets]
            leads = {signal: leads_in(tracks, signal) for signal in map(signal_of, tracks)}
            usable = {signal: int(any_valid(map(tracks.__getitem__, names)).sum()) for signal, names in leads.items()}
            counts = {signal: len(names) for signal, names in leads.items()}
            summary = Summary(stamp, digest.hexdigest(), len(track.valid), usable, counts)
            header = json.dumps({"summary": summary, "bytes": file.tell(), "signals": signals}).encode()
            # Were the header to reach the disk first, a power cut could leave a whole-looking night of zeros.
            file.flush()
            os.fsync(file.fileno())
            file.seek(0)
            file.write(b"%b\n%d\n" % (header, zlib.crc32(header)))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return summary


def read_summary(path: str | Path) -> Summary | None:
    """None if the night is absent or damaged."""
    try:
        with open(path, "rb") as file:  # noqa: PTH123 (Path objects double a warm cohort's time)
            return Summary(*_read_header(file)["summary"])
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
