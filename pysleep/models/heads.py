"""The layer that turns features into predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pysleep.models.fusion import Fusion


@dataclass(frozen=True)
class Output:
    """One predicted quantity: a class out of `classes`, or a number where there are none."""

    name: str
    classes: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return len(self.classes) or 1

    def errors(self, values: Tensor, labels: Tensor) -> Tensor:
        """The loss of each row, from (..., width, rows) logits or numbers and (rows,) labels."""
        if not self.classes:
            return (values[..., 0, :] - labels).square() / 2
        batched = values.reshape(-1, *values.shape[-2:])
        errors = F.cross_entropy(batched, labels.long().expand(len(batched), -1), reduction="none")
        return errors.view(*values.shape[:-2], -1)


@dataclass(frozen=True)
class Task:
    kind: str  # "stage" or "event", once an epoch; "night", once a night
    outputs: tuple[Output, ...]


class Head(nn.Module):
    """Standardise each modality, then fuse those present through one linear layer for each output."""

    mean: Tensor
    spread: Tensor
    label_mean: Tensor  # with label_spread, the units of numeric outputs; 0 and 1 for classes
    label_spread: Tensor

    def __init__(self, task: Task, modalities: Sequence[str], width: int, fusion: str) -> None:
        super().__init__()
        self.task = task
        self.modalities = tuple(modalities)
        self.register_buffer("mean", torch.zeros(len(modalities), width))
        self.register_buffer("spread", torch.ones(len(modalities), width))
        self.register_buffer("label_mean", torch.zeros(len(task.outputs)))
        self.register_buffer("label_spread", torch.ones(len(task.outputs)))
        self.fusions: Any = nn.ModuleList(Fusion(fusion, len(modalities), width, each.width) for each in task.outputs)

    @property
    def fusion(self) -> Fusion:
        """The first output's; all are of one kind."""
        return self.fusions[0]

    def forward(self, features: Tensor, present: Tensor) -> list[Tensor]:
        """(..., modalities, width) and (..., modalities) to each output's logits, or its standardised number."""
        standardised = torch.where(present.unsqueeze(-1), (features - self.mean) / self.spread, 0)
        return [fusion(standardised, present) for fusion in self.fusions]

    def predict(self, features: Tensor, present: Tensor) -> dict[str, Tensor]:
        """Per output, (..., classes) probabilities or (..., 1) numbers; NaN where no modality is present."""
        absent, result = ~present.any(-1, keepdim=True), {}
        for index, (output, values) in enumerate(zip(self.task.outputs, self(features, present), strict=True)):
            values = (
                values.softmax(-1) if output.classes else values * self.label_spread[index] + self.label_mean[index]
            )
            result[output.name] = values.masked_fill(absent, torch.nan)
        return result

    def standard_labels(self, labels: Tensor) -> Tensor:
        """(..., outputs) labels in the units of `forward`."""
        return (labels - self.label_mean) / self.label_spread

    def loss(self, features: Tensor, present: Tensor, labels: Tensor) -> Tensor:
        """The mean loss over (..., outputs) labels. NaN is an unknown label, and counts for nothing."""
        known = (labels.isfinite() & present.any(-1, keepdim=True)).flatten(0, -2)
        wanted = self.standard_labels(labels).nan_to_num().flatten(0, -2)
        errors = [
            output.errors(values.flatten(0, -2).T, column)
            for output, values, column in zip(self.task.outputs, self(features, present), wanted.T, strict=True)
        ]
        return (torch.stack(errors, -1) * known).sum() / known.sum().clamp(min=1)
