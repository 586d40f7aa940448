"""The layer that turns features into predictions."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pysleep.models.fusion import Fusion


@dataclass(frozen=True)
class Output:
    """One predicted quantity: a class out of `classes`, or a number where there are none."""

    name: str
    classes: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return len(self.classes) or 1


@dataclass(frozen=True)
class Task:
    kind: str  # "stage" or "event", once an epoch; "night", once a night
    outputs: tuple[Output, ...]


class Head(nn.Module):
    """Standardise each modality, fuse those present, and apply one linear layer."""

    mean: Tensor
    spread: Tensor

    def __init__(self, task: Task, modalities: Sequence[str], width: int, fusion: str) -> None:
        super().__init__()
        self.task = task
        self.modalities = tuple(modalities)
        self.register_buffer("mean", torch.zeros(len(modalities), width))
        self.register_buffer("spread", torch.ones(len(modalities), width))
        self.fusion = Fusion(fusion, len(modalities), width)
        self.linear = nn.Linear(self.fusion.width, sum(output.width for output in task.outputs))

    def forward(self, features: Tensor, present: Tensor) -> Tensor:
        """(..., modalities, width) and (..., modalities) to the outputs' logits and numbers, side by side."""
        return self.linear(self.fusion((features - self.mean) / self.spread, present))

    def predict(self, features: Tensor, present: Tensor) -> dict[str, Tensor]:
        """Per output, (..., classes) probabilities or (..., 1) numbers; NaN where no modality is present."""
        values = self(features, present).masked_fill(~present.any(-1, keepdim=True), torch.nan)
        parts = values.split([output.width for output in self.task.outputs], -1)
        return {
            output.name: part.softmax(-1) if output.classes else part
            for output, part in zip(self.task.outputs, parts, strict=True)
        }
