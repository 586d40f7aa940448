"""An mne.io.Raw as a recording."""

from datetime import timedelta
from typing import Any

import numpy as np

from pysleep.io.channels.names import channel_kind
from pysleep.io.recordings.array_recording import ArrayRecording, exact_rate
from pysleep.io.recordings.edf import Channel, Header

_FIFF_VOLT = 107
_SKIPPED = "BAD_ACQ_SKIP"  # MNE's annotation for samples that were never acquired


class MneRecording(ArrayRecording):
    def __init__(self, raw: Any) -> None:
        self.raw, self.frames, self.frame_rate = raw, int(raw.n_times), exact_rate(raw.info["sfreq"])
        self.name = f"Raw of {raw.filenames[0]}" if raw.filenames and raw.filenames[0] else "Raw"
        channels = tuple(Channel(each["ch_name"], self.frame_rate, _unit(raw, each)) for each in raw.info["chs"])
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
        samples = raw.get_data(picks=channels, start=first, stop=last, verbose="error")
        samples[[raw.ch_names[channel] in raw.info["bads"] for channel in channels]] = np.nan
        skipped = raw.annotations.description == _SKIPPED
        for onset, duration in zip(raw.annotations.onset[skipped], raw.annotations.duration[skipped], strict=True):
            edges = np.rint((onset - raw.first_time + np.array([0, duration])) * raw.info["sfreq"]) - first
            samples[:, slice(*edges.clip(0).astype(int))] = np.nan
        return list(samples)


def _unit(raw: Any, channel: dict[str, Any]) -> str:
    """MNE calls every EDF channel volts, although it converts only those that were voltages."""
    stored = getattr(raw, "_orig_units", None) or {}
    was_voltage = stored.get(channel["ch_name"], "V") in ("V", "mV", "µV", "uV")
    is_level = channel_kind(channel["ch_name"]) in ("spo2", "ibi")
    return "V" if channel["unit"] == _FIFF_VOLT and was_voltage and not is_level else ""
