"""L1 over masked rows. Other rows are never read, and the backward pass reads one byte of sign, not two inputs."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .launching import launch, padded_width
from .reduction import reduce

ELEMENTS_PER_PROGRAM = 4096
MAX_COLUMNS = 1024


@triton.jit(do_not_specialize=["count"])
def _forward_kernel(
    prediction: tl.tensor,
    target: tl.tensor,
    mask: tl.tensor,
    signs: tl.tensor,
    partials: tl.tensor,
    count: tl.tensor,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    masked = tl.load(mask + rows, mask=rows < count, other=0) != 0
    errors = tl.full([ROWS, COLUMNS], 0, tl.float32)
    for start in range(0, WIDTH, COLUMNS):
        columns = start + tl.arange(0, COLUMNS)[None, :]
        offsets = rows[:, None] * WIDTH + columns
        wanted = masked[:, None] & (columns < WIDTH)
        error = tl.load(prediction + offsets, wanted, other=0.0).to(tl.float32)
        error -= tl.load(target + offsets, wanted, other=0.0).to(tl.float32)
        errors += tl.abs(error)
        tl.store(signs + offsets, tl.where(error > 0, 1, tl.where(error < 0, -1, 0)).to(tl.int8), wanted)
    tl.store(partials + tl.program_id(0), tl.sum(errors) / WIDTH)
    tl.store(partials + tl.num_programs(0) + tl.program_id(0), tl.sum(masked.to(tl.float32)))


@triton.jit(do_not_specialize=["count"])
def _backward_kernel(
    grad_loss: tl.tensor,
    share: tl.tensor,
    mask: tl.tensor,
    signs: tl.tensor,
    gradient: tl.tensor,
    count: tl.tensor,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    masked = tl.load(mask + rows, mask=rows < count, other=0) != 0
    slope = tl.load(grad_loss) * tl.load(share) / WIDTH
    for start in range(0, WIDTH, COLUMNS):
        columns = start + tl.arange(0, COLUMNS)[None, :]
        offsets = rows[:, None] * WIDTH + columns
        sign = tl.load(signs + offsets, masked[:, None] & (columns < WIDTH), other=0).to(tl.float32)
        present = (rows < count)[:, None] & (columns < WIDTH)
        tl.store(gradient + offsets, (sign * slope).to(gradient.dtype.element_ty), present)


def _plan(signs: Tensor) -> tuple[int, dict[str, Any]]:
    """The number of programs, and the arguments that both kernels take."""
    count, width = signs.shape
    columns = min(padded_width(width), MAX_COLUMNS)
    rows = ELEMENTS_PER_PROGRAM // columns
    return triton.cdiv(count, rows), {"count": count, "WIDTH": width, "ROWS": rows, "COLUMNS": columns}


def allocate_outputs(prediction: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The loss, each row's share of it, and the signs of the errors, which only masked rows fill."""
    loss, share = (prediction.new_empty((), dtype=torch.float32) for _ in range(2))
    return loss, share, prediction.new_empty(prediction.shape, dtype=torch.int8)


def forward(prediction: Tensor, target: Tensor, mask: Tensor, mean: bool) -> tuple[Tensor, Tensor, Tensor]:
    loss, share, signs = allocate_outputs(prediction)
    programs, settings = _plan(signs)
    partials = loss.new_empty(2, programs)
    launch(_forward_kernel, (programs,), prediction, target, mask, signs, partials, **settings)
    reduce(partials, loss, share, mean)
    return loss, share, signs


def backward(grad_loss: Tensor, share: Tensor, mask: Tensor, signs: Tensor, dtype: torch.dtype) -> Tensor:
    """The gradient of the prediction."""
    gradient = signs.new_empty(signs.shape, dtype=dtype)
    programs, settings = _plan(signs)
    launch(_backward_kernel, (programs,), grad_loss, share, mask, signs, gradient, **settings)
    return gradient
