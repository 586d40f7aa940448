"""The last step of both losses: add up the programs' sums and counts in a fixed order."""

import triton
import triton.language as tl
from torch import Tensor

from .launching import launch, padded_width

MAX_BLOCK = 4096


@triton.jit(do_not_specialize=["size"])
def _reduce_kernel(
    partials: tl.tensor,
    loss: tl.tensor,
    share: tl.tensor,
    size: tl.tensor,
    MEAN: tl.constexpr,
    BLOCK: tl.constexpr,
    STEPS: tl.constexpr,
) -> None:
    sums = tl.full([BLOCK], 0, tl.float32)
    counts = tl.full([BLOCK], 0, tl.float32)
    for step in range(STEPS):
        index = step * BLOCK + tl.arange(0, BLOCK)
        sums += tl.load(partials + index, mask=index < size, other=0.0)
        counts += tl.load(partials + size + index, mask=index < size, other=0.0)
    factor = 1 / tl.maximum(tl.sum(counts), 1.0) if MEAN else 1.0
    tl.store(loss, tl.sum(sums) * factor)
    tl.store(share, factor)


def reduce(partials: Tensor, loss: Tensor, share: Tensor, mean: bool) -> None:
    """From (2, programs) sums and counts, write the loss and the share of it that each counted term has."""
    size = partials.shape[1]
    span = padded_width(size)
    block = min(span, MAX_BLOCK)
    launch(_reduce_kernel, (1,), partials, loss, share, size, mean, block, span // block, num_warps=8)
