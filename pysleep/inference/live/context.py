"""The latest epoch embeddings of every bed, kept on the device so that no epoch is encoded twice."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from pysleep.devices import upload
from pysleep.inference.features import Features, live_features
from pysleep.inference.live.bed import Epoch
from pysleep.io.leads import lead_name, lead_of, signal_of
from pysleep.recipes.recipe import Recipe


class Context:
    """A slot per bed, each holding one live window per modality."""

    def __init__(self, network: Recipe, lookahead: int) -> None:
        self._network, self._lookahead, self._window = network, lookahead, network.config.live_window
        self._device = next(network.parameters()).device
        self._embeddings: dict[str, Tensor] = {}  # (slots, window, E)
        self._valid: dict[str, Tensor] = {}  # (slots, window)
        self._past: dict[str, Tensor] = {}  # (slots, ...): what the network's trends carry along
        self._epochs: list[int] = []  # how many each slot has taken
        self._free: list[int] = []

    def claim(self) -> int:
        if not self._free:
            self._free.append(len(self._epochs))
            self._epochs.append(0)
        return self._free.pop()

    @torch.inference_mode()
    def release(self, slot: int) -> None:
        for kept in (*self._valid.values(), *self._past.values()):
            kept[slot : slot + 1] = 0
        self._epochs[slot] = 0
        self._free.append(slot)

    def advance(
        self, modalities: Sequence[str], slots: Sequence[int], counts: Sequence[int], epochs: Sequence[Epoch]
    ) -> Features:
        """Take `counts` new epochs for each slot, in order. Gives the features of the epoch `lookahead` before each."""
        rows = upload(slots, self._device)
        windows, latest = (upload(each, self._device) for each in _windows(counts, self._window))
        places = self._places(slots, counts)
        result = Features({}, {})
        for name in modalities:
            new, new_valid = self._encode(name, epochs)
            kept, kept_valid = self._held(name, new)
            embeddings = torch.cat([kept[rows].flatten(0, 1), new])
            valid = torch.cat([kept_valid[rows].flatten(), new_valid])
            kept[rows], kept_valid[rows] = embeddings[latest], valid[latest]
            features, usable = live_features(self._network, name, embeddings, valid, windows, self._lookahead)
            result.epochs[name], result.valid[name] = self._with_trends(name, features, usable, rows, places), usable
        return result

    def _places(self, slots: Sequence[int], counts: Sequence[int]) -> list[Tensor]:
        """For each epoch that is scored now: its slot, its turn there, and its index. Then each slot's last of them."""
        ends, taken = np.cumsum(counts), [self._epochs[slot] for slot in slots]
        turn = np.arange(ends[-1]) - np.repeat(ends - counts, counts)
        for slot, count in zip(slots, counts, strict=True):
            self._epochs[slot] += count
        places = np.repeat(slots, counts), turn, np.repeat(taken, counts) + turn - self._lookahead, ends - 1
        return [upload(each, self._device) for each in places]

    def _with_trends(self, name: str, features: Tensor, usable: Tensor, slots: Tensor, places: list[Tensor]) -> Tensor:
        if not (trends := self._network.trends):
            return features
        past = self._past.setdefault(name, trends.no_past(0, self._device))
        if more := len(self._epochs) - len(past):
            past = self._past[name] = torch.cat([past, trends.no_past(more, self._device)])
        *each_row, last = places
        features, sums = trends.of_beds(features, usable, past, *each_row)
        past[slots] = sums[last]
        return features

    def _encode(self, modality: str, epochs: Sequence[Epoch]) -> tuple[Tensor, Tensor]:
        signals, valid, heard = {}, {}, set().union(*epochs)
        for name, length in self._leads(modality, heard).items():
            staged = torch.empty(len(epochs), length, pin_memory=self._device.type == "cuda")
            absent = np.zeros(length, np.float32)
            np.concatenate([epoch.get(name, absent) for epoch in epochs], out=staged.view(-1).numpy())
            signals[name] = staged.to(self._device, non_blocking=True)
            valid[name] = upload([name in epoch for epoch in epochs], self._device)
        return self._network.encode(modality, signals, valid)

    def _leads(self, modality: str, heard: set[str]) -> dict[str, int]:
        """The samples per epoch of each lead, up to the last that any of these epochs has."""
        return {
            lead_name(signal, lead): length
            for signal, length in self._network.samples_per_epoch([modality]).items()
            for lead in range(1 + max((lead_of(name) for name in heard if signal_of(name) == signal), default=0))
        }

    def _held(self, modality: str, like: Tensor) -> tuple[Tensor, Tensor]:
        """A modality's windows, with room for every slot."""
        if modality not in self._valid:
            self._embeddings[modality] = like.new_zeros(0, self._window, like.shape[1])
            self._valid[modality] = like.new_zeros(0, self._window, dtype=torch.bool)
        if more := len(self._epochs) - len(self._valid[modality]):
            self._embeddings[modality] = F.pad(self._embeddings[modality], (0, 0, 0, 0, 0, more))
            self._valid[modality] = F.pad(self._valid[modality], (0, 0, 0, more))
        return self._embeddings[modality], self._valid[modality]


def _windows(counts: Sequence[int], window: int) -> tuple[np.ndarray, np.ndarray]:
    """The window that ends at each new epoch, and each bed's last: as rows of [all old windows, all new epochs]."""
    ends = np.cumsum(counts)
    bed = np.repeat(np.arange(len(counts)), counts)[:, None]
    first = (ends - counts)[bed]
    place = np.arange(ends[-1])[:, None] - first + np.arange(1 - window, 1)  # among its bed's new epochs; old if < 0
    windows = np.where(place < 0, (bed + 1) * window + place, len(counts) * window + first + place)
    return windows, windows[ends - 1]
