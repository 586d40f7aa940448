"""What fine-tuning trains, and its settings."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pysleep.data.batch import Batch
from pysleep.io.modality import signals_of
from pysleep.models.heads import Head
from pysleep.recipes.augment import stretch
from pysleep.recipes.recipe import Recipe
from pysleep.training.config import TrainingConfig
from pysleep.training.objective import Objective
from pysleep.training.setting_types import Count, Rate, Weight


@dataclass(frozen=True, kw_only=True)
class TuningConfig(TrainingConfig):
    lr_warmup_fraction: Rate = 0.1
    weight_decay: Weight = 0.05
    validations: Count = 3  # while the rate is high the loss swings, and many looks would pick a lucky step
    train_encoder: bool = True
    modality_dropout: Rate = 0.3
    stretch: Rate = 0.15
    early_stopping: bool = True
    patience: Count = 3


def features_set_aside(network: Recipe, head: Head) -> int:
    """How many fixed features training leaves out, as a window is too short to give their trends over the night."""
    return 0 if head.task.kind == "night" else network.fixed_width


class Supervised(Objective):
    """The head's loss on windows, with all the sensors and again with some of them dropped."""

    labels: Tensor
    offsets: Tensor

    def __init__(self, network: Recipe, head: Head, labels: Sequence[np.ndarray], config: TuningConfig) -> None:
        super().__init__()
        self.network, self.head, self.config = network, head, config
        self.steps_taken = 0
        self.trained = network.feature_width - features_set_aside(network, head)
        for fusion in head.fusions:
            fusion.weight.data[..., self.trained :] = 0
        self.register_buffer("labels", torch.from_numpy(np.concatenate(labels)), persistent=False)
        self.register_buffer("offsets", torch.tensor(np.cumsum([0, *map(len, labels)])), persistent=False)

    def begin_step(self, step: int) -> None:
        self.steps_taken = step + 1

    def replay_key(self) -> Hashable:
        return self.network.replay_key()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.network.train(mode and self.config.train_encoder)
        return self

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        network, per_night = self.network, self.head.task.kind == "night"
        signals, valid, rows = batch.normalised(), batch.valid, self.offsets[batch.night, None]
        if not per_night:
            fast = [name for name, signal in signals_of(network.inputs_of()).items() if signal.fast]
            signals, valid, epochs = stretch(signals, valid, self.config.stretch, fast)
            rows = rows + batch.start[:, None] + epochs
        describe = network.summarise if per_night else network.in_windows
        with torch.set_grad_enabled(self.config.train_encoder):
            encoded = network.encode_windows(signals, valid)
            found = [describe(name, *encoded[name])[..., : self.trained].float() for name in self.head.modalities]
        features = torch.stack(found, -2)
        features = torch.cat([features, self.head.mean[:, self.trained :].expand(*features.shape[:-1], -1)], -1)
        present = torch.stack([encoded[name][1] for name in self.head.modalities], -1)
        if per_night:
            features, present = features[:, None], present.any(1, keepdim=True)
        # Epochs past a night's end are absent, so whichever label they pick up does not count.
        labels = self.labels[rows.clamp(max=len(self.labels) - 1)]
        kept = torch.rand(len(present), 1, present.shape[2], device=present.device) >= self.config.modality_dropout
        with torch.autocast(features.device.type, enabled=False):
            whole, dropped = (self.head.loss(features, mask, labels) for mask in (present, present & kept))
        return {"loss": (whole + dropped) / 2}
