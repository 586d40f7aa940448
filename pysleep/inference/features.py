"""A night's tracks to features: for the whole night at once, or as a live stream would have had them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from pysleep.data.batch import apply_affine
from pysleep.data.normaliser import Track, affine
from pysleep.devices import upload
from pysleep.io.leads import leads_in
from pysleep.recipes.recipe import Recipe, free_to_branch

# Epochs through the network at a time: what stays in a CPU's cache, or keeps a GPU busy. It also bounds memory.
_ENCODED_AT_ONCE = {"cpu": 128, "cuda": 2048}
_IN_WINDOWS_AT_ONCE = {"cpu": 1280, "cuda": 65536}

Encoded = dict[str, tuple[Tensor, Tensor]]  # per modality, each epoch's embedding and validity


class Features(NamedTuple):
    epochs: dict[str, Tensor]  # (epochs, width) per modality, zeros where invalid
    valid: dict[str, Tensor]  # (epochs,)

    def stacked(self, modalities: Sequence[str]) -> tuple[Tensor, Tensor]:
        """(epochs, modalities, width) and (epochs, modalities), as a head takes them. Those not held are absent."""

        def stack(held: dict[str, Tensor]) -> Tensor:
            absent = torch.zeros_like(next(iter(held.values())))
            return torch.stack([held.get(name, absent) for name in modalities], 1)

        return stack(self.epochs), stack(self.valid)

    def on_host(self) -> "Features":
        return Features(*({name: tensor.cpu() for name, tensor in part.items()} for part in self))


def encoded_at_once(device: torch.device) -> int:
    return _ENCODED_AT_ONCE[device.type]


def encode_tracks(network: Recipe, modality: str, tracks: Mapping[str, Track], live: bool) -> tuple[Tensor, Tensor]:
    """Each epoch's embedding and validity for one modality."""
    device = next(network.parameters()).device
    own = {name: tracks[name] for signal in network.inputs[modality].signals for name in leads_in(tracks, signal)}
    chunks, step = [], encoded_at_once(device)
    for start in range(0, len(next(iter(own.values())).valid), step):
        signals, valid = {}, {}
        for name, track in own.items():
            part = track[start : start + step]
            scaling = upload(np.stack(affine(part, live), -1), device)
            signals[name] = apply_affine(upload(part.samples, device), scaling)
            valid[name] = upload(part.valid, device)
        chunks.append(network.encode(modality, signals, valid))
    embeddings, usable = zip(*chunks, strict=True)
    return torch.cat(embeddings), torch.cat(usable)


def live_features(
    network: Recipe, modality: str, embeddings: Tensor, valid: Tensor, windows: Tensor, lookahead: int
) -> tuple[Tensor, Tensor]:
    """The features, before any trends, and the validity of the epoch that lies `lookahead` before each window's end.

    `windows` is (N, live_window), and holds rows of `embeddings` and `valid`. Files and streams both come here.
    """
    usable = valid[windows[:, -1 - lookahead]]
    features = torch.zeros(len(windows), network.context_width, device=valid.device)
    wanted = usable.nonzero()[:, 0] if free_to_branch(usable) else torch.arange(len(usable), device=usable.device)
    step = max(1, _IN_WINDOWS_AT_ONCE[valid.device.type] // windows.shape[1])
    for start in range(0, len(wanted), step):
        part = wanted[start : start + step]
        rows = windows[part]
        features[part] = network.contextualise(modality, embeddings[rows], valid[rows])[:, -1 - lookahead].float()
    return features.masked_fill_(~usable[:, None], 0), usable


@torch.no_grad()
def epoch_features(
    network: Recipe, encoded: Encoded, lookahead: int | None, at: np.ndarray | None = None, stride: int = 1
) -> Features:
    """With `lookahead`, each epoch's context is what a stream would have had. `at` picks some epochs.

    A `stride` saves time where a likeness of the stream will do: it scores only the epochs that are multiples of it.
    """
    result = Features({}, {})
    for modality, (embeddings, valid) in encoded.items():
        if lookahead is None:
            features = network.in_context(modality, embeddings[None], valid[None])[0]
        else:
            features, valid = _as_streamed(network, modality, embeddings, valid, lookahead, stride)
        wanted = slice(None) if at is None else upload(np.asarray(at, np.int64), valid.device)
        result.epochs[modality] = torch.where(valid[wanted, None], features[wanted], 0).float()
        result.valid[modality] = valid[wanted]
    return result.on_host()


def _as_streamed(
    network: Recipe, modality: str, embeddings: Tensor, valid: Tensor, lookahead: int, stride: int
) -> tuple[Tensor, Tensor]:
    window, places = network.config.live_window, torch.arange(len(valid), device=valid.device)
    padding = (window - 1 - lookahead, lookahead)
    padded = F.pad(embeddings, (0, 0, *padding)), F.pad(valid, padding)
    windows = places[::stride, None] + torch.arange(window, device=valid.device)
    features = live_features(network, modality, *padded, windows, lookahead)[0][places // stride]
    scored = valid & (places % stride == 0)
    if network.trends:
        features = network.trends.of_nights(features[None], scored[None], live=True)[0]
    return features, scored
