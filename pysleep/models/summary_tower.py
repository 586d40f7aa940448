"""One modality of the hybrid recipe: learned features on top of fixed summaries, which also pass through."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pysleep.models.encoders import PatchEncoder
from pysleep.models.roformer import LayerSpec, RoFormer
from pysleep.models.summaries import CONTEXT_WIDTH, EPOCH_WIDTH, join_parts, summarise_context, summarise_epochs


class SummaryEncoder(nn.Module):
    """(epochs, parts, samples) to each epoch's patch embedding, with its fixed summary beside it."""

    def __init__(self, patches: PatchEncoder, fast: bool, has_level: bool) -> None:
        super().__init__()
        self.patches, self.fast, self.has_level = patches, fast, has_level

    def forward(self, epochs: Tensor) -> Tensor:
        with torch.autocast(epochs.device.type, enabled=False):
            summary = join_parts(summarise_epochs(epochs, self.fast, self.has_level), self.has_level)
        if self.has_level:  # the summary keeps the level, which would drown the small changes about it
            epochs = (3 * (epochs - epochs.mean(-1, keepdim=True))).asinh()
        return torch.cat([self.patches(epochs).float(), summary], -1)


class SummaryTower(nn.Module):
    """A RoFormer across epochs. It ends in a nonlinearity, since a probe already has the summaries' linear span."""

    seen: Tensor
    moments: Tensor

    def __init__(self, spec: LayerSpec, layers: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("seen", torch.zeros(()))
        self.register_buffer("moments", torch.stack([torch.zeros(CONTEXT_WIDTH), torch.ones(CONTEXT_WIDTH)]))
        self.shortcut = nn.Linear(CONTEXT_WIDTH, spec.width)
        self.embed = nn.Sequential(nn.Linear(CONTEXT_WIDTH, outputs), nn.ReLU(), nn.Linear(outputs, spec.width))
        self.mask_token = nn.Parameter(torch.zeros(spec.width))
        self.roformer = RoFormer(spec, layers)
        self.output = nn.Linear(spec.width, outputs)

    def forward(self, embeddings: Tensor, valid: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The learned features and the standardised summaries. A masked epoch is hidden from both."""
        summaries = self.standardised(context_of(embeddings, valid if mask is None else valid & ~mask))
        tokens = embeddings[..., :-EPOCH_WIDTH] + self.shortcut(summaries) + self.embed(summaries)
        if mask is not None:
            tokens = torch.where(mask.unsqueeze(-1), self.mask_token, tokens)
        return F.gelu(self.output(self.roformer(tokens, valid))).float(), summaries

    def standardised(self, summaries: Tensor) -> Tensor:
        mean, square = self.moments.clone()
        return (summaries - mean) * ((square - mean.square()).clamp(min=0) + 0.01).rsqrt()

    def observe(self, sums: Tensor, count: Tensor) -> None:
        """Fold the sums of `count` summaries and of their squares into the cohort's moments."""
        count = torch.where(sums.isfinite().all(), count, 0)
        self.seen += count
        self.moments += torch.where(count > 0, (sums - count * self.moments) / self.seen, 0)


def context_of(embeddings: Tensor, valid: Tensor) -> Tensor:
    with torch.autocast(embeddings.device.type, enabled=False):
        return summarise_context(embeddings[..., -EPOCH_WIDTH:].detach(), valid)
