"""What a loss needs so that several ranks compute what one process would on the joined batch."""

from typing import Any

import torch
from torch import Tensor
from torch import distributed as dist


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def count() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        total = tensor.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _Sum.forward(ctx, gradient)


def total(tensor: Tensor) -> Tensor:
    """The sum over ranks."""
    return _Sum.apply(tensor) if count() > 1 else tensor


def gather(rows: Tensor) -> Tensor:
    """Every rank's rows in rank order. Gradients flow back to the rank that made each row."""
    if count() == 1:
        return rows
    own = rows.to(torch.uint8) if rows.dtype == torch.bool else rows
    slots = [own if slot == rank() else torch.zeros_like(own) for slot in range(count())]
    return total(torch.cat(slots)).to(rows.dtype)


def mean(loss_sum: Tensor, terms: Tensor) -> Tensor:
    """This rank's share of a mean over all ranks' terms, scaled for the averaging of gradients. No terms give zero."""
    return loss_sum * count() / total(terms).clamp(min=1)


def uniform(rows: int, *shape: int, device: torch.device) -> Tensor:
    """This rank's rows of one random draw for the joined batch."""
    return torch.rand(rows * count(), *shape, device=device)[rank() * rows : (rank() + 1) * rows]
