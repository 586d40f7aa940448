"""Rotary positions: the table of angles, and splitting a packed qkv into rotated heads."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

ROTARY_BASE = 10_000.0
SMALLEST_TABLE = 256

RotateInto = Callable[[Tensor, Tensor, Tensor | None, Tensor | None, bool], None]


def _make_table(length: int, size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    exact = torch.float32 if device.type == "mps" else torch.float64
    frequency = ROTARY_BASE ** (torch.arange(0, size, 2, dtype=exact, device=device) / -size)
    angle = torch.arange(length, dtype=exact, device=device)[:, None] * frequency
    return torch.cat([angle.cos().to(dtype), angle.sin().to(dtype)], 1)


@cache
def _cached_table(length: int, size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Never evicted, since a CUDA graph may point at it, and never an inference tensor, since training may follow."""
    with torch.inference_mode(False):
        return _make_table(length, size, dtype, torch.device("cpu")).to(device)


def rotary_table(length: int, size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """(length, size): each position's cosines, then its sines."""
    if torch.compiler.is_compiling():
        return _make_table(length, size, dtype, device)
    return _cached_table(max(SMALLEST_TABLE, 1 << length.bit_length()), size, dtype, device)[:length]


def rotated_heads(qkv: Tensor, table: Tensor, key_valid: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """q, k and v, each (B, T, H, D), with q and k rotated and with zeros for masked keys and values."""
    q, k, v = qkv.unbind(2)
    if key_valid is not None:
        k, v = (x.where(key_valid[:, :, None, None], 0) for x in (k, v))
    cos, sin = table[:, None].chunk(2, -1)
    q, k = (torch.cat([x * cos - y * sin, y * cos + x * sin], -1) for x, y in (q.chunk(2, -1), k.chunk(2, -1)))
    return q, k, v


def rotate_into(target: Tensor, source: Tensor, table: Tensor | None, valid: Tensor | None, inverse: bool) -> None:
    """Copy (B, T, H, D), rotating if there is a table and zeroing the rows that are not valid."""
    if table is None:
        target.copy_(source)
    else:
        cos, sin = table[:, None].chunk(2, -1)
        swapped = torch.cat(source.chunk(2, -1)[::-1], -1)
        torch.mul(source, torch.cat([cos, cos], -1), out=target)
        target.addcmul_(swapped, torch.cat([-sin, sin], -1), value=-1 if inverse else 1)
    if valid is not None:
        target.masked_fill_(~valid[:, :, None, None], 0)


class RotatedHeads(torch.autograd.Function):
    """`rotated_heads` in few passes, for when no compiler fuses them: the gradient is written straight into place."""

    @staticmethod
    def forward(
        ctx: Any, qkv: Tensor, table: Tensor, key_valid: Tensor | None, rotate: RotateInto, heads_first: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        ctx.save_for_backward(table, key_valid)
        ctx.rotate, ctx.shape = rotate, qkv.shape
        batch, length, _, heads, size = qkv.shape

        def part(index: int, table: Tensor | None, valid: Tensor | None) -> Tensor:
            if heads_first:
                target = qkv.new_empty(batch, heads, length, size).transpose(1, 2)
            elif table is None and valid is None:
                return qkv[:, :, index]
            else:
                target = qkv.new_empty(batch, length, heads, size)
            rotate(target, qkv[:, :, index], table, valid, False)
            return target

        return part(0, table, None), part(1, table, key_valid), part(2, None, key_valid)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_q: Tensor, grad_k: Tensor, grad_v: Tensor) -> tuple[Tensor | None, ...]:
        table, key_valid = ctx.saved_tensors
        grad_qkv = grad_q.new_empty(ctx.shape)
        ctx.rotate(grad_qkv[:, :, 0], grad_q, table, None, True)
        ctx.rotate(grad_qkv[:, :, 1], grad_k, table, key_valid, True)
        ctx.rotate(grad_qkv[:, :, 2], grad_v, None, key_valid, True)
        return grad_qkv, None, None, None, None
