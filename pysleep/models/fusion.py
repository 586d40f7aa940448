"""Joining the features of whichever modalities are present."""

import torch
from torch import Tensor, nn

FUSIONS = ("gated", "mean", "concat")


def masked_mean(values: Tensor, valid: Tensor, dim: int) -> Tensor:
    """The mean over `dim` (counted from the front) of the valid vectors; zeros where there is none."""
    keep = valid.unsqueeze(-1)
    return torch.where(keep, values, 0).sum(dim) / keep.sum(dim).clamp(min=1)


def join_features(features: Tensor, present: Tensor, fusion: str, missing: float) -> Tensor:
    """(..., modalities, width) to the "mean" of those present or their "concat", with `missing` for what is not."""
    if fusion == "concat":
        return features.masked_fill(~present.unsqueeze(-1), missing).flatten(-2)
    return masked_mean(features, present, present.ndim - 1).masked_fill(~present.any(-1, keepdim=True), missing)


class Fusion(nn.Module):
    """Fusion and the linear layer after it, in the cheaper order: each modality votes, and the votes are averaged.

    "gated" and "mean" share one layer between the modalities, and "concat" gives each its own. The average is over
    the modalities present, so a missing sensor is not read as zeros. Except in "mean", a learned gate weights it.
    """

    def __init__(self, kind: str, modalities: int, width: int, outputs: int) -> None:
        super().__init__()
        self.kind = kind
        self.weight = nn.Parameter(torch.zeros(modalities if kind == "concat" else 1, outputs, width))
        self.bias = nn.Parameter(torch.zeros(modalities, outputs))
        self.gate = nn.Parameter(torch.zeros(modalities), requires_grad=kind != "mean")
        # Sensors that agree justify more confidence than one: the average grows with their number.
        self.agreement = nn.Parameter(torch.zeros(()))

    def forward(self, features: Tensor, present: Tensor) -> Tensor:
        """(..., modalities, width) and (..., modalities) to (..., outputs)."""
        votes = self.vote(features.reshape(-1, *features.shape[-2:]).transpose(0, 1), self.weight)
        return self.count(votes, present.reshape(-1, len(votes)).T).T.reshape(*present.shape[:-1], -1)

    def vote(self, features: Tensor, weight: Tensor) -> Tensor:
        """(modalities, rows, width) to (modalities, outputs, rows). Rows come last, where they vectorise."""
        return torch.baddbmm(self.bias.unsqueeze(-1), weight.expand(len(features), -1, -1), features.mT)

    def count(self, votes: Tensor, present: Tensor) -> Tensor:
        """Votes and (modalities, rows) presence to (outputs, rows)."""
        return (votes * self.shares(present).unsqueeze(1)).sum(0)

    def shares(self, present: Tensor) -> Tensor:
        confidence = (self.agreement.sigmoid() * present.sum(0).clamp(min=1).log()).exp()
        return confidence * torch.where(present, self.gate.unsqueeze(-1), -1e4).softmax(0)
