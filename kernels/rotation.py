"""Rotary positions: loads and stores that rotate on the way, and a kernel that does only that.

`table` is (T, SIZE): a position's cosines, then its sines.
"""

import triton
import triton.language as tl
from torch import Tensor

from .launching import launch, padded_width
from .tiles import compute_once

ELEMENTS_PER_PROGRAM = 2048


@triton.jit
def _first_half(
    stride: tl.tensor, rows: tl.tensor, present: tl.tensor, SIZE: tl.constexpr, HALF: tl.constexpr
) -> tuple:
    columns = tl.arange(0, HALF)[None, :]
    return rows[:, None] * stride + columns, present[:, None] & (columns < SIZE // 2)


@triton.jit
def load_halves(
    source: tl.tensor, stride: tl.tensor, rows: tl.tensor, present: tl.tensor, SIZE: tl.constexpr, HALF: tl.constexpr
) -> tuple:
    offsets, mask = _first_half(stride, rows, present, SIZE, HALF)
    return tl.load(source + offsets, mask, other=0.0), tl.load(source + offsets + SIZE // 2, mask, other=0.0)


@triton.jit
def store_halves(
    target: tl.tensor,
    stride: tl.tensor,
    rows: tl.tensor,
    present: tl.tensor,
    first: tl.tensor,
    second: tl.tensor,
    SIZE: tl.constexpr,
    HALF: tl.constexpr,
) -> None:
    offsets, mask = _first_half(stride, rows, present, SIZE, HALF)
    tl.store(target + offsets, first.to(target.dtype.element_ty), mask)
    tl.store(target + offsets + SIZE // 2, second.to(target.dtype.element_ty), mask)


@triton.jit
def _turn(first: tl.tensor, second: tl.tensor, cos: tl.tensor, sin: tl.tensor) -> tuple:
    first, second, cos, sin = first.to(tl.float32), second.to(tl.float32), cos.to(tl.float32), sin.to(tl.float32)
    return first * cos - second * sin, second * cos + first * sin


@triton.jit
def load_rotated(
    source: tl.tensor,
    stride: tl.tensor,
    table: tl.tensor,
    rows: tl.tensor,
    present: tl.tensor,
    SIZE: tl.constexpr,
    HALF: tl.constexpr,
) -> tuple:
    first, second = load_halves(source, stride, rows, present, SIZE, HALF)
    cos, sin = load_halves(table, SIZE, rows, present, SIZE, HALF)
    first, second = _turn(first, second, cos, sin)
    return compute_once(first).to(source.dtype.element_ty), compute_once(second).to(source.dtype.element_ty)


@triton.jit
def store_unrotated(
    target: tl.tensor,
    stride: tl.tensor,
    table: tl.tensor,
    rows: tl.tensor,
    present: tl.tensor,
    first: tl.tensor,
    second: tl.tensor,
    SIZE: tl.constexpr,
    HALF: tl.constexpr,
) -> None:
    cos, sin = load_halves(table, SIZE, rows, present, SIZE, HALF)
    second, first = _turn(second, first, cos, sin)  # with the axes swapped, the same turn goes backwards
    store_halves(target, stride, rows, present, first, second, SIZE, HALF)


@triton.jit(do_not_specialize=["length"])
def _rotate_kernel(
    source: tl.tensor,
    target: tl.tensor,
    table: tl.tensor,
    valid: tl.tensor,
    source_strides: tl.tuple,
    target_strides: tl.tuple,
    length: tl.tensor,
    INVERSE: tl.constexpr,
    HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    HALF: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    blocks = (length + ROWS - 1) // ROWS
    head = (tl.program_id(0) % HEADS).to(tl.int64)
    rows = tl.program_id(0) // HEADS % blocks * ROWS + tl.arange(0, ROWS)
    sequence = (tl.program_id(0) // HEADS // blocks).to(tl.int64)
    source += sequence * source_strides[0] + head * source_strides[2]
    target += sequence * target_strides[0] + head * target_strides[2]
    present = rows < length
    wanted = present
    if valid is not None:
        wanted &= tl.load(valid + sequence * length + rows, mask=present, other=0) != 0
    rows = rows.to(tl.int64)
    first, second = load_halves(source, source_strides[1], rows, wanted, SIZE, HALF)
    if table is not None:
        cos, sin = load_halves(table, SIZE, rows, present, SIZE, HALF)
        first, second = _turn(first, second, cos, -sin if INVERSE else sin)
    store_halves(target, target_strides[1], rows, present, first, second, SIZE, HALF)


def rotate_into(
    target: Tensor, source: Tensor, table: Tensor | None, valid: Tensor | None, inverse: bool = False
) -> Tensor:
    """Copy (B, T, H, D) in one pass, rotating if there is a table and zeroing the rows that are not valid."""
    batch, length, heads, size = source.shape
    if source.stride(3) != 1:
        source = source.contiguous()
    half = padded_width(size // 2)
    rows = ELEMENTS_PER_PROGRAM // (2 * half)
    launch(
        _rotate_kernel,
        (batch * heads * triton.cdiv(length, rows),),
        source,
        target,
        table,
        valid,
        source.stride()[:3],
        target.stride()[:3],
        length,
        inverse,
        heads,
        size,
        half,
        rows,
    )
    return target
