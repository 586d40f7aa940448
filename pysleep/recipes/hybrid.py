"""The default recipe, made to help on a small cohort with any montage. docs/hybrid.md gives the evidence.

Each modality predicts fixed summaries of itself, through masks, and of every other modality. Contrast takes its
negatives from the same window, where knowing the person is no help.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pysleep.data.batch import Batch
from pysleep.errors import InputError
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.io.modality import signals_of
from pysleep.models.branches import side_by_side
from pysleep.models.convolution import WaveformEncoder
from pysleep.models.summaries import FAST_BANDS_HZ, SLOW_BANDS_PER_EPOCH
from pysleep.models.summarisers import SUMMARISERS
from pysleep.models.summary_tower import SummaryEncoder, SummaryTower
from pysleep.ops import masked_l1, weighted_info_nce
from pysleep.recipes.augment import jitter_gain, regrid, span_mask
from pysleep.recipes.config import RecipeConfig
from pysleep.recipes.inputs import Given
from pysleep.recipes.losses import between_groups, reconstruct, within_groups
from pysleep.recipes.recipe import Recipe
from pysleep.training import ranks
from pysleep.training.setting_types import Count, Positive, Rate, Share, Weight, Whole


@dataclass(frozen=True, kw_only=True)
class HybridConfig(RecipeConfig):
    """The hybrid recipe's settings. Unless given, `batch_size`, `passes` and `learning_rate` follow from the cohort.

    features: Learned features per modality
    summaries: The fixed features; 'brief' ones have no trends over the night
    slow_encoder: Whether slow signals are read by convolutions, or in patches as fast ones are
    local_layers: Convolutions across epochs, per modality
    temporal_layers: Attention layers across epochs, per modality
    own_weight: The weight of predicting a modality's own summaries
    cross_weight: The weight of predicting the other modalities'
    contrastive_weight: The weight of the contrast
    temperature: Of the contrast
    mask_fraction: The share of epochs masked
    longest_span: The most epochs in a masked span
    gain_jitter: A window's gain changes by up to e to this power
    regrid: Whether windows are cut into epochs from a random second
    """

    features: Count = 384
    summaries: Literal["full", "brief"] = "full"
    slow_encoder: Literal["waveform", "patches"] = "waveform"
    local_layers: Whole = 4
    temporal_layers: Count = 6
    projection: Count = 32
    dropout: Rate = 0.1
    slow_rate: Count = 4
    window: Count = 64
    batch_size: Count = 64
    passes: Positive = 30.0
    learning_rate: Positive = 8e-4
    weight_decay: Weight = 0.05
    own_weight: Weight = 0.3
    cross_weight: Weight = 1.0
    contrastive_weight: Weight = 0.1
    temperature: Positive = 0.2
    mask_fraction: Share = 0.15
    longest_span: Count = 3
    gain_jitter: Weight = 0.3
    regrid: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, least in (("fast_rate", 2 * FAST_BANDS_HZ[-1]), ("slow_rate", SLOW_BANDS_PER_EPOCH[-1] // 15)):
            if getattr(self, name) < least:
                raise InputError(f"{name}={getattr(self, name)} is too low for the summaries, which need {least} Hz.")

    def defaults_for(self, epochs: int) -> dict[str, Any]:
        """A larger cohort gets a larger batch, fewer passes and, as its run is longer, a lower rate."""
        growth = max(1, math.sqrt(epochs / 30_000))
        return {
            "batch_size": min(self.batch_size, round(8 * growth)),
            "passes": 30 / growth**0.5,
            "learning_rate": 0.4 / max(64, self.width) / growth**0.25,
        }


class Hybrid(Recipe):
    name = "hybrid"
    Config = HybridConfig
    SIZES: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": {"width": 32, "heads": 2, "feed_forward": 64, "epoch_layers": 1, "temporal_layers": 1}
        | {"features": 32, "local_layers": 2, "hop_seconds": 2.0, "window": 32, "live_window": 16},
        "small": {"width": 64, "heads": 2, "feed_forward": 128, "epoch_layers": 1, "temporal_layers": 1}
        | {"features": 96, "hop_seconds": 2.0},
        "base": {},
        "large": {"width": 512, "feed_forward": 2048, "features": 768},
    }
    config: HybridConfig

    def __init__(self, config: HybridConfig, modalities: Given = None) -> None:
        super().__init__(config, modalities)
        self.towers: Any = nn.ModuleDict()
        self.predictors: Any = nn.ModuleDict()
        self.projections = nn.ModuleDict()
        kind = SUMMARISERS[config.summaries]
        for name, modality in self.inputs.items():
            summariser = kind(bool(modality.fast), bool(modality.level))
            self.encoders[name] = SummaryEncoder(self._epoch_encoder(name), summariser)
            self.towers[name] = SummaryTower(
                summariser, config.layer_spec, config.local_layers, config.temporal_layers, config.features
            )
            self.projections[name] = nn.Linear(config.features, config.projection)
            self.predictors[name] = nn.ModuleDict(
                {target: nn.Linear(config.features, kind.taught_width) for target in self.modalities}
            )
        self.trends = kind.trends
        self.fixed_width = kind.feature_width + (kind.trends.added if kind.trends else 0)
        self.feature_width = config.features + self.fixed_width

    def _epoch_encoder(self, name: str) -> nn.Module:
        modality = self.inputs[name]
        rate = modality.samples_per_epoch // EPOCH_SECONDS
        if modality.fast or self.config.slow_encoder == "patches" or not rate:
            return self.patch_encoder(name)
        return WaveformEncoder(rate, len(modality.signals), self.config.width, bool(modality.level))

    def contextualise(self, modality: str, embeddings: Tensor, valid: Tensor) -> Tensor:
        tower = self.towers[modality]
        return torch.cat([tower(embeddings, valid), tower.fixed(embeddings, valid)], -1)

    def replay_key(self) -> Hashable:
        return ()

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        config = self.config
        encoded = self.encode_windows(*self.augmented(batch)) if self.training else self.encode_batch(batch)
        valid = torch.stack([valid for _, valid in encoded.values()], 2)
        targets = torch.stack(list(side_by_side(self.target, encoded).values()), 2)
        learned = side_by_side(self.through_mask, encoded)
        terms = self.prediction_terms(learned, targets, valid)
        loss = config.own_weight * terms["own"]
        if len(encoded) > 1:
            terms["contrast"] = self.contrastive_term(learned, valid)
            loss = loss + config.cross_weight * terms["cross"] + config.contrastive_weight * terms["contrast"]
        return terms | {"loss": loss}

    def augmented(self, batch: Batch) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        levels = [name for name, signal in signals_of(self.inputs.values()).items() if signal.level]
        signals = jitter_gain(batch, self.config.gain_jitter, levels).normalised()
        return regrid(signals, batch.valid) if self.config.regrid else (signals, batch.valid)

    def target(self, modality: str, embeddings: Tensor, valid: Tensor) -> Tensor:
        tower = self.towers[modality]
        summaries = tower.summariser.taught(embeddings, valid)
        if self.training:
            powers = torch.where(valid.unsqueeze(-1), torch.stack([summaries, summaries.square()]), 0)
            tower.observe(ranks.total(powers.sum((1, 2))), ranks.total(valid.sum()))
        return tower.standardised(summaries)

    def through_mask(self, modality: str, embeddings: Tensor, valid: Tensor) -> Tensor:
        mask = span_mask(valid, self.config.mask_fraction, 1, self.config.longest_span)
        return self.towers[modality](embeddings, valid, mask)

    def prediction_terms(self, learned: dict[str, Tensor], targets: Tensor, valid: Tensor) -> dict[str, Tensor]:
        """Every modality predicts every modality's (B, T, modalities, width) summaries."""
        names, backend = list(learned), self.config.backend
        own = torch.stack([self.predictors[name][name](learned[name]) for name in names], 2)
        terms = {"own": reconstruct(own, targets, valid, backend)}
        if len(names) > 1:
            others = ~torch.eye(len(names), dtype=torch.bool, device=valid.device)
            paired = valid.unsqueeze(-1) & valid.unsqueeze(-2) & others
            errors = [
                masked_l1(self.predict_all(name, learned[name], names), targets, mask, backend, reduction="sum")
                for name, mask in zip(names, paired.unbind(2), strict=True)
            ]
            terms["cross"] = ranks.mean(torch.stack(errors).sum(), paired.sum())
        return terms

    def predict_all(self, source: str, features: Tensor, targets: Sequence[str]) -> Tensor:
        """One modality's predictors as a single product."""
        layers = [self.predictors[source][target] for target in targets]
        weight, bias = torch.cat([each.weight for each in layers]), torch.cat([each.bias for each in layers])
        return F.linear(features, weight, bias).unflatten(-1, (len(targets), -1))

    def contrastive_term(self, learned: dict[str, Tensor], valid: Tensor) -> Tensor:
        """Omni-Sleep's contrast within and between the two systems, among the epochs of one window."""
        config = self.config
        z = torch.stack([self.projections[name](features) for name, features in learned.items()], 2).flatten(0, 1)
        groups = [group for group in self.systems(learned) if group.stop > group.start]
        pairings = [within_groups(z, valid.flatten(0, 1), groups)]
        if len(groups) == 2:
            central, autonomic, both = between_groups(z, valid.flatten(0, 1), *groups)
            pairings += [(central, autonomic, both), (autonomic, central, both)]
        # A window's epochs become the rows that are contrasted, and each window and pairing a place of its own.
        a, b, paired = (
            torch.cat(parts, 1).unflatten(0, valid.shape[:2]).transpose(0, 1).flatten(1, 2)
            for parts in zip(*pairings, strict=True)
        )
        total = weighted_info_nce(a, b, config.temperature, valid=paired, reduction="sum", backend=config.backend)
        return ranks.mean(total, paired.sum())

    def activations_per_epoch(self) -> int:
        count = len(self.modalities)
        return super().activations_per_epoch() + count * (self.config.temporal_layers + count // 2 + 1)
