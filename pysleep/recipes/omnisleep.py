"""Omni-Sleep: contrast within and between the CNS and the ANS, then masked prediction across 90 minutes.

Equation numbers are the paper's. docs/omnisleep.md maps them to this file and explains each field.
"""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from pysleep.data.batch import Batch
from pysleep.errors import InputError, InputWarning
from pysleep.io.modality import Modality
from pysleep.models.branches import side_by_side
from pysleep.models.encoders import projection_head
from pysleep.models.temporal import TemporalModel
from pysleep.recipes.augment import span_mask
from pysleep.recipes.config import RecipeConfig
from pysleep.recipes.inputs import Given
from pysleep.recipes.losses import between_groups, contrast, reconstruct, within_groups
from pysleep.recipes.recipe import Recipe
from pysleep.training.setting_types import Count, Positive, Share, Weight, Whole


@dataclass(frozen=True, kw_only=True)
class OmniSleepConfig(RecipeConfig):
    """Omni-Sleep's settings.

    learning_rate: The first stage's peak rate
    joint_learning_rate: The second stage's peak rate
    warmup_fraction: The share of steps in the first stage
    temporal_layers: Layers across epochs, per modality
    predictor_layers: Further layers that only pretraining uses
    temperature: Of the contrast
    contrastive_weight: The weight of the contrast in the second stage
    inter_system_weight: The weight of the contrast between the CNS and the ANS
    prediction_weight: The weight of masked prediction
    hierarchy: Whether modalities are grouped into the two systems
    mask_fraction: The share of epochs masked
    shortest_span: The fewest epochs in a masked span
    longest_span: The most
    """

    batch_size: Count = 24
    learning_rate: Positive = 8e-4
    joint_learning_rate: Positive = 5e-4
    warmup_fraction: Share = 0.25
    temporal_layers: Whole = 8
    predictor_layers: Whole = 4
    temperature: Positive = 0.1
    contrastive_weight: Weight = 0.2
    inter_system_weight: Weight = 1.0
    prediction_weight: Weight = 1.0
    hierarchy: bool = True
    mask_fraction: Share = 0.5
    shortest_span: Count = 5
    longest_span: Count = 20

    @property
    def first_stage_steps(self) -> int:
        return round(self.warmup_fraction * self.steps) if self.temporal_layers else self.steps

    def learning_rate_at(self, step: int) -> float:
        first = self.first_stage_steps
        if step < first:
            return self.learning_rate * self.cosine(step, first)
        return self.joint_learning_rate * self.cosine(step - first, self.steps - first)


class OmniSleep(Recipe):
    name = "omnisleep"
    Config = OmniSleepConfig
    SIZES: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": {"width": 32, "heads": 2, "feed_forward": 64, "epoch_layers": 1, "temporal_layers": 1}
        | {"predictor_layers": 1, "projection": 32, "window": 32, "live_window": 16, "batch_size": 8},
        "small": {"width": 96, "heads": 3, "feed_forward": 256, "epoch_layers": 1, "temporal_layers": 4}
        | {"predictor_layers": 1},
        "base": {},
        "large": {"width": 512, "heads": 8, "feed_forward": 2048},
    }
    MODALITIES = ("eeg", "eog", "emg", "ecg", Modality("resp", parts=("airflow", "thorax", "abdomen")))
    config: OmniSleepConfig

    def __init__(self, config: OmniSleepConfig, modalities: Given = None) -> None:
        super().__init__(config, modalities)
        self.encoders = nn.ModuleDict({name: self.patch_encoder(name) for name in self.modalities})  # eq. 1, 2
        self.projections = nn.ModuleDict(
            {name: projection_head(config.width, config.width, config.projection) for name in self.modalities}
        )
        self.temporal: Any = nn.ModuleDict(
            {
                name: TemporalModel(config.layer_spec, config.temporal_layers, config.predictor_layers, config.width)
                for name in self.modalities
                if config.temporal_layers
            }
        )
        self.feature_width = config.width * (2 if config.temporal_layers else 1)
        self.has_contrast = True
        self.joint = bool(config.temporal_layers)

    def contextualise(self, modality: str, embeddings: Tensor, valid: Tensor) -> Tensor:
        if not self.temporal:
            return embeddings
        return torch.cat([embeddings, self.temporal[modality].encoder(embeddings, valid)], -1)

    def begin_step(self, step: int) -> None:
        self.joint = step >= self.config.first_stage_steps or not self.has_contrast

    def replay_key(self) -> Hashable:
        return self.joint

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        config = self.config
        encoded = self.encode_batch(batch)
        terms = self.contrastive_terms(encoded)
        loss = terms.get("intra", 0) + config.inter_system_weight * terms.get("inter", 0)  # eq. 8
        if self.joint:
            terms["prediction"] = self.prediction_term(encoded)
            loss = config.contrastive_weight * loss + config.prediction_weight * terms["prediction"]  # eq. 12
        return terms | {"loss": torch.as_tensor(loss)}

    def contrastive_terms(self, encoded: dict[str, tuple[Tensor, Tensor]]) -> dict[str, Tensor]:
        config = self.config
        z = torch.stack([self.projections[name](h) for name, (h, _) in encoded.items()], 2).flatten(0, 1)
        valid = torch.stack([valid for _, valid in encoded.values()], 2).flatten(0, 1)
        groups = self.systems(encoded) if config.hierarchy else (slice(0, len(encoded)),)
        terms = {}
        if several := [group for group in groups if group.stop - group.start > 1]:  # eq. 4, 5
            terms["intra"] = contrast(*within_groups(z, valid, several), config.temperature, config.backend)
        if config.hierarchy and config.inter_system_weight and all(group.stop > group.start for group in groups):
            summaries = between_groups(z, valid, *groups)  # eq. 6, 7
            terms["inter"] = contrast(*summaries, config.temperature, config.backend, symmetric=True)
        return terms

    def prediction_term(self, encoded: dict[str, tuple[Tensor, Tensor]]) -> Tensor:
        config = self.config

        def predict(name: str, h: Tensor, valid: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            mask = span_mask(valid, config.mask_fraction, config.shortest_span, config.longest_span)
            return self.temporal[name].predict(h, valid, mask), h, mask  # eq. 9, 10

        rows = side_by_side(predict, encoded).values()
        prediction, target, mask = (torch.stack(column) for column in zip(*rows, strict=True))
        return reconstruct(prediction, target, mask, config.backend)  # eq. 11

    def plan(self, together: set[tuple[str, str]]) -> None:
        config = self.config
        across = not config.hierarchy or config.inter_system_weight > 0
        self.has_contrast = any(across or self.inputs[a].system == self.inputs[b].system for a, b in together)
        if not self.has_contrast:
            message = "No night has two modalities for Omni-Sleep to contrast. recipe='hybrid' fits such data."
            if not (self.temporal and config.prediction_weight and config.mask_fraction * config.window >= 1):
                raise InputError(message)
            warnings.warn(f"{message} Training on masked prediction alone.", InputWarning, stacklevel=2)

    def activations_per_epoch(self) -> int:
        config = self.config
        return super().activations_per_epoch() + len(self.temporal) * (config.temporal_layers + config.predictor_layers)
