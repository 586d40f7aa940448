"""The settings that every recipe shares."""

from dataclasses import dataclass
from typing import Any, Literal

from pysleep.errors import InputError
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.models.roformer import LayerSpec
from pysleep.training.config import Count, Positive, Rate, Share, TrainingConfig, Weight


@dataclass(frozen=True, kw_only=True)
class RecipeConfig(TrainingConfig):
    """What every recipe has. Each sets its own defaults and adds its own fields."""

    width: Count = 256
    heads: Count = 8
    feed_forward: Count = 1024
    dropout: Rate = 0.1
    projection: Count = 128
    fast_rate: Count = 100
    slow_rate: Count = 10
    patch_seconds: Positive = 2.0
    hop_seconds: Positive = 1.0
    slow_patch_seconds: Positive = 12.0
    slow_hop_seconds: Positive = 3.0
    epoch_layers: Count = 2
    window: Count = 180
    live_window: Count = 32
    fusion: Literal["gated", "mean", "concat"] = "concat"
    passes: Positive = 40.0
    windows_per_night: Count = 1
    live_fraction: Share = 0.5
    shift_seconds: Weight = 1.0
    held_out_fraction: Rate = 0.05
    activation_checkpointing: bool = False
    backend: Literal["auto", "triton", "torch"] = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width % (2 * self.heads):
            raise InputError(f"width={self.width} must divide into heads={self.heads} heads of even size.")
        for name in ("patch_seconds", "hop_seconds", "slow_patch_seconds", "slow_hop_seconds"):
            rate = self.slow_rate if name.startswith("slow") else self.fast_rate
            if not 2 / rate <= getattr(self, name) <= EPOCH_SECONDS:
                raise InputError(f"{name}={getattr(self, name)} must lie between two samples and one epoch.")

    def defaults_for(self, epochs: int) -> dict[str, Any]:
        """Settings that follow from the size of the cohort, where the user gives none."""
        return {}

    @property
    def layer_spec(self) -> LayerSpec:
        return LayerSpec(
            width=self.width,
            heads=self.heads,
            feed_forward=self.feed_forward,
            dropout=self.dropout,
            backend=self.backend,
            checkpointing=self.activation_checkpointing,
        )
