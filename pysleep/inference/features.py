"""A night's tracks to features: for the whole night at once, or as a live stream would have had them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from pysleep.data.batch import apply_affine
from pysleep.data.normaliser import Track, affine
from pysleep.recipes.recipe import Recipe

# Epochs through the network at a time, which bounds memory for a recording of any length.
CHUNK = 2048


class Features(NamedTuple):
    epochs: dict[str, Tensor]  # (epochs, width) per modality, zeros where invalid
    valid: dict[str, Tensor]  # (epochs,)


def encode_tracks(network: Recipe, modality: str, tracks: Mapping[str, Track], live: bool) -> tuple[Tensor, Tensor]:
    """Each epoch's embedding and validity for one modality."""
    device = next(network.parameters()).device
    own = {name: tracks[name] for name in network.MODALITIES[modality] if name in tracks}
    chunks = []
    for start in range(0, len(next(iter(own.values())).valid), CHUNK):
        signals, valid = {}, {}
        for name, track in own.items():
            part = track[start : start + CHUNK]
            scaling = torch.tensor(np.stack(affine(name, part, live), -1), device=device)
            signals[name] = apply_affine(torch.tensor(part.samples, device=device), scaling)
            valid[name] = torch.tensor(part.valid, device=device)
        chunks.append(network.encode(modality, signals, valid))
    embeddings, usable = zip(*chunks, strict=True)
    return torch.cat(embeddings), torch.cat(usable)


def live_features(network: Recipe, modality: str, embeddings: Tensor, valid: Tensor, lookahead: int) -> Tensor:
    """(N, live_window, E) windows that end `lookahead` epochs after their epoch, to that epoch's features."""
    return network.contextualise(modality, embeddings, valid)[:, -1 - lookahead]


def epoch_features(
    network: Recipe,
    tracks: Mapping[str, Track],
    modalities: Sequence[str],
    lookahead: int | None,
    at: Sequence[int] | np.ndarray | None,
) -> Features:
    result = Features({}, {})
    for modality in modalities:
        embeddings, valid = encode_tracks(network, modality, tracks, live=lookahead is not None)
        wanted = torch.arange(len(valid)) if at is None else torch.tensor(at, dtype=torch.int64)
        wanted = wanted.to(valid.device)
        if lookahead is None:
            features = network.in_context(modality, embeddings[None], valid[None])[0, wanted]
        else:
            window = network.config.live_window
            padding = (window - 1 - lookahead, lookahead)
            padded, padded_valid = F.pad(embeddings, (0, 0, *padding)), F.pad(valid, padding)
            rows = wanted[:, None] + torch.arange(window, device=valid.device)
            features = torch.cat(
                [
                    live_features(network, modality, padded[part], padded_valid[part], lookahead).clone()
                    for part in rows.split(max(1, CHUNK // window))
                ]
            )
        result.valid[modality] = valid[wanted].cpu()
        result.epochs[modality] = torch.where(valid[wanted, None], features, 0).cpu()
    return result
