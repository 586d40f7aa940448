"""The default recipe, made to help on a small cohort with any montage. docs/hybrid.md gives the evidence.

Each modality predicts fixed summaries of itself, through masks, and of every other modality. Contrast takes its
negatives from the same window, where knowing the person is no help.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from pysleep.data.batch import Batch
from pysleep.data.normaliser import ABSOLUTE_SCALES
from pysleep.errors import InputError
from pysleep.models.summaries import CONTEXT_WIDTH, FAST_BANDS_HZ, SLOW_BANDS_PER_EPOCH
from pysleep.models.summary_tower import SummaryEncoder, SummaryTower, context_of
from pysleep.ops import weighted_info_nce
from pysleep.recipes import ranks
from pysleep.recipes.augment import span_mask
from pysleep.recipes.config import Count, Positive, Rate, RecipeConfig, Share, Weight
from pysleep.recipes.losses import DashSettings, contrast, dash_log_weight, between_groups, reconstruct, within_groups
from pysleep.recipes.recipe import FAST_SIGNALS, NINE_SIGNALS, Recipe, systems


@dataclass(frozen=True, kw_only=True)
class HybridConfig(RecipeConfig, DashSettings):
    features: Count = 384
    temporal_layers: Count = 6
    projection: Count = 32
    dropout: Rate = 0.0
    slow_rate: Count = 4
    window: Count = 64
    live_window: Count = 32
    batch_size: Count = 64
    passes: Positive = 10.0
    weight_decay: Weight = 0.05
    own_weight: Weight = 1.0
    cross_weight: Weight = 1.0
    contrastive_weight: Weight = 0.3
    temperature: Positive = 0.2
    mask_fraction: Share = 0.15
    longest_span: Count = 3
    gain_jitter: Weight = 0.3
    regrid: bool = True
    hierarchy: bool = False
    stranger_weight: Weight = 0.0
    view_weight: Weight = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, least in (("fast_rate", 2 * FAST_BANDS_HZ[-1]), ("slow_rate", SLOW_BANDS_PER_EPOCH[-1] // 15)):
            if getattr(self, name) < least:
                raise InputError(f"{name}={getattr(self, name)} is too low for the summaries, which need {least} Hz.")

    def defaults_for(self, epochs: int) -> dict[str, Any]:
        """The batch grows as the root of the cohort, and so do the steps. Longer runs take smaller steps."""
        growth = max(1, math.sqrt(epochs / 30_000))
        return {"batch_size": min(64, round(8 * growth)), "learning_rate": 0.2 / max(64, self.width) / growth**0.25}


class Hybrid(Recipe):
    name = "hybrid"
    Config = HybridConfig
    SIZES: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": {"width": 32, "heads": 2, "feed_forward": 64, "epoch_layers": 1, "temporal_layers": 1}
        | {"features": 32, "hop_seconds": 2.0, "window": 32, "live_window": 16},
        "small": {"width": 64, "heads": 2, "feed_forward": 128, "epoch_layers": 1, "temporal_layers": 2}
        | {"features": 96, "hop_seconds": 2.0},
        "base": {},
        "large": {"width": 512, "feed_forward": 2048, "features": 768},
    }
    MODALITIES: ClassVar = {name: (name,) for name in NINE_SIGNALS}
    config: HybridConfig

    def __init__(self, config: HybridConfig, modalities: Sequence[str] | None = None) -> None:
        super().__init__(config, modalities)
        self.encoders = nn.ModuleDict()
        self.towers: Any = nn.ModuleDict()
        self.predictors: Any = nn.ModuleDict()
        self.projections = nn.ModuleDict()
        for name in self.modalities:
            self.encoders[name] = SummaryEncoder(self.patch_encoder(name), name in FAST_SIGNALS, name in ABSOLUTE_SCALES)
            self.towers[name] = SummaryTower(config.layer_spec, config.temporal_layers, config.features)
            self.projections[name] = nn.Linear(config.features, config.projection)
            self.predictors[name] = nn.ModuleDict(
                {target: nn.Linear(config.features, CONTEXT_WIDTH) for target in self.modalities}
            )
        self.feature_width = config.features + CONTEXT_WIDTH

    def contextualise(self, modality: str, embeddings: Tensor, valid: Tensor) -> Tensor:
        return torch.cat(self.towers[modality](embeddings, valid), -1)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        config = self.config
        original = batch
        encoded = self.encode_batch(self.augmented(batch) if self.training else batch)
        valid = torch.stack([valid for _, valid in encoded.values()], 2)
        targets = torch.stack([self.target(name, *pair) for name, pair in encoded.items()], 2)
        learned = {
            name: self.towers[name](h, usable, span_mask(usable, config.mask_fraction, 1, config.longest_span))[0]
            for name, (h, usable) in encoded.items()
        }
        terms = self.prediction_terms(learned, targets, valid)
        loss = config.own_weight * terms["own"]
        if len(encoded) > 1:
            terms["contrast"] = self.contrastive_term(learned, valid, original)
            loss = loss + config.cross_weight * terms["cross"] + config.contrastive_weight * terms["contrast"]
        if config.view_weight:
            for name, (h, usable) in encoded.items():
                other = self.towers[name](h, usable, span_mask(usable, 0.5, 1, 3))[0]
                a, b = (self.projections[name](x).transpose(0, 1) for x in (learned[name], other))
                loss = loss + config.view_weight * contrast(a, b, usable.T, 0.2, "auto", symmetric=True) / len(encoded)
        return terms | {"loss": loss}

    def augmented(self, batch: Batch) -> Batch:
        batch = jitter_gain(batch, self.config.gain_jitter)
        return regrid(batch) if self.config.regrid else batch

    def target(self, modality: str, embeddings: Tensor, valid: Tensor) -> Tensor:
        summaries, tower = context_of(embeddings, valid), self.towers[modality]
        if self.training:
            powers = torch.where(valid.unsqueeze(-1), torch.stack([summaries, summaries.square()]), 0)
            tower.observe(ranks.total(powers.sum((1, 2))), ranks.total(valid.sum()))
        return tower.standardised(summaries)

    def prediction_terms(self, learned: dict[str, Tensor], targets: Tensor, valid: Tensor) -> dict[str, Tensor]:
        """Every modality predicts every modality's (B, T, modalities, width) summaries."""
        names, backend = list(learned), self.config.backend
        own = torch.stack([self.predictors[name][name](learned[name]) for name in names], 2)
        terms = {"own": reconstruct(own, targets, valid, backend)}
        if pairs := [(a, b) for a in range(len(names)) for b in range(len(names)) if a != b]:
            cross = torch.stack([self.predictors[names[a]][names[b]](learned[names[a]]) for a, b in pairs])
            wanted = torch.stack([targets[:, :, b] for _, b in pairs])
            both = torch.stack([valid[..., a] & valid[..., b] for a, b in pairs])
            terms["cross"] = reconstruct(cross, wanted, both, backend)
        return terms

    def contrastive_term(self, learned: dict[str, Tensor], valid: Tensor, batch: Batch) -> Tensor:
        """Each modality against the mean of the others, among the epochs of one window."""
        config = self.config
        z = torch.stack([self.projections[name](features) for name, features in learned.items()], 2)
        groups = [g for g in systems(list(learned)) if g.stop > g.start] if config.hierarchy else [slice(None)]
        views = within_groups(z.flatten(0, 1), valid.flatten(0, 1), groups)
        if len(groups) == 2:
            a, b, v = between_groups(z.flatten(0, 1), valid.flatten(0, 1), *groups)
            views = (torch.cat([views[0], a, b], 1), torch.cat([views[1], b, a], 1), torch.cat([views[2], v, v], 1))
        a, b, paired = (view.unflatten(0, z.shape[:2]).transpose(0, 1).flatten(1, 2) for view in views)
        total = weighted_info_nce(a, b, config.temperature, valid=paired, reduction="sum", backend=config.backend)
        loss = ranks.mean(total, paired.sum())
        if config.stranger_weight:
            a, b, paired = (view.unflatten(0, z.shape[:2]).flatten(1, 2) for view in views)
            loss = loss + config.stranger_weight * contrast(a, b, paired, 0.2, "auto", dash_log_weight(batch, paired.any(1), config))
        return loss

    def plan(self, together: set[tuple[str, str]]) -> None:
        """One modality is enough."""

    def activations_per_epoch(self) -> int:
        config = self.config
        inside = sum(encoder.patches.tokens for encoder in self.encoders.values()) * config.epoch_layers  # type: ignore[misc,union-attr]
        return inside + len(self.modalities) * (config.temporal_layers + len(self.modalities) // 2)


def jitter_gain(batch: Batch, spread: float) -> Batch:
    """Scale each window by up to exp(spread) either way, and flip half of them. SpO2 and IBI keep their scale."""
    affine = dict(batch.affine)
    for name in [name for name in affine if name not in ABSOLUTE_SCALES]:
        size, sign = 2 * ranks.uniform(len(batch.person), 2, 1, 1, device=batch.person.device).transpose(0, 1) - 1
        affine[name] = affine[name] * (spread * size).exp().copysign(sign)
    return batch._replace(affine=affine)


def regrid(batch: Batch) -> Batch:
    """Cut each window into epochs from a random second, the same for all signals, so that no epoch is seen twice."""
    rows = torch.arange(len(batch.person), device=batch.person.device)
    second = (30 * ranks.uniform(len(rows), device=rows.device)).long()
    samples, affine, valid = {}, {}, {}
    for name, windows in batch.normalised().items():
        _, epochs, length = windows.shape
        if epochs < 2:
            return batch
        cuts = windows.flatten(1).unfold(1, (epochs - 1) * length, length // 30)
        samples[name] = cuts[rows, second].unflatten(1, (-1, length))
        valid[name] = batch.valid[name][:, 1:] & batch.valid[name][:, :-1]
        affine[name] = torch.stack([valid[name], torch.zeros_like(valid[name])], -1).float()
    return batch._replace(samples=samples, affine=affine, valid=valid)
