"""What a BIDS recording's `channels.tsv` says of each channel."""

from dataclasses import replace
from pathlib import Path

from pysleep.errors import InputError
from pysleep.io.recordings.edf import Channel, Header
from pysleep.tables.bids import find_sidecars
from pysleep.tables.header import find_header
from pysleep.tables.rows import column_key, read_tables, rows_below

_KINDS = {"eeg": "eeg", "eog": "eog", "heog": "eog", "veog": "eog", "emg": "emg", "ecg": "ecg", "ppg": "ppg"}


def channels_file(path: Path) -> list[Path]:
    """The sidecar that applies, if there is one. Of several tables, only the nearest counts."""
    return find_sidecars(path, "channels.tsv")[-1:]


def with_sidecar(header: Header, path: Path) -> Header:
    for file in channels_file(path):
        rows = next(iter(read_tables(file).values()))
        top = find_header(rows, lambda row: "name" in map(column_key, row), enough=1)
        if top is None:
            raise InputError(f"{file}: needs a column called name, with each channel's label")
        body = rows_below(rows, top, lambda row: not any(row), file).values()
        described = [dict(zip(map(column_key, rows[top]), row, strict=True)) for row in body]
        by_name = {row.get("name"): row for row in described}
        header = replace(header, channels=tuple(_apply(by_name.get(each.label, {}), each) for each in header.channels))
    return header


def _apply(row: dict[str, str], channel: Channel) -> Channel:
    stated = row.get("type", "").lower()
    kind = channel.stated_kind if stated in ("", "n/a") else _KINDS.get(stated, "other")
    return replace(channel, stated_kind=kind, is_bad=channel.is_bad or row.get("status", "").lower() == "bad")
