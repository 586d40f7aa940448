"""An mne.io.Raw as a recording, and the files that MNE reads: BrainVision, EEGLAB and FIF."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

from pysleep.errors import InputError
from pysleep.files import check_size, list_folder, read_bytes
from pysleep.io.channels.names import channel_kind
from pysleep.io.recordings.array_recording import ArrayRecording, check_extent, exact_rate
from pysleep.io.recordings.edf import Annotation, Channel, Header, microvolts_per_unit
from pysleep.io.refusals import library_refusals

MNE_SUFFIXES = (".vhdr", ".set", ".fif", ".fif.gz")
MAX_HEADER_MEGABYTES = 1

_FIFF_VOLT = 107
_SKIPPED = "BAD_ACQ_SKIP"  # MNE's annotation for samples that were never acquired
_LARGEST_LEVEL = 10_000  # MNE itself exports 96% as 96 V, which must not become 96 million
_CHOSEN_TYPES = ("eog", "emg", "ecg")
_NAMED_FILE = re.compile(r"^(?:Data|Marker)File\s*=\s*(.*\S)", re.MULTILINE)


class MneRecording(ArrayRecording):
    def __init__(self, raw: Any, name: str | None = None) -> None:
        self.raw, self.frames, self.frame_rate = raw, int(raw.n_times), exact_rate(raw.info["sfreq"])
        file = raw.filenames[0] if raw.filenames else None
        self.name = name or (f"Raw of {file}" if file else "Raw")
        types = raw.get_channel_types()
        # MNE's readers call every channel EEG until someone says otherwise.
        is_typed = not file or any(kind in _CHOSEN_TYPES for kind in types)
        kinds = {"eeg": "eeg" if is_typed else ""} | {kind: kind for kind in _CHOSEN_TYPES}
        units = [_unit(raw, each) for each in raw.info["chs"]]
        self._gains = np.array([gain for _, gain in units])
        channels = tuple(
            Channel(
                label, self.frame_rate, unit, stated_kind=kinds.get(kind, "other"), is_bad=label in raw.info["bads"]
            )
            for label, (unit, _), kind in zip(raw.ch_names, units, types, strict=True)
        )
        began = raw.info["meas_date"] and raw.info["meas_date"] + timedelta(seconds=raw.first_time)
        self.header = Header(
            channels=channels,
            duration=float(self.frames / self.frame_rate),
            start_time=began and began.time(),
            start_date=began and began.date(),
            cropped=float(raw.first_time),
        )

    def read_frames(self, channels: list[int], first: int, last: int) -> list[np.ndarray]:
        raw = self.raw
        with library_refusals(self.name, "by MNE"):
            samples = raw.get_data(picks=channels, start=first, stop=last, verbose="error")
        for row, channel in zip(samples, channels, strict=True):
            if raw.ch_names[channel] in raw.info["bads"]:
                row[:] = np.nan
            elif (gain := self._gains[channel]) != 1:
                row[np.abs(row) * gain < _LARGEST_LEVEL] *= gain
        skipped = raw.annotations.description == _SKIPPED
        for onset, duration in zip(raw.annotations.onset[skipped], raw.annotations.duration[skipped], strict=True):
            edges = np.rint((onset - raw.first_time + np.array([0, duration])) * raw.info["sfreq"]) - first
            samples[:, slice(*edges.clip(0).astype(int))] = np.nan
        return list(samples)

    def annotations(self) -> list[Annotation]:
        """MNE puts the type of a BrainVision marker before its text."""
        notes = self.raw.annotations
        rows = zip(notes.onset - self.raw.first_time, notes.duration, notes.description, strict=True)
        return [Annotation(onset, duration, str(text).removeprefix("Comment/")) for onset, duration, text in rows]


def open_with_mne(path: Path) -> MneRecording:
    mne_files(path)
    try:
        import mne
    except ImportError as error:
        raise InputError(f'{path}: BrainVision, EEGLAB and FIF need the mne extra: pip install ".[mne]"') from error
    with library_refusals(path, "by MNE"):
        recording = MneRecording(mne.io.read_raw(path, verbose="error"), str(path))
    check_extent(path, recording.frame_rate, recording.header.duration)
    return recording


def mne_files(path: Path) -> list[Path]:
    """The file, and those beside it that hold its samples or markers."""
    read_bytes(path, 1)
    names = [path.with_suffix(".fdt").name]
    if path.suffix.lower() == ".vhdr":
        check_size(path, MAX_HEADER_MEGABYTES)
        names = _NAMED_FILE.findall(read_bytes(path).decode(errors="replace"))
    return [path, *(path.parent / name for name in list_folder(path.parent) if name in names)]


def _unit(raw: Any, channel: dict[str, Any]) -> tuple[str, float]:
    """A channel's unit, and what to multiply MNE's values by. It calls nearly every channel volts."""
    label = channel["ch_name"]
    default = "uV" if type(raw).__name__ == "RawEEGLAB" else "V"
    stored = (getattr(raw, "_orig_units", None) or {}).get(label, default)
    was_voltage = stored in ("V", "mV", "µV", "uV")
    if channel_kind(label) in ("spo2", "ibi"):  # never a voltage, so MNE's conversion is undone
        return "", 1e6 / (microvolts_per_unit(stored) or 1e6) if was_voltage else 1
    return "V" if channel["unit"] == _FIFF_VOLT and was_voltage else "", 1
