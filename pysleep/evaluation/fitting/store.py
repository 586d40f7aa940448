"""Features computed once and kept in a temporary file, so that a cohort of any size fits in memory."""

import tempfile
import weakref
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pysleep.cache_folder import make_room
from pysleep.inference.features import Features
from pysleep.progress import progress_bar

# A store that would be larger than this in single precision uses half precision.
_SINGLE_PRECISION_BYTES = 4 * 2**30


class View(NamedTuple):
    """One way to look at a night: whole (no lookahead) or as a stream, at every `stride`-th epoch."""

    lookahead: int | None = None
    stride: int = 1
    # The gain so far follows the course of one night, which a head would learn in place of sleep.
    whole_night_gain: bool = False

    @property
    def live_gain(self) -> bool:
        return self.lookahead is not None and not self.whole_night_gain


class Block(NamedTuple):
    features: Tensor  # (modalities, rows, width) float32, zeros where absent
    present: Tensor  # (modalities, rows)
    rows: np.ndarray  # the row of the night's labels that each belongs to


# (night, rows, view) -> the features of those rows, for the modalities that the night has
Extractor = Callable[[int, np.ndarray, View], Features]


class FeatureStore:
    def __init__(
        self,
        extract: Extractor,
        labels: Sequence[np.ndarray],
        modalities: Sequence[str],
        width: int,
        title: str,
        folder: Path | None = None,
    ) -> None:
        self.extract, self.labels, self.modalities, self.width, self.title = extract, labels, modalities, width, title
        size = 4 * sum(map(len, labels)) * len(modalities) * width
        self._dtype = torch.float32 if size <= _SINGLE_PRECISION_BYTES else torch.float16
        self._folder = folder
        # Plain reads, not a memory map, whose pages would count against the process.
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._index: dict[tuple[int, View], tuple[np.ndarray, dict[str, tuple[int, Tensor]]]] = {}

    def fill(self, wanted: Iterable[tuple[int, View]]) -> None:
        missing = sorted(set(wanted) - self._index.keys(), key=lambda key: (key[0], key[1].live_gain))
        if missing and self._folder:
            rows = sum(len(self.labels[night]) // view.stride for night, view in missing)
            make_room(self._folder, rows * len(self.modalities) * self.width * self._dtype.itemsize)
        with progress_bar(self.title, len({night for night, _ in missing}), show=bool(self.title)) as advance:
            for _, views in groupby(missing, key=lambda key: key[0]):
                for night, view in views:
                    self._add(night, view)
                advance()

    def count(self, night: int, view: View, modality: str) -> int:
        """How many usable rows a filled night has."""
        places = self._index[night, view][1]
        return int(places[modality][1].sum()) if modality in places else 0

    def read(self, night: int, view: View, modalities: Sequence[str]) -> Block:
        """The rows of a filled night at which any of these modalities is usable."""
        rows, places = self._index[night, view]
        features = torch.empty(len(modalities), len(rows), self.width, dtype=self._dtype)
        present = torch.zeros(len(modalities), len(rows), dtype=torch.bool)
        for slot, name in enumerate(modalities):
            if name in places:
                offset, present[slot] = places[name]
                self._file.seek(offset)
                self._file.readinto(features[slot].numpy().data)
            else:
                features[slot] = 0
        usable = present.any(0)
        if not usable.all():
            features, present, rows = features[:, usable], present[:, usable], rows[usable.numpy()]
        return Block(features.float(), present, rows)

    def _add(self, night: int, view: View) -> None:
        rows = view.stride * np.flatnonzero(np.isfinite(self.labels[night][:: view.stride]).any(-1)).astype(np.int32)
        places = {}
        if len(rows):
            features = self.extract(night, rows, view)
            for name, values in features.epochs.items():
                places[name] = (self._file.seek(0, 2), features.valid[name])
                self._file.write(values.to(self._dtype).contiguous().numpy().data)
        self._index[night, view] = (rows, places)
