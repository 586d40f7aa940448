"""A local WFDB record, such as CinC 2018's, as a recording."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pysleep.errors import InputError
from pysleep.io.array_recording import ArrayRecording, exact_rate
from pysleep.io.edf import Channel, Header

_FORMAT_BITS = {"80": 8, "508": 8, "310": 10, "311": 10, "212": 12, "24": 24, "524": 24, "32": 32, "8": 32}


class WfdbRecording(ArrayRecording):
    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)
        record = _read_header(path)
        self.frames, self.frame_rate = record.sig_len, exact_rate(record.fs)
        self.header = Header(
            channels=tuple(self._channel(record, index) for index in range(record.n_sig)),
            duration=float(self.frames / self.frame_rate),
            start_time=record.base_time,
            start_date=record.base_date,
        )

    def read_frames(self, channels: list[int], first: int, last: int) -> list[np.ndarray]:
        with _wfdb(self.path) as (wfdb, name):
            return wfdb.rdrecord(name, first, last, channels, smooth_frames=False).e_p_signal

    def _channel(self, record: Any, index: int) -> Channel:
        format_bits = _FORMAT_BITS.get(record.fmt[index], 16)
        zero, half_range = record.adc_zero[index] or 0, 2 ** ((record.adc_res[index] or format_bits) - 1)
        # A format's lowest code means "missing", so a signal rails one above it.
        digital = max(zero - half_range, 1 - 2 ** (format_bits - 1)), zero + half_range - 1
        low, high = sorted((limit - record.baseline[index]) / record.adc_gain[index] for limit in digital)
        rate = self.frame_rate * (record.samps_per_frame[index] or 1)
        return Channel(record.sig_name[index] or "", rate, record.units[index] or "", low, high)


def wfdb_files(path: Path) -> list[Path]:
    """The header and the signal files that it names."""
    return [path, *(path.with_name(name) for name in dict.fromkeys(_read_header(path).file_name))]


def _read_header(path: Path) -> Any:
    with _wfdb(path) as (wfdb, name):
        record = wfdb.rdheader(name)
    if isinstance(record, wfdb.MultiRecord):
        raise InputError(f"{path}: a WFDB record in several segments. Give each segment's .hea file.")
    if not (record.n_sig and record.sig_len and record.fs) or len(record.file_name or ()) != record.n_sig:
        raise InputError(
            f"{path}: the WFDB header is incomplete: {record.n_sig} signals, {len(record.file_name or ())} described, "
            f"rate {record.fs}, length {record.sig_len}."
        )
    return record


@contextmanager
def _wfdb(path: Path) -> Iterator[tuple[Any, str]]:
    """The library and the record's name, with the library's many kinds of error told as bad input."""
    try:
        import wfdb
    except ImportError as error:
        raise InputError(f'{path}: reading WFDB needs the wfdb extra: pip install ".[wfdb]"') from error
    # wfdb opens files through fsspec, which would fetch a URL, also one chained on by "::". An absolute path is none.
    name = str(path.absolute().with_suffix(""))
    if "::" in name:
        raise InputError(f"{path}: a WFDB record's path cannot hold '::'.")
    try:
        yield wfdb, name
    except Exception as error:
        raise InputError(f"{path}: cannot be read as WFDB: {error}") from error
