"""An event head's result for one night, as a clinic takes it away."""

from __future__ import annotations

import datetime
import math
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pysleep.errors import InputError
from pysleep.files import FilePath
from pysleep.hypnogram.classes import runs
from pysleep.hypnogram.exports import CLOCK_COLUMN, save_as
from pysleep.io.clock import EPOCH_SECONDS, HOUR_SECONDS, later

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Events:
    """What `predict` gives with an event head, with each run of detected epochs joined into one event.

    A run may hold several apneas, so its counts are no AHI.
    """

    def __init__(self, prediction: pd.DataFrame) -> None:
        if not {"onset", "event", "probability"} <= set(getattr(prediction, "columns", ())) or prediction.empty:
            raise InputError("Events takes the table that `predict` gives for a model with an event head.")
        epochs = (prediction["onset"].to_numpy() // EPOCH_SECONDS).astype(int)
        self.name = str(prediction["event"].iloc[0])
        clock = prediction.attrs.get("start_time")
        self.start_time = datetime.time.fromisoformat(clock) if clock else None
        self.probability = np.full(epochs.max() + 1, np.nan)  # rows that were left out are unscored
        self.probability[epochs] = prediction["probability"].to_numpy(float, na_value=np.nan)

    def __len__(self) -> int:
        return len(self._runs())

    def __repr__(self) -> str:
        return f"<{len(self)} runs of {self.name} in {len(self.probability) * EPOCH_SECONDS / HOUR_SECONDS:.1f} h>"

    def statistics(self) -> dict[str, float]:
        """The burden. Rates and shares are of the time that was scored, asleep or awake."""
        minutes, lengths = EPOCH_SECONDS / 60, [length for _, length in self._runs()]
        scored = int(np.isfinite(self.probability).sum())
        return {
            "events": len(lengths),
            "events_per_hour": len(lengths) / (scored * minutes / 60 or math.nan),
            "event_minutes": sum(lengths) * minutes,
            "event_percent": 100 * sum(lengths) / (scored or math.nan),
            "longest_minutes": max(lengths, default=0) * minutes,
            "scored": scored * minutes,
            "unscored": (len(self.probability) - scored) * minutes,
        }

    def to_frame(self) -> pd.DataFrame:
        """A row per event: `onset` and `duration` in seconds, `event`, its mean `probability`, and any time of day."""
        import pandas as pd

        found = self._runs()
        frame = pd.DataFrame(np.reshape(found, (-1, 2)) * EPOCH_SECONDS, columns=["onset", "duration"])
        frame["event"] = self.name
        frame["probability"] = [self.probability[first : first + length].mean() for first, length in found]
        if self.start_time is not None:
            frame[CLOCK_COLUMN] = [later(self.start_time, onset).isoformat() for onset in frame["onset"]]
        return frame

    def plot(self, title: str | None = None) -> Figure:
        from pysleep.hypnogram.plot import plot_events

        return plot_events(self.probability, title or self.name, self.start_time)

    def save(self, path: FilePath, overwrite: bool = False) -> Path:
        """Write the table (.tsv, .csv), EDF+ annotations (.edf) or the plot (.png, .pdf, .svg)."""
        notes = [(first * EPOCH_SECONDS, length * EPOCH_SECONDS, self.name) for first, length in self._runs()]
        # An EDF+ file needs some annotation, and a viewer should not show unscored time as free of events.
        gaps = [(first * EPOCH_SECONDS, length * EPOCH_SECONDS, "Unscored") for first, length in self._runs(gaps=True)]
        return save_as(self, path, overwrite, notes + gaps or [(0, 0, f"No {self.name}")], self.start_time)

    def _runs(self, gaps: bool = False) -> list[tuple[int, int]]:
        marked = np.isnan(self.probability) if gaps else self.probability > 0.5
        return [(int(first), int(length)) for first, length in zip(*runs(marked), strict=True) if marked[first]]
