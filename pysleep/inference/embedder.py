"""A model's encoders as a plain PyTorch module."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from pysleep.errors import InputError
from pysleep.models.fusion import join_features
from pysleep.recipes.recipe import Recipe


class Embedder(nn.Module):
    """What `Model.to_torch` gives. `dim` is the width of its features, and `network` holds the weights."""

    def __init__(self, network: Recipe, modalities: Sequence[str], per: str, fusion: str) -> None:
        super().__init__()
        self.network, self.modalities, self.per, self.fusion = network, tuple(modalities), per, fusion
        self.dim = network.feature_width * (len(self.modalities) if fusion == "concat" else 1)

    def forward(self, signals: Mapping[str, Tensor], valid: Mapping[str, Tensor]) -> Tensor:
        """(B, T, samples) and (B, T) by name, as `Model.dataset` gives them, to (B, T, dim) or per night (B, dim)."""
        held = [name for name in self.network.held_by(signals) if name in self.modalities]
        if not held:
            raise InputError(
                f"The signals are {', '.join(signals)}, and this model reads {', '.join(self.modalities)}."
            )
        found = {name: self._features(name, signals, valid) for name in held}
        absent = tuple(map(torch.zeros_like, found[held[0]]))
        features, present = zip(*(found.get(name, absent) for name in self.modalities), strict=True)
        return join_features(torch.stack(features, -2), torch.stack(present, -1), self.fusion, missing=0)

    def _features(self, name: str, signals: Mapping[str, Tensor], valid: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        for signal in self.network.inputs[name].signals.keys() & signals.keys():
            shape, length = tuple(signals[signal].shape), self.network.inputs[name].samples_per_epoch
            if len(shape) != 3 or shape[2] != length:
                raise InputError(f"{signal} has shape {shape}, and must be (batch, epochs, {length}).")
        embeddings, usable = self.network.encode(name, signals, valid)
        if self.per == "night":
            return self.network.summarise(name, embeddings, usable), usable.any(1)
        return self.network.in_context(name, embeddings, usable), usable
