"""Joining the features of whichever modalities are present."""

import torch
from torch import Tensor, nn

FUSIONS = ("gated", "mean", "concat")


def masked_mean(values: Tensor, valid: Tensor, dim: int) -> Tensor:
    """The mean over `dim` (counted from the front) of the valid vectors; zeros where there is none."""
    keep = valid.unsqueeze(-1)
    return torch.where(keep, values, 0).sum(dim) / keep.sum(dim).clamp(min=1)


class Fusion(nn.Module):
    """(..., modalities, width) to (..., self.width). An absent modality has no weight."""

    def __init__(self, kind: str, modalities: int, width: int) -> None:
        super().__init__()
        self.kind = kind
        self.width = width * modalities if kind == "concat" else width
        self.gate = nn.Parameter(torch.zeros(modalities), requires_grad=kind == "gated")

    def forward(self, features: Tensor, present: Tensor) -> Tensor:
        features = torch.where(present.unsqueeze(-1), features, 0)
        if self.kind == "concat":
            return features.flatten(-2)
        weights = torch.where(present, self.gate, -1e4).softmax(-1)
        return (features * weights.unsqueeze(-1)).sum(-2)
