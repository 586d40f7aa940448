"""Copy the inputs into the padded layout that the loops read."""

import triton
import triton.language as tl
from torch import Tensor

from ..launching import launch
from ..tiles import LOG2_E
from .layout import ROWS_PER_PROGRAM, Saved, input_tile, padded_sizes, unit_tile

SMALLEST_NORM = tl.constexpr(1e-12)  # as in torch.nn.functional.normalize
LARGEST_WEIGHT = tl.constexpr(60_000.0)  # fits float16, and is as good as infinite in an exponent


@triton.jit
def _pad_weights_kernel(
    log_weight: tl.tensor,
    weights: tl.tensor,
    a_count: tl.tensor,
    b_count: tl.tensor,
    A_ROWS: tl.constexpr,
    B_ROWS: tl.constexpr,
    OWN: tl.constexpr,
) -> None:
    """Write `log_weight` in base 2 and padded, then its transpose, so that either side reads it in wide loads."""
    anchors = (tl.program_id(0) * OWN + tl.arange(0, OWN)).to(tl.int64)[:, None]
    keys = (tl.program_id(1) * OWN + tl.arange(0, OWN)).to(tl.int64)[None, :]
    tile = tl.load(log_weight + anchors * b_count + keys, (anchors < a_count) & (keys < b_count), other=0.0)
    tile = tl.clamp(tile.to(tl.float32) * LOG2_E, -LARGEST_WEIGHT, LARGEST_WEIGHT, tl.PropagateNan.ALL)
    tl.store(weights + anchors * B_ROWS + keys, tile.to(weights.dtype.element_ty))
    tl.store(weights + A_ROWS * B_ROWS + keys * A_ROWS + anchors, tile.to(weights.dtype.element_ty))


@triton.jit(do_not_specialize=["a_count", "b_count", "length"])
def _normalise_kernel(
    a: tl.tensor,
    b: tl.tensor,
    a_valid: tl.tensor,
    b_valid: tl.tensor,
    units: tl.tensor,
    bias: tl.tensor,
    inverse_norm: tl.tensor,
    log_scale: tl.tensor,
    miss: tl.tensor,
    a_count: tl.tensor,
    b_count: tl.tensor,
    length: tl.tensor,
    A_ROWS: tl.constexpr,
    B_ROWS: tl.constexpr,
    SIZE: tl.constexpr,
    WIDTH: tl.constexpr,
    OWN: tl.constexpr,
) -> None:
    t = tl.program_id(0) % length
    start = tl.program_id(0) // length * OWN
    slots = start + tl.arange(0, OWN)
    places = t.to(tl.int64) * (A_ROWS + B_ROWS) + slots
    in_a = start < A_ROWS
    rows = tl.where(in_a, start, start - A_ROWS) + tl.arange(0, OWN)
    valid = rows < tl.where(in_a, a_count, b_count)
    in_mask = rows.to(tl.int64) * length + t
    if a_valid is not None:
        valid &= tl.load(a_valid + in_mask, mask=valid & (slots < A_ROWS), other=1) != 0
    if b_valid is not None:
        valid &= tl.load(b_valid + in_mask, mask=valid & (slots >= A_ROWS), other=1) != 0
    offsets, mask = input_tile(rows, valid, t, length, SIZE, WIDTH)
    x = tl.load((a if in_a else b) + offsets, mask, other=0.0).to(tl.float32)  # (OWN, WIDTH)

    inverse = tl.where(valid, 1 / tl.maximum(tl.sqrt(tl.sum(x * x, 1)), SMALLEST_NORM), 0.0)
    tl.store(units + unit_tile(places, WIDTH), (x * inverse[:, None]).to(units.dtype.element_ty))
    tl.store(bias + places, tl.where(valid, 0.0, float("-inf")))
    tl.store(inverse_norm + places, inverse)
    tl.store(log_scale + places, float("-inf"))
    tl.store(miss + places, 0.0)


def prepare(
    saved: Saved, a: Tensor, b: Tensor, log_weight: Tensor | None, a_valid: Tensor | None, b_valid: Tensor | None
) -> None:
    """Fill all of `saved` but `share`, as if no anchor counted."""
    _, units, weights, *per_row = saved
    a_rows, b_rows, width = padded_sizes(a, b).values()
    _, length, size = a.shape
    sizes = {"a_count": len(a), "b_count": len(b), "A_ROWS": a_rows, "B_ROWS": b_rows, "OWN": ROWS_PER_PROGRAM}
    a_blocks, b_blocks = a_rows // ROWS_PER_PROGRAM, b_rows // ROWS_PER_PROGRAM
    if log_weight is not None:
        launch(_pad_weights_kernel, (a_blocks, b_blocks), log_weight, weights, **sizes)
    sizes |= {"length": length, "SIZE": size, "WIDTH": width}
    grid = (length * (a_blocks + b_blocks),)
    launch(_normalise_kernel, grid, a, b, a_valid, b_valid, units, *per_row, **sizes)
