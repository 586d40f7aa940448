"""One recording, however the user gives it, to the tracks that a network reads."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from pysleep.cohort.scan import row_overrides
from pysleep.data.normaliser import Track, make_tracks
from pysleep.errors import InputError
from pysleep.inference.columns import covariate_values
from pysleep.io.channels.montage import Overrides, check_overrides
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.io.modality import Modality
from pysleep.io.recordings.edf import Channel
from pysleep.io.recordings.opening import Recording, open_recording
from pysleep.io.signals import read_signals
from pysleep.models.heads import Output
from pysleep.tables.night_rows import as_row


def open_night(
    source: Any, channels: Overrides | None = None, modalities: Sequence[Modality] = ()
) -> tuple[Recording, Overrides]:
    """A recording or a row of `scan`, and its channel choices. `channels` wins over the row's."""
    overrides = check_overrides(channels or {}, modalities)
    if (row := as_row(source)) is not None:
        source, overrides = row["path"], row_overrides(row, modalities) | overrides
    recording = open_recording(source)
    if not recording.header.channels:
        raise InputError(f"{recording.name} holds annotations and no signals. Give the recording that they belong to.")
    if (seconds := recording.header.duration) < EPOCH_SECONDS:
        raise InputError(f"{recording.name} lasts {float(seconds):g} s, less than one {EPOCH_SECONDS}-s epoch.")
    return recording, overrides


def night_covariates(source: Any, covariates: Sequence[Output]) -> Tensor | None:
    if not covariates:
        return None
    if (row := as_row(source)) is None:
        names = ", ".join(each.name for each in covariates)
        raise InputError(f"This model also reads {names}. Give a row of pysleep.scan that has them, not a recording.")
    cells = {name: [cell] for name, cell in row.items() if name != "path"}
    return torch.from_numpy(covariate_values(pd.DataFrame(cells), covariates))


def read_tracks(recording: Recording, modalities: Sequence[Modality], overrides: Overrides) -> dict[str, Track]:
    read = read_signals(recording, modalities, overrides)
    if not read.signals:
        raise InputError(f"{recording.name}: {nothing_to_read(recording.header.channels, modalities)}")
    return make_tracks(read, modalities)


def nothing_to_read(channels: Sequence[Channel], modalities: Sequence[Modality]) -> str:
    labels = ", ".join(channel.label for channel in channels) or "no channels"
    wanted = ", ".join(modality.name for modality in modalities)
    return f"found none of {wanted} among {labels}. If one is there, name it with channels=."
