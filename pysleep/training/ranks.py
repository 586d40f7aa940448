"""What a loss needs so that several ranks compute what one process would on the joined batch."""

import torch
from torch import Tensor
from torch import distributed as dist


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def count() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


# An op, so that the compiler leaves it whole: traced as an autograd.Function, torch 2.11 gives it wrong gradients.
@torch.library.custom_op("pysleep::sum_over_ranks", mutates_args=())
def _sum(tensor: Tensor) -> Tensor:
    summed = tensor.clone(memory_format=torch.contiguous_format)
    dist.all_reduce(summed)
    return summed


_sum.register_fake(lambda tensor: tensor.new_empty(tensor.shape))
_sum.register_autograd(lambda _, gradient: _sum(gradient))


def total(tensor: Tensor) -> Tensor:
    """The sum over ranks."""
    return _sum(tensor) if count() > 1 else tensor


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
