"""Rotary positions: the table of angles, and splitting a packed qkv into rotated heads."""

from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

ROTARY_BASE = 10_000.0
SMALLEST_TABLE = 256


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


class RotatedHeads(torch.autograd.Function):
    """`rotated_heads` by a Triton kernel: one pass each way, with the gradients written straight into place."""

    @staticmethod
    def forward(ctx: Any, qkv: Tensor, table: Tensor, key_valid: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        from pysleep.kernels.rotation import rotate_into

        ctx.save_for_backward(table, key_valid)
        q, k, v = qkv.unbind(2)
        return (
            rotate_into(q.new_empty(q.shape), q, table, None),
            rotate_into(k.new_empty(k.shape), k, table, key_valid),
            v if key_valid is None else rotate_into(v.new_empty(v.shape), v, None, key_valid),
        )

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_q: Tensor, grad_k: Tensor, grad_v: Tensor) -> tuple[Tensor | None, ...]:
        from pysleep.kernels.rotation import rotate_into

        table, key_valid = ctx.saved_tensors
        grad_qkv = grad_q.new_empty(*grad_q.shape[:2], 3, *grad_q.shape[2:])
        rotate_into(grad_qkv[:, :, 0], grad_q, table, None, inverse=True)
        rotate_into(grad_qkv[:, :, 1], grad_k, table, key_valid, inverse=True)
        rotate_into(grad_qkv[:, :, 2], grad_v, None, key_valid)
        return grad_qkv, None, None
