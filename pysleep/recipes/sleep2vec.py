"""sleep2vec: nine signals through one backbone, aligned pair by pair with DASH-InfoNCE.

docs/sleep2vec.md maps the paper to this file and explains each field.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pysleep.data.batch import Batch
from pysleep.errors import InputError
from pysleep.models.encoders import MLPTokenizer, projection_head
from pysleep.models.fusion import masked_mean
from pysleep.models.roformer import RoFormer
from pysleep.recipes.config import RecipeConfig
from pysleep.recipes.inputs import Given
from pysleep.recipes.losses import DashSettings, contrast, dash_log_weight
from pysleep.recipes.recipe import Recipe
from pysleep.training import ranks
from pysleep.training.setting_types import Count, Positive, Share


@dataclass(frozen=True, kw_only=True)
class Sleep2VecConfig(RecipeConfig, DashSettings):
    """sleep2vec's settings.

    layers: Layers of the backbone
    tokenizer: What turns an epoch into a token
    night_window: The most epochs under one [CLS]
    mask_fraction: The chance that a token is masked
    """

    width: Count = 768
    heads: Count = 16
    feed_forward: Count = 3072
    layers: Count = 12
    fast_rate: Count = 128
    slow_rate: Count = 4
    tokenizer: Literal["mlp", "filter_bank"] = "mlp"
    window: Count = 120
    night_window: Count = 1536
    fusion: Literal["gated", "mean", "concat"] = "gated"
    batch_size: Count = 320
    windows_per_night: Count = 2
    learning_rate: Positive = 5e-5
    mask_fraction: Share = 0.15


class Sleep2Vec(Recipe):
    name = "sleep2vec"
    Config = Sleep2VecConfig
    SIZES: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": {"width": 32, "heads": 2, "feed_forward": 64, "layers": 1, "epoch_layers": 1, "projection": 32}
        | {"window": 16, "live_window": 16, "batch_size": 32, "learning_rate": 2e-3},
        "small": {"width": 96, "heads": 3, "feed_forward": 384, "layers": 4, "batch_size": 64, "learning_rate": 1e-3},
        "base": {},
        "large": {"width": 1024, "feed_forward": 4096, "layers": 16},
    }
    config: Sleep2VecConfig

    def __init__(self, config: Sleep2VecConfig, modalities: Given = None) -> None:
        super().__init__(config, modalities)
        width = config.width
        self.encoders = nn.ModuleDict(
            {
                name: MLPTokenizer(len(modality.signals) * modality.samples_per_epoch, width, config.dropout)
                if config.tokenizer == "mlp"
                else self.patch_encoder(name)
                for name, modality in self.inputs.items()
            }
        )
        self.cls_token = nn.Parameter(0.02 * torch.randn(width))
        self.mask_token = nn.Parameter(0.02 * torch.randn(width))
        self.backbone = RoFormer(config.layer_spec, config.layers)
        self.projection = projection_head(width, width, width, config.projection)

    def with_cls(self, tokens: Tensor, valid: Tensor) -> Tensor:
        tokens = torch.cat([self.cls_token.expand(tokens.shape[0], 1, -1), tokens], 1)
        return self.backbone(tokens, F.pad(valid, (1, 0), value=True))

    def contextualise(self, modality: str, embeddings: Tensor, valid: Tensor) -> Tensor:
        return self.with_cls(embeddings, valid)[:, 1:]

    def summarise(self, modality: str, embeddings: Tensor, valid: Tensor) -> Tensor:
        """The [CLS] output; for a recording longer than `night_window`, its mean over equal parts."""
        count = -(-valid.shape[1] // self.config.night_window)
        parts = list(zip(embeddings.tensor_split(count, 1), valid.tensor_split(count, 1), strict=True))
        summaries = torch.stack([self.with_cls(*part)[:, 0] for part in parts], 1)
        return masked_mean(summaries, torch.stack([usable.any(1) for _, usable in parts], 1), 1)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        (a, a_valid), (b, b_valid) = self.encode_batch(batch).values()
        log_weight = dash_log_weight(batch, (a_valid & b_valid).any(1), self.config)
        return {"loss": self.align(torch.stack([a, b], 1), torch.stack([a_valid, b_valid], 1), log_weight)}

    def align(self, tokens: Tensor, valid: Tensor, log_weight: Tensor | None) -> Tensor:
        """The loss for (B, 2, T, width) tokens: two modalities of the same windows."""
        config = self.config
        masked = ranks.uniform(*valid.shape, device=valid.device) < config.mask_fraction
        tokens = torch.where(masked.unsqueeze(-1), self.mask_token, tokens)
        hidden = self.with_cls(tokens.flatten(0, 1), valid.flatten(0, 1))[:, 1:]
        a, b = self.projection(hidden).unflatten(0, (-1, 2)).unbind(1)
        return contrast(a, b, valid.all(1), config.temperature, config.backend, log_weight, symmetric=True)

    def plan(self, together: set[tuple[str, str]]) -> list[tuple[str, ...]]:
        if not together:
            raise InputError("No night has two signals for sleep2vec to align. recipe='hybrid' fits such data.")
        if self.config.batch_size < 2:
            raise InputError("sleep2vec takes its negatives from other windows, so batch_size must be at least 2.")
        return [pair for pair in combinations(self.modalities, 2) if pair in together]

    def activations_per_epoch(self) -> int:
        inside = max(getattr(encoder, "tokens", 1) for encoder in self.encoders.values()) * self.config.epoch_layers
        return 2 * (inside + self.config.layers)
