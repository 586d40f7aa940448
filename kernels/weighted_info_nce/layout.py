"""The tensors that InfoNCE's kernels pass to each other, and the tiles that they work in.

The rows of `a`, then those of `b`, are normalised once into `units`: (T, ROWS, WIDTH), each side padded with zeros,
so that the inner loops load whole tiles with no masks. `bias` and the like are (T, ROWS), in the same order.
Half-precision units are float16 whatever the input, since a unit vector has no use for bfloat16's range.
"""

from math import inf
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..launching import Launch, Tiling, choose_launch, padded_width

PADDING = 128  # each side's rows are padded to a multiple of the largest tile
ROWS_PER_PROGRAM = 32  # in the kernels that only stream rows

LAUNCHES = [
    Launch(2, 1024, 128, Tiling(64, 64, 4, 2), Tiling(64, 64, 4, 2)),
    Launch(2, inf, 128, Tiling(128, 32, 4, 3), Tiling(64, 64, 4, 3)),
    Launch(2, inf, 256, Tiling(64, 32, 4, 2), Tiling(32, 32, 4, 2)),
    Launch(4, inf, 128, Tiling(32, 32, 4), Tiling(32, 32, 4)),
    Launch(4, inf, 256, Tiling(16, 32, 4), Tiling(16, 16, 4)),
]


class Saved(NamedTuple):
    """What the backward pass needs."""

    share: Tensor  # of the loss that each counted anchor has
    units: Tensor
    weights: Tensor  # log_weight and its transpose, padded; empty if there is none
    bias: Tensor  # 0 for a valid row, else -inf
    inverse_norm: Tensor  # 0 for an invalid row
    log_scale: Tensor  # -log2 of the sum over an anchor's keys; -inf for a row that is not a counted anchor
    miss: Tensor  # the probability that the row's pair gives to negatives, summed over the directions


def tilings(b: Tensor) -> Launch:
    return choose_launch(LAUNCHES, b, rows=len(b))


def padded_sizes(a: Tensor, b: Tensor) -> dict[str, Any]:
    a_rows, b_rows = ((x.shape[0] + PADDING - 1) // PADDING * PADDING for x in (a, b))
    return {"A_ROWS": a_rows, "B_ROWS": b_rows, "WIDTH": padded_width(a.shape[2])}


def allocate_outputs(a: Tensor, b: Tensor, weighted: bool) -> tuple[Tensor, Saved]:
    a_rows, b_rows, width = padded_sizes(a, b).values()
    dtype = torch.float32 if a.dtype == torch.float32 else torch.float16
    loss, share = (a.new_empty((), dtype=torch.float32) for _ in range(2))
    units = a.new_empty(a.shape[1], a_rows + b_rows, width, dtype=dtype)
    weights = units.new_empty(2 * a_rows * b_rows if weighted else 0)
    return loss, Saved(share, units, weights, *(loss.new_empty(units.shape[:2]) for _ in range(4)))


@triton.jit
def unit_tile(rows: tl.tensor, WIDTH: tl.constexpr) -> tl.tensor:
    return rows[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]


@triton.jit
def input_tile(
    rows: tl.tensor, wanted: tl.tensor, t: tl.tensor, length: tl.tensor, SIZE: tl.constexpr, WIDTH: tl.constexpr
) -> tuple:
    """Offsets and mask of some rows at step `t` in a (rows, T, SIZE) tensor."""
    columns = tl.arange(0, WIDTH)[None, :]
    return (rows.to(tl.int64) * length + t)[:, None] * SIZE + columns, wanted[:, None] & (columns < SIZE)


@triton.jit
def load_weights(weights: tl.tensor, rows: tl.tensor, columns: tl.tensor, stride: tl.tensor) -> tl.tensor:
    return tl.load(weights + rows.to(tl.int64) * stride + columns).to(tl.float32)
