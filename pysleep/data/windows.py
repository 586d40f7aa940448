"""Drawing windows of consecutive epochs from a prepared cohort."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from pysleep.data.batch import Batch
from pysleep.data.cache import Prepared
from pysleep.data.normaliser import Track, affine, any_valid
from pysleep.io.leads import leads_in


class WindowSampler:
    """`sampler(step, part)` is a pure function of its arguments and the seed, so resuming needs no saved state.

    Nights are drawn in proportion to their usable epochs, `windows_per_night` windows at a time. With `subsets`, a
    step loads one subset of the signals, from nights that have all of it. Every rank plans the whole batch and loads
    its own share. Where a night has several leads of a signal, each window draws one, and the others fill its holes.
    """

    def __init__(
        self,
        prepared: Prepared,
        samples_per_epoch: Mapping[str, int],
        *,
        window: int,
        batch_size: int,
        nights: np.ndarray | None = None,
        subsets: Sequence[Sequence[str]] | None = None,
        windows_per_night: int = 1,
        live_fraction: float = 0.5,
        seed: int = 0,
        rank: int = 0,
        ranks: int = 1,
        pin_memory: bool = False,
    ) -> None:
        self.prepared, self.samples_per_epoch = prepared, samples_per_epoch
        self.window, self.batch_size, self.windows_per_night = window, batch_size, windows_per_night
        self.live_fraction, self.seed, self.pin_memory = live_fraction, seed, pin_memory
        self.own_rows = range(rank * batch_size // ranks, (rank + 1) * batch_size // ranks)
        self.nights = np.arange(len(prepared.nights)) if nights is None else np.asarray(nights)
        self.subsets = subsets or [tuple(samples_per_epoch)]
        self.needs_all = bool(subsets)
        combine = np.min if self.needs_all else np.max
        usable = [combine([prepared.usable[name][self.nights] for name in names], axis=0) for names in self.subsets]
        self.cumulative_epochs = np.cumsum(usable, axis=1)
        self.people = _describe_people(prepared.nights)

    @property
    def is_empty(self) -> bool:
        return not self.cumulative_epochs.any()

    def __call__(self, step: int, part: int = 0) -> Batch:
        subset = _draw(np.random.default_rng([self.seed, step]), self.cumulative_epochs[:, -1].cumsum(), 1)[0]
        rng = np.random.default_rng([self.seed, step, part + 1])
        draws = _draw(rng, self.cumulative_epochs[subset], -(-self.batch_size // self.windows_per_night))
        nights = self.nights[draws].repeat(self.windows_per_night)[self.own_rows]
        places = rng.random((self.batch_size, 2))[self.own_rows]
        live = (rng.random(self.batch_size) < self.live_fraction)[self.own_rows]
        turns = rng.random((self.batch_size, len(self.subsets[subset])))[self.own_rows]

        batch = self._allocate(self.subsets[subset], nights)
        arrays: Any = batch.map(torch.Tensor.numpy)
        for row, night in enumerate(nights):
            if row == 0 or night != nights[row - 1]:
                tracks = self.prepared.open(night)
                leads = {name: [tracks[lead] for lead in leads_in(tracks, name)] for name in batch.samples}
                valid = np.sum([any_valid(own) for own in leads.values() if own], axis=0)
            arrays.start[row] = start = self._place(valid, *places[row])
            for (name, own), turn in zip(leads.items(), turns[row].tolist(), strict=True):
                first = int(turn * len(own))
                windows = [track[start : start + self.window] for track in own[first:] + own[:first]]
                _fill(arrays.samples[name][row], arrays.valid[name][row], arrays.affine[name][row], windows, live[row])
        return batch

    def _place(self, valid: np.ndarray, where: float, before: float) -> int:
        """Start a window around a usable epoch, so that none falls wholly in a gap. `valid` counts signals."""
        usable = np.flatnonzero(valid == valid.max() if self.needs_all else valid)
        start = usable[int(where * len(usable))] - int(before * self.window)
        return max(0, min(int(start), len(valid) - self.window))

    def _allocate(self, names: Sequence[str], nights: np.ndarray) -> Batch:
        def empty(dtype: type, *tail: int) -> torch.Tensor:
            # NumPy asks for huge pages, which makes the first write several times faster.
            tensor = torch.from_numpy(np.empty((len(nights), self.window, *tail), dtype))
            return torch.empty_like(tensor, pin_memory=True) if self.pin_memory else tensor

        return Batch(
            samples={name: empty(np.float16, self.samples_per_epoch[name]) for name in names},
            affine={name: empty(np.float32, 2).zero_() for name in names},
            valid={name: empty(np.bool_).zero_() for name in names},
            night=torch.from_numpy(nights),
            start=torch.zeros(len(nights), dtype=torch.int64),
            **{field: torch.from_numpy(values[nights]) for field, values in self.people.items()},
        )


def _fill(samples: np.ndarray, valid: np.ndarray, scaling: np.ndarray, leads: Sequence[Track], live: bool) -> None:
    """One window's arrays from the first lead, and from each of the others where those before it are invalid."""
    length = len(leads[0].valid) if leads else 0
    samples[length:] = 0
    for track in leads:
        rows = slice(length) if track is leads[0] else np.flatnonzero(track.valid & ~valid[:length])
        gain, offset = affine(track, live)
        samples[rows], valid[rows] = track.samples[rows], track.valid[rows]
        scaling[rows, 0], scaling[rows, 1] = gain[rows], offset[rows]


def _draw(rng: np.random.Generator, cumulative_weights: np.ndarray, count: int) -> np.ndarray:
    """Stratified sampling, which spreads a batch over more nights than independent draws would."""
    points = (rng.permutation(count) + rng.random(count)) / count
    return np.searchsorted(cumulative_weights, points * cumulative_weights[-1], side="right")


def _describe_people(nights: pd.DataFrame) -> dict[str, np.ndarray]:
    """All that pretraining may know about a night. No other column is read, so no label can reach it."""
    columns = {"person": "subject", "site": "site", "sex": "sex"}
    codes = {field: pd.factorize(nights[column])[0] for field, column in columns.items()}
    return codes | {"age": nights["age"].to_numpy(np.float32, na_value=np.nan)}
