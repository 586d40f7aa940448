"""A night that is stored as one EDF for each channel, as ZMax headbands store it."""

import re
import sys
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pysleep.errors import InputError
from pysleep.files import list_folder, read_bytes
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.io.recordings.array_recording import by_position
from pysleep.io.recordings.edf import Epochs, Signal, read_epochs, read_header
from pysleep.io.recordings.gzipped import unpacked_start

_START, _COUNT, _LABEL, _SECOND_LABEL = slice(168, 184), slice(252, 256), slice(256, 272), slice(272, 288)
_TYPES = ("EEG", "EOG", "EMG", "ECG")


class _Part(NamedTuple):
    path: Path
    around: tuple[str, str]  # what the file's name has before and after its channel's label
    start: bytes


class ChannelFiles:
    def __init__(self, paths: list[Path]) -> None:
        headers = [read_header(path) for path in paths]
        self.name, self._paths = str(paths[0]), paths
        self.header = replace(headers[0], channels=tuple(header.channels[0] for header in headers))

    def read_epochs(
        self,
        signals: Mapping[str, Signal | float],
        epoch_seconds: int = EPOCH_SECONDS,
        threads: int | None = None,
        start: int = 0,
        stop: int | None = None,
    ) -> Epochs:
        span = range(int(round(self.header.duration, 6) // epoch_seconds))[start:stop]

        def read(position: str | int, signal: Signal) -> tuple[np.ndarray, np.ndarray]:
            alone = {0: Signal(0, rate=signal.rate, step=signal.step)}
            epochs = read_epochs(self._paths[int(position)], alone, epoch_seconds, threads, span.start, span.stop)
            missing = (0, len(span) - len(epochs.valid[0]))  # a file may end before the first does
            return np.pad(epochs.signals[0], (missing, (0, 0))), np.pad(epochs.valid[0], missing)

        result = Epochs({}, {})
        for name, wanted in signals.items():
            signal = by_position(name, wanted, self.header, self.name)
            signal = replace(signal, rate=signal.rate or self.header.channels[int(signal.channel)].rate)
            samples, valid = read(signal.channel, signal)
            if signal.reference is not None:
                reference, is_valid = read(signal.reference, signal)
                valid &= is_valid
                samples = (samples - reference) * valid[:, None]
            result.signals[name], result.valid[name] = samples, valid
        return result


def channel_files(path: Path) -> list[Path]:
    """The file, then any others of its night: named alike, each for its one channel, and started together."""
    own, *others = _parts(path) or [_Part(path, ("", ""), b"")]
    return [path, *(part.path for part in others if part.start == own.start)]


def night_path(path: Path) -> Path:
    """The path that a night would have as one plain file, from which its person and its annotations are found."""
    plain, parts = _unpacked_name(path), _parts(path)
    if not parts[1:]:
        return plain
    return plain.with_name(("_".join(filter(None, parts[0].around)) or path.absolute().parent.name) + plain.suffix)


def _unpacked_name(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def _parts(path: Path) -> list[_Part]:
    own = _as_part(path)
    if own is None:
        return []
    (before, after), names = own.around, list_folder(path.parent)
    ending = after + path.name.removeprefix(_unpacked_name(path).stem)
    # Going through every name for every file would take minutes in a large cohort.
    alike = _starting(names, before) if before else [name[::-1] for name in _starting(_backwards(names), ending[::-1])]
    others = [_as_part(path.with_name(name)) for name in sorted(alike) if name.endswith(ending) and name != path.name]
    return [own, *(part for part in others if part and part.around == own.around)]


def _starting(names: Sequence[str], start: str) -> Sequence[str]:
    return names[bisect_left(names, start) : bisect_left(names, start + chr(sys.maxunicode))]


@lru_cache(maxsize=16)
def _backwards(names: tuple[str, ...]) -> list[str]:
    return sorted(name[::-1] for name in names)


def _as_part(path: Path) -> _Part | None:
    """Every recording is asked this, so it looks at the header's bytes without parsing them all."""
    plain = _unpacked_name(path)
    try:
        head = (read_bytes if plain == path else unpacked_start)(path, _SECOND_LABEL.stop)
    except InputError:
        return None
    is_single = head[_COUNT].strip() == (b"2" if b"DF Annotations" in head[_SECOND_LABEL] else b"1")
    words = re.findall("[A-Za-z0-9]+", head[_LABEL].decode("latin-1"))
    if not is_single or "".join(words).isdigit() or not words or words[-1] == "Annotations":
        return None
    label = r"[\W_]*".join(words)
    if words[0].upper() in _TYPES and words[1:] and not words[1].isdigit():  # `C3.edf` may hold `EEG C3`
        label += "|" + r"[\W_]*".join(words[1:])
    named = re.fullmatch(rf"(?:(.*?)[\W_]+)??(?:{label})(?:[\W_]+(.*))?", plain.stem, re.IGNORECASE)
    return named and _Part(path, (named[1] or "", named[2] or ""), head[_START])
