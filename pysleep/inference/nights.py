"""One recording, however the user gives it, to the tracks that a network reads."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from pysleep.cohort.scan import row_overrides
from pysleep.data.normaliser import Track, make_tracks
from pysleep.errors import InputError
from pysleep.io.channels.montage import Overrides, check_overrides
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.io.modality import Modality
from pysleep.io.recordings.edf import Channel
from pysleep.io.recordings.opening import Recording, open_recording
from pysleep.io.signals import read_signals


def open_night(
    source: Any, channels: Overrides | None = None, modalities: Sequence[Modality] = ()
) -> tuple[Recording, Overrides]:
    """A recording or a row of `scan`, and its channel choices. `channels` wins over the row's."""
    overrides = check_overrides(channels or {}, modalities)
    if isinstance(source, pd.DataFrame):
        if len(source) != 1:
            raise InputError(f"This takes one night, and the table has {len(source)}. Give one row: nights.iloc[0].")
        source = source.iloc[0]
    elif isinstance(source, tuple) and hasattr(source, "_asdict"):  # from itertuples
        source = source._asdict()
    if isinstance(source, pd.Series | Mapping):
        if "path" not in source:
            raise InputError("The row has no `path`. Give a recording, or a row of pysleep.scan.")
        source, overrides = source["path"], row_overrides(source, modalities) | overrides
    recording = open_recording(source)
    if not recording.header.channels:
        raise InputError(f"{recording.name} holds annotations and no signals. Give the recording that they belong to.")
    if (seconds := recording.header.duration) < EPOCH_SECONDS:
        raise InputError(f"{recording.name} lasts {float(seconds):g} s, less than one {EPOCH_SECONDS}-s epoch.")
    return recording, overrides


def read_tracks(recording: Recording, modalities: Sequence[Modality], overrides: Overrides) -> dict[str, Track]:
    read = read_signals(recording, modalities, overrides)
    if not read.signals:
        raise InputError(f"{recording.name}: {nothing_to_read(recording.header.channels, modalities)}")
    return make_tracks(read, modalities)


def nothing_to_read(channels: Sequence[Channel], modalities: Sequence[Modality]) -> str:
    labels = ", ".join(channel.label for channel in channels) or "no channels"
    wanted = ", ".join(modality.name for modality in modalities)
    return f"found none of {wanted} among {labels}. If one is there, name it with channels=."
