"""What a head was fitted on, and how far a recording lies from that."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import pandas as pd
import torch
from torch import Tensor

from pysleep.inference.features import Features
from pysleep.io.channels.montage import UNUSED
from pysleep.io.modality import Modality

UNFAMILIAR = 2.5  # times the training epochs' median distance
_ROWS_PER_FEATURE = 4  # with fewer epochs, even the training cohort's other nights would look unfamiliar
_RIDGE = 0.01  # of each feature's variance
_MOST_EPOCHS = 128  # of a recording: plenty for a median


@dataclass(frozen=True)
class Provenance:
    """
    channels: by source, the channels and derivations that the training nights had.
    score: the headline metrics on the test subjects.
    epochs: the median usable length of a training night.
    """

    channels: dict[str, list[str]]
    score: dict[str, float | None]
    epochs: int
    # By modality, (width + 1, width): the training features' mean, then a map under which their median length is 1.
    spreads: dict[str, Tensor] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def of(
        cls,
        nights: pd.DataFrame,
        inputs: Sequence[Modality],
        score: Mapping[str, float],
        epochs: int,
        features: Mapping[str, Tensor],
    ) -> Self:
        """`features` are (epochs, width) by modality, and may be only the first of the model's."""
        cells = {
            name: set(nights[name].dropna()) - {UNUSED} for each in inputs for name in each.chosen_by if name in nights
        }
        return cls(
            {name: sorted(texts) for name, texts in cells.items() if texts},
            {name: None if pd.isna(value) else float(value) for name, value in score.items()},
            epochs,
            {name: _spread(rows) for name, rows in features.items() if len(rows) >= _ROWS_PER_FEATURE * rows.shape[1]},
        )

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "spreads"}

    def distances(self, features: Features) -> dict[str, float]:
        """Each modality's median Mahalanobis distance, as a multiple of that of the training epochs."""
        found = {}
        for name, valid in features.valid.items():
            if name in self.spreads and len(rows := valid.nonzero()[:, 0]):
                some, spread = features.epochs[name][rows[:: -(-len(rows) // _MOST_EPOCHS)]], self.spreads[name]
                found[name] = float(((some[:, : spread.shape[1]] - spread[0]) @ spread[1:]).norm(dim=1).median())
        return found


def _spread(features: Tensor) -> Tensor:
    deviation, mean = torch.std_mean(features.double(), 0)
    deviation = deviation.clamp(min=1e-3 * float(deviation.mean()) + 1e-12)
    standard = (features - mean) / deviation
    variances, axes = torch.linalg.eigh(standard.T @ standard / len(standard))
    whitening = axes / (variances + _RIDGE).sqrt()
    typical = (standard @ whitening).norm(dim=1).median().clamp(min=1e-6)
    return torch.cat([mean[None], whitening / deviation[:, None] / typical]).float()
