"""The terms that the recipes' losses are made of. Each is a mean over what is valid on all ranks."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from pysleep.data.batch import Batch
from pysleep.models.fusion import masked_mean
from pysleep.ops import masked_l1, weighted_info_nce
from pysleep.training import ranks
from pysleep.training.setting_types import Positive, Weight


def contrast(
    a: Tensor,
    b: Tensor,
    valid: Tensor,
    temperature: float,
    backend: str,
    log_weight: Tensor | None = None,
    symmetric: bool = False,
) -> Tensor:
    """InfoNCE between (B, T, D) views at each of T places, with the other rows of every rank as negatives."""
    if ranks.count() == 1:
        return weighted_info_nce(a, b, temperature, log_weight, valid, valid, symmetric=symmetric, backend=backend)
    key_valid, offset = ranks.gather(valid), ranks.rank() * len(a)
    directions = [(a, b), (b, a)] if symmetric else [(a, b)]
    sums = [
        weighted_info_nce(
            anchors,
            ranks.gather(keys),
            temperature,
            log_weight,
            valid,
            key_valid,
            offset,
            reduction="sum",
            backend=backend,
        )
        for anchors, keys in directions
    ]
    return ranks.mean(torch.stack(sums).mean(), valid.sum())


def leave_one_out(z: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
    """For (N, modalities, D) projections: the mean of each one's present companions, and where both exist."""
    present = torch.where(valid.unsqueeze(-1), z, 0)
    companions = valid.sum(1, keepdim=True) - valid.long()
    return (present.sum(1, keepdim=True) - present) / companions.clamp(min=1).unsqueeze(-1), valid & (companions > 0)


def within_groups(z: Tensor, valid: Tensor, groups: Sequence[slice]) -> tuple[Tensor, Tensor, Tensor]:
    """Anchors, positives and validity that set each modality against the rest of its group."""
    positives, paired = zip(*(leave_one_out(z[:, group], valid[:, group]) for group in groups), strict=True)
    return torch.cat([z[:, group] for group in groups], 1), torch.cat(positives, 1), torch.cat(paired, 1)


def between_groups(z: Tensor, valid: Tensor, first: slice, second: slice) -> tuple[Tensor, Tensor, Tensor]:
    """The two groups' means, each (N, 1, D), and where both exist."""
    a, b = (masked_mean(z[:, group], valid[:, group], 1).unsqueeze(1) for group in (first, second))
    return a, b, (valid[:, first].any(1) & valid[:, second].any(1)).unsqueeze(1)


def reconstruct(prediction: Tensor, target: Tensor, mask: Tensor, backend: str) -> Tensor:
    """L1 at the masked places. The target carries no gradient: with one, embeddings collapse."""
    loss = masked_l1(prediction, target.detach().to(prediction.dtype), mask, backend=backend, reduction="sum")
    return ranks.mean(loss, mask.sum())


@dataclass(frozen=True, kw_only=True)
class DashSettings:
    """The constants of DASH-InfoNCE's weights.

    dash: Whether the weights and the margin apply
    temperature: Of the contrast
    margin: Taken from the cosine of the same person's other windows
    age_scale: The age gap, in years, at which a weight falls to 1/e
    same_sex: The factor for a negative of the same sex
    other_sex: The factor for one of another
    same_site: The factor for a negative from the same site
    other_site: The factor for one from another
    weight_floor: Added to every weight
    """

    dash: bool = True
    temperature: Positive = 0.2
    margin: Weight = 0.1
    age_scale: Positive = 20.0
    same_sex: Positive = 1.0
    other_sex: Positive = 0.8
    same_site: Positive = 1.3
    other_site: Positive = 0.8
    weight_floor: Weight = 1e-6


def dash_log_weight(batch: Batch, usable: Tensor, settings: DashSettings) -> Tensor | None:
    """(B, all ranks' B) terms for the logits: people like the anchor count more, the anchor's own person less.

    `usable` marks the windows that hold anything to contrast. The others are no part of any mean.
    """
    if not settings.dash:
        return None
    person, site, sex, age = (ranks.gather(field) for field in (batch.person, batch.site, batch.sex, batch.age))
    usable = ranks.gather(usable)
    strangers = batch.person[:, None] != person

    def row_mean(values: Tensor, where: Tensor) -> Tensor:
        where = where & usable
        count = where.sum(1, keepdim=True)
        return torch.where(count > 0, torch.where(where, values, 0).sum(1, keepdim=True) / count, 1)

    def neutral_where_unknown(factor: Tensor, known: Tensor) -> Tensor:
        return torch.where(known, factor, row_mean(factor, known & strangers))

    def likeness(own: Tensor, everyone: Tensor, same: float, other: float) -> Tensor:
        factor = torch.where(own[:, None] == everyone, same, other)
        return neutral_where_unknown(factor, (own[:, None] >= 0) & (everyone >= 0))

    age_gap = (batch.age[:, None] - age).abs()
    weight = (
        neutral_where_unknown((-age_gap / settings.age_scale).exp(), age_gap.isfinite())
        * likeness(batch.sex, sex, settings.same_sex, settings.other_sex)
        * likeness(batch.site, site, settings.same_site, settings.other_site)
    ) + settings.weight_floor
    log_weight = (weight / row_mean(weight, strangers)).log() - ~strangers * (settings.margin / settings.temperature)
    columns = torch.arange(len(person), device=person.device)
    positives = columns[: len(batch.person), None] + ranks.rank() * len(batch.person)
    return log_weight.masked_fill(columns == positives, 0)
