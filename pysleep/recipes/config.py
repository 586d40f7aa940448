"""The settings that every recipe shares."""

import inspect
from dataclasses import dataclass
from typing import Any, Literal, Self

from pysleep.errors import InputError
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.models.roformer import LayerSpec
from pysleep.training.config import TrainingConfig
from pysleep.training.setting_types import Count, Positive, Rate, Share, Weight


@dataclass(frozen=True, kw_only=True)
class RecipeConfig(TrainingConfig):
    """The settings of every recipe. A subclass, itself a frozen dataclass, changes defaults and adds fields.

    Given to `pretrain`, a config counts as the settings that it was made with. The rest come from the size, and
    `steps`, `batch_size` and `window` are then fitted to the cohort and the machine.

    width: The width of a RoFormer layer
    heads: Its attention heads
    feed_forward: Its hidden width
    dropout: On each layer's two updates to the hidden state
    projection: The width in which embeddings are contrasted
    fast_rate: Hz for EEG, EOG, EMG and ECG
    slow_rate: Hz for any other modality without a rate of its own
    patch_seconds: The filter bank's length for fast signals
    hop_seconds: Its hop
    slow_patch_seconds: The filter bank's length for slow signals
    slow_hop_seconds: Its hop
    epoch_layers: Layers over the patches of one epoch
    window: Epochs in a training window
    live_window: Epochs of context in live scoring
    fusion: How heads join modalities unless told otherwise
    passes: Passes over the usable epochs, which set steps
    windows_per_night: Windows taken from each night drawn
    live_fraction: The share of windows normalised as a stream is
    shift_seconds: How far each signal of a window may slide
    held_out_fraction: The share of people kept back for the held-out loss
    activation_checkpointing: Recompute layers in the backward pass, to save memory
    backend: What runs the three fused ops
    """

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

    def __init_subclass__(cls) -> None:
        """`help()` shows only a class's own docstring, so it is given the lines of the inherited settings."""
        super().__init_subclass__()
        own = inspect.cleandoc(cls.__doc__ or "A recipe's settings.")
        inherited = (f"{name}: {text}" for name, text in cls.meanings().items() if f"\n{name}: " not in own)
        cls.__doc__ = f"{own}\n\n" + "\n".join(inherited)

    def __new__(cls, *_: Any, **given: Any) -> Self:
        config = super().__new__(cls)
        vars(config)["_given"] = tuple(given)
        return config

    @property
    def given(self) -> dict[str, Any]:
        """The settings that it was made with."""
        return {name: getattr(self, name) for name in vars(self)["_given"]}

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
