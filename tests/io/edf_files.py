"""Writes EDF and BDF files byte by byte, including those that no library would write."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np


@dataclass
class Stored:
    """A signal's digital samples, (records, samples per record), and its header fields as they are to be written."""

    label: str | bytes
    digital: np.ndarray
    unit: str | bytes = "uV"
    physical: tuple = (-500, 500)
    limits: tuple = (-32768, 32767)

    def values(self):
        (low, high), (least, most) = self.physical, self.limits
        return low + (self.digital.astype(float).ravel() - least) * (high - low) / (most - least)


def noise(records, samples, seed=0):
    return np.random.default_rng(seed).integers(-9000, 9000, (records, samples))


def sine(onsets, samples, record_seconds=1, hertz=1.1):
    """Digital samples of one sine wave, for records that start at `onsets`."""
    times = np.asarray(onsets, float)[:, None] + np.arange(samples) * float(record_seconds) / samples
    return np.round(20000 * np.sin(2 * np.pi * hertz * times)).astype(int)


def stamps(onsets):
    return [f"+{float(onset):.7f}\x14\x14\0".encode() for onset in onsets]


def annotation_signal(records, sample_bytes=2):
    """A signal that holds the bytes of each of `records`."""
    samples = max(map(len, records)) // sample_bytes + 4
    padded = np.array([list(record.ljust(samples * sample_bytes, b"\0")) for record in records])
    digital = padded.reshape(len(records), samples, sample_bytes) @ 256 ** np.arange(sample_bytes)
    return Stored("EDF Annotations" if sample_bytes == 2 else "BDF Annotations", digital, "", (-1, 1))


def write_edf(path, signals, record_seconds=1, onsets=None, sample_bytes=2, repeats=1, **fields):
    """`onsets` adds time stamps, `repeats` writes the records so many times, and `fields` replace header fields."""
    if onsets is not None:
        signals = [*signals, annotation_signal(stamps(onsets), sample_bytes)]
    header = {
        "version": ("0" if sample_bytes == 2 else b"\xffBIOSEMI", 8),
        "patient": ("X X X X", 80),
        "recording": ("", 80),
        "date": ("02.03.21", 8),
        "time": ("23.58.00", 8),
        "header_bytes": (256 * (len(signals) + 1), 8),
        "reserved": ("", 44),
        "records": (len(signals[0].digital) * repeats, 8),
        "duration": (float(record_seconds) if isinstance(record_seconds, Fraction) else record_seconds, 8),
        "signal_count": (len(signals), 4),
    }
    rows = [(s.label, "", s.unit, *s.physical, *s.limits, "", s.digital.shape[1], "") for s in signals]
    digital = np.concatenate([signal.digital.astype("<i4") for signal in signals], axis=1)
    data = digital.view(np.uint8).reshape(-1, 4)[:, :sample_bytes].tobytes()
    with path.open("wb") as file:
        file.writelines(_padded(fields.get(name, value), width) for name, (value, width) in header.items())
        for column, width in zip(zip(*rows, strict=True), (16, 80, 8, 8, 8, 8, 8, 80, 8, 32), strict=True):
            file.writelines(_padded(value, width) for value in column)
        file.writelines([data] * repeats)
    return path


def _padded(value, width):
    text = value if isinstance(value, bytes) else str(value).encode()
    assert len(text) <= width, value
    return text.ljust(width)
