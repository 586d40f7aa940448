"""A local WFDB record, such as CinC 2018's, as a recording."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pysleep.errors import InputError
from pysleep.files import check_size, read_bytes
from pysleep.io.recordings.array_recording import ArrayRecording, check_extent, exact_rate
from pysleep.io.recordings.edf import Channel, Header
from pysleep.io.refusals import library_refusals

MAX_HEADER_MEGABYTES = 1

_DEFAULT_GAIN = 200  # the format's own, for a signal that is not calibrated
_FORMAT_BITS = {"80": 8, "508": 8, "310": 10, "311": 10, "212": 12, "24": 24, "524": 24, "32": 32, "8": 32}


class WfdbRecording(ArrayRecording):
    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)
        header = _read_header(path)
        self.frames, self.frame_rate = header.n_frames, exact_rate(header.fs)
        with wfdb_library(path):
            channels = tuple(map(self._channel, header.signals))
        self.header = Header(channels, float(self.frames / self.frame_rate), header.base_time, header.base_date)

    def read_frames(self, channels: list[int], first: int, last: int) -> list[np.ndarray]:
        with wfdb_library(self.path) as (wfdb, name):
            record = wfdb.read_record(name, layout="expanded", start=first, stop=last, channels=channels)
        return list(record.signals.values)

    def _channel(self, signal: Any) -> Channel:
        format_bits = _FORMAT_BITS.get(signal.format, 16)
        zero, half_range = signal.adc_zero or 0, 2.0 ** ((signal.adc_res or format_bits) - 1)
        # A format's lowest code means "missing", so a signal rails one above it.
        digital = max(zero - half_range, 1 - 2 ** (format_bits - 1)), zero + half_range - 1
        low, high = sorted((limit - signal.baseline) / (signal.adc_gain or _DEFAULT_GAIN) for limit in digital)
        unit = signal.units if signal.adc_gain else ""
        return Channel(signal.name or "", self.frame_rate * signal.samples_per_frame, unit or "", low, high)


def wfdb_files(path: Path) -> list[Path]:
    """The header and the signal files that it names."""
    return [path, *dict.fromkeys(path.parent / signal.file_name for signal in _read_header(path).signals)]


def read_wfdb_header(path: Path) -> Any:
    read_bytes(path, 1)
    check_size(path, MAX_HEADER_MEGABYTES)
    with wfdb_library(path) as (wfdb, name):
        header = wfdb.read_header(name)
    if isinstance(header, wfdb.MultiSegmentHeader):
        raise InputError(f"{path}: a WFDB record in several segments. Give each segment's .hea file.")
    return header


def _read_header(path: Path) -> Any:
    """The header of a record that has signals to read."""
    header = read_wfdb_header(path)
    if not (header.signals and header.n_frames and header.fs):
        raise InputError(
            f"{path}: the WFDB header has {len(header.signals)} signals, rate {header.fs} and length {header.n_frames}."
        )
    fastest = max(signal.samples_per_frame for signal in header.signals)
    check_extent(path, fastest * header.fs, header.n_frames / header.fs)
    return header


@contextmanager
def wfdb_library(path: Path) -> Iterator[tuple[Any, str]]:
    """The library and the file's name for it, with the library's many kinds of error told as bad input."""
    try:
        import wfdb
    except ImportError as error:
        raise InputError(f'{path}: reading WFDB needs the wfdb extra: pip install ".[wfdb]"') from error
    # wfdb opens files through fsspec, which would fetch a URL, also one chained on by "::". An absolute path is none.
    name = str(path.absolute())
    if "::" in name:
        raise InputError(f"{path}: a WFDB record's path cannot hold '::'.")
    with library_refusals(path, "as WFDB"):
        yield wfdb, name
