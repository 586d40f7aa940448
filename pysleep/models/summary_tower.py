"""One modality of the hybrid recipe: learned features, and fixed summaries beside them."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pysleep.models.convolution import Neighbours
from pysleep.models.encoders import PatchEncoder
from pysleep.models.roformer import LayerSpec, RoFormer
from pysleep.models.summarisers import Summariser


class SummaryEncoder(nn.Module):
    """(epochs, parts, samples) to each epoch's learned embedding, with its fixed summary beside it."""

    def __init__(self, patches: nn.Module, summariser: Summariser) -> None:
        super().__init__()
        self.patches, self.summariser = patches, summariser

    def forward(self, epochs: Tensor) -> Tensor:
        with torch.autocast(epochs.device.type, enabled=False):
            summary = self.summariser.of_epochs(epochs)
        # The summary keeps the level, which would drown the small changes about it.
        if self.summariser.has_level and isinstance(self.patches, PatchEncoder):
            epochs = (3 * (epochs - epochs.mean(-1, keepdim=True))).asinh()
        return torch.cat([self.patches(epochs).float(), summary], -1)


class SummaryTower(nn.Module):
    """Layers across epochs. They end in a nonlinearity, since a probe already has the summaries' linear span."""

    seen: Tensor
    moments: Tensor

    def __init__(self, summariser: Summariser, spec: LayerSpec, local_layers: int, layers: int, outputs: int) -> None:
        super().__init__()
        self.summariser, width = summariser, summariser.taught_width
        self.register_buffer("seen", torch.zeros(()))
        self.register_buffer("moments", torch.stack([torch.zeros(width), torch.ones(width)]))
        if summariser.is_shown:
            self.shortcut = nn.Linear(width, spec.width)
            self.embed = nn.Sequential(nn.Linear(width, outputs), nn.ReLU(), nn.Linear(outputs, spec.width))
        self.mask_token = nn.Parameter(torch.zeros(spec.width))
        self.neighbours = Neighbours(spec.width, local_layers, spec.dropout)
        self.roformer = RoFormer(spec, layers)
        self.output = nn.Linear(spec.width, outputs)

    def forward(self, embeddings: Tensor, valid: Tensor, mask: Tensor | None = None) -> Tensor:
        """The learned features, which know nothing of a masked epoch."""
        tokens = embeddings[..., : -self.summariser.epoch_width]
        if self.summariser.is_shown:
            summaries = self.fixed(embeddings, valid if mask is None else valid & ~mask)
            tokens = tokens + self.shortcut(summaries) + self.embed(summaries)
        if mask is not None:
            tokens = torch.where(mask.unsqueeze(-1), self.mask_token, tokens)
        return F.gelu(self.output(self.roformer(self.neighbours(tokens, valid), valid))).float()

    def fixed(self, embeddings: Tensor, valid: Tensor) -> Tensor:
        summaries = self.summariser.features(embeddings, valid)
        return self.standardised(summaries) if self.summariser.is_shown else summaries

    def standardised(self, summaries: Tensor) -> Tensor:
        mean, square = self.moments.clone()
        return (summaries - mean) * ((square - mean.square()).clamp(min=0) + 0.01).rsqrt()

    def observe(self, sums: Tensor, count: Tensor) -> None:
        """Fold the sums of `count` summaries and of their squares into the cohort's moments."""
        count = torch.where(sums.isfinite().all(), count, 0)
        self.seen += count
        self.moments += torch.where(count > 0, (sums - count * self.moments) / self.seen, 0)
