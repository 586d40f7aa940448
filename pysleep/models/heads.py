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
    """One predicted quantity: a class out of `classes`, the risk of an event in `time`, or else a number."""

    name: str
    classes: tuple[str, ...] = ()
    time: str = ""  # the column of times to the event. A label is such a time, negated if it was censored.

    @property
    def width(self) -> int:
        return len(self.classes) or 1

    def errors(self, values: Tensor, labels: Tensor) -> Tensor:
        """The loss of each row, from (..., width, rows) logits or numbers and (rows,) labels."""
        if self.time:
            return _cox_errors(values[..., 0, :], labels)
        if not self.classes:
            return (values[..., 0, :] - labels).square() / 2
        batched = values.reshape(-1, *values.shape[-2:])
        errors = F.cross_entropy(batched, labels.long().expand(len(batched), -1), reduction="none")
        return errors.view(*values.shape[:-2], -1)


def _cox_errors(risks: Tensor, labels: Tensor) -> Tensor:
    """Each event's term of Cox's negative log partial likelihood among these rows, with Efron's rule for ties."""
    # The latest first, and among equal times the censored, so that those at risk come no later than each event.
    order = (labels > 0).int().argsort(stable=True)
    order = order[labels[order].abs().argsort(descending=True, stable=True)]
    sorted_risks = risks[..., order].double()
    sorted_risks = sorted_risks - sorted_risks.detach().amax(-1, keepdim=True)
    _, group, sizes = labels[order].unique_consecutive(return_inverse=True, return_counts=True)
    ends = sizes.cumsum(0)[group]
    sums = F.pad(sorted_risks.exp().cumsum(-1), (1, 0))
    later, tied = sums[..., ends - sizes[group]], sums[..., ends] - sums[..., ends - sizes[group]]
    at_risk = later + tied * (ends - torch.arange(len(labels))) / sizes[group]
    errors = (at_risk.clamp(min=1e-300).log() - sorted_risks) * (labels[order] > 0)
    return errors[..., order.argsort()].to(risks.dtype)


@dataclass(frozen=True)
class Task:
    kind: str  # "stage" or "event", once an epoch; "night", once a night
    outputs: tuple[Output, ...]
    covariates: tuple[Output, ...] = ()  # columns that the head reads beside the features

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Task":
        outputs, covariates = (
            tuple(Output(**each | {"classes": tuple(each["classes"])}) for each in stored.get(name, ()))
            for name in ("outputs", "covariates")
        )
        return cls(stored["kind"], outputs, covariates)


class Head(nn.Module):
    """Standardise each modality, then fuse those present through one linear layer for each output."""

    mean: Tensor
    spread: Tensor
    label_mean: Tensor  # with label_spread, the units of numeric outputs; 0 and 1 for classes
    label_spread: Tensor
    covariate_mean: Tensor
    covariate_spread: Tensor

    def __init__(self, task: Task, modalities: Sequence[str], width: int, fusion: str) -> None:
        super().__init__()
        self.task = task
        self.modalities = tuple(modalities)
        self.register_buffer("mean", torch.zeros(len(modalities), width))
        self.register_buffer("spread", torch.ones(len(modalities), width))
        self.register_buffer("label_mean", torch.zeros(len(task.outputs)))
        self.register_buffer("label_spread", torch.ones(len(task.outputs)))
        self.fusions: Any = nn.ModuleList(Fusion(fusion, len(modalities), width, each.width) for each in task.outputs)
        count = sum(each.width for each in task.covariates)
        self.register_buffer("covariate_mean", torch.zeros(count), persistent=count > 0)
        self.register_buffer("covariate_spread", torch.ones(count), persistent=count > 0)
        self.slopes = nn.ParameterList(torch.zeros(each.width, count) for each in task.outputs if count)

    @property
    def fusion(self) -> Fusion:
        """The first output's; all are of one kind."""
        return self.fusions[0]

    def forward(self, features: Tensor, present: Tensor, covariates: Tensor | None = None) -> list[Tensor]:
        """(..., modalities, width) and (..., modalities) to each output's logits, or its standardised number."""
        standardised = torch.where(present.unsqueeze(-1), (features - self.mean) / self.spread, 0)
        values = [fusion(standardised, present) for fusion in self.fusions]
        if not self.slopes:
            return values
        assert covariates is not None
        return [
            own + self.standard_covariates(covariates) @ slopes.T
            for own, slopes in zip(values, self.slopes, strict=True)
        ]

    def predict(self, features: Tensor, present: Tensor, covariates: Tensor | None = None) -> dict[str, Tensor]:
        """Per output, (..., classes) probabilities or (..., 1) numbers; NaN where no modality is present."""
        absent, result = ~present.any(-1, keepdim=True), {}
        for index, (output, values) in enumerate(
            zip(self.task.outputs, self(features, present, covariates), strict=True)
        ):
            values = (
                values.softmax(-1) if output.classes else values * self.label_spread[index] + self.label_mean[index]
            )
            result[output.name] = values.masked_fill(absent, torch.nan)
        return result

    def standard_labels(self, labels: Tensor) -> Tensor:
        """(..., outputs) labels in the units of `forward`."""
        return (labels - self.label_mean) / self.label_spread

    def standard_covariates(self, covariates: Tensor) -> Tensor:
        """One that is unknown counts as the mean."""
        return ((covariates - self.covariate_mean) / self.covariate_spread).nan_to_num()

    def loss(self, features: Tensor, present: Tensor, labels: Tensor) -> Tensor:
        """The mean loss over (..., outputs) labels. NaN is an unknown label, and counts for nothing."""
        known = (labels.isfinite() & present.any(-1, keepdim=True)).flatten(0, -2)
        wanted = self.standard_labels(labels).nan_to_num().flatten(0, -2)
        errors = [
            output.errors(values.flatten(0, -2).T, column)
            for output, values, column in zip(self.task.outputs, self(features, present), wanted.T, strict=True)
        ]
        return (torch.stack(errors, -1) * known).sum() / known.sum().clamp(min=1)
