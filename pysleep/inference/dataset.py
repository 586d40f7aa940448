"""A cached cohort and its labels as a PyTorch dataset."""

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from pysleep.data.batch import apply_affine
from pysleep.data.cache import Prepared
from pysleep.data.normaliser import Track, affine
from pysleep.inference.targets import Target
from pysleep.io.leads import lead_name
from pysleep.io.modality import signals_of

Item = tuple[dict[str, Tensor], dict[str, Tensor], Tensor]
UNKNOWN = -1


class NightDataset(Dataset[Item]):
    """What `Model.dataset` gives. Every item has the same names, so the default collate function can stack them.

    Attributes:
        nights: The rows that could be read, in order.
        windows: (items, 2): each item's row of `nights`, and its first epoch.
        classes: What the labels of the first target stand for. A number has none.
    """

    def __init__(self, prepared: Prepared, target: Target | None, window: int | None) -> None:
        self.nights, self.classes = prepared.nights, target.task.outputs[0].classes if target else ()
        self._prepared, self._target, self._window = prepared, target, window
        starts = [range(0, epochs, window or epochs) for epochs in prepared.epochs]
        self.windows = np.array([(night, start) for night, own in enumerate(starts) for start in own])
        self._lengths = {
            lead_name(name, lead): signal.samples_per_epoch
            for name, signal in signals_of(prepared.modalities).items()
            for lead in range(max(1, prepared.leads[name]))
        }

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, index: int) -> Item:
        night, start = self.windows[index].tolist()
        epochs, tracks = self._window or int(self._prepared.epochs[night]), self._prepared.read(night)
        signals = {name: torch.zeros(epochs, length) for name, length in self._lengths.items()}
        valid = {name: torch.zeros(epochs, dtype=torch.bool) for name in self._lengths}
        for name, track in tracks.items():
            part = track[start : start + epochs]
            signals[name][: len(part.valid)], valid[name][: len(part.valid)] = (
                _normalised(part),
                torch.tensor(part.valid),
            )
        return signals, valid, self._labels(night, start, epochs)

    def _labels(self, night: int, start: int, epochs: int) -> Tensor:
        if not self._target:
            return torch.full((epochs,), UNKNOWN)
        task, known = self._target.task, self._target.labels[night]
        if task.kind == "night":
            labels = known[0]
        else:
            known = known[start : min(start + epochs, self._prepared.epochs[night])]
            labels = np.pad(known, ((0, epochs - len(known)), (0, 0)), constant_values=np.nan)
        values = torch.tensor(labels).squeeze(-1)
        return values.nan_to_num(UNKNOWN).long() if all(output.classes for output in task.outputs) else values


def _normalised(track: Track) -> Tensor:
    return apply_affine(torch.tensor(track.samples), torch.from_numpy(np.stack(affine(track, live=False), -1)))
