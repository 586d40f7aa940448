"""Rotary attention on short sequences for a CPU, where PyTorch's fused attention and strided elementwise work are slow.

It takes a cache-sized block of sequences at a time, and rotates by a batched product with one matrix per position.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from .backend import SHUT_OUT
from .rotation import rotary_table

LONGEST_BLOCKED = 64
ELEMENTS_PER_THREAD = 2**17  # of a block's queries


def blocked_attention(qkv: Tensor, key_valid: Tensor | None) -> Tensor:
    if key_valid is not None and key_valid.all():  # on a CPU, asking waits for nothing
        key_valid = None
    with torch.autocast("cpu", enabled=False):
        return _BlockedAttention.apply(qkv, key_valid, torch.is_grad_enabled() and qkv.requires_grad)


@cache
@torch.inference_mode(False)  # training may follow
def _rotations(length: int, size: int, device: torch.device) -> Tensor:
    """(T, D, D). Queries and keys each take half of the scores' scale from it."""
    cos, sin = (x.diag_embed() for x in (rotary_table(length, size, torch.float32, device) * size**-0.25).chunk(2, -1))
    return torch.cat([torch.cat([cos, sin], 2), torch.cat([-sin, cos], 2)], 1)


def _by_head(x: Tensor) -> Tensor:
    """(B, T, H, D) -> (B x H, T, D)"""
    return x.transpose(1, 2).flatten(0, 1).float()


def _rotated_by_head(x: Tensor, rotations: Tensor) -> Tensor:
    return torch.bmm(x.transpose(0, 1).flatten(1, 2).float(), rotations).transpose(0, 1)


def _store(target: Tensor, by_head: Tensor) -> None:
    target.copy_(by_head.unflatten(0, (len(target), -1)).transpose(1, 2))


class _BlockedAttention(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cpu")
    def forward(ctx: Any, qkv: Tensor, key_valid: Tensor | None, training: bool) -> Tensor:
        batch, length, _, heads, size = qkv.shape
        block = max(1, ELEMENTS_PER_THREAD * torch.get_num_threads() // (length * heads * size))
        ctx.blocks = [slice(start, start + block) for start in range(0, batch, block)]
        rotations = _rotations(length, size, qkv.device)
        out, saved = qkv.new_empty(batch, length, heads, size), [rotations]
        for rows in ctx.blocks:
            q, k, v = qkv[rows].unbind(2)
            if key_valid is not None:
                k, v = (x.where(key_valid[rows, :, None, None], 0) for x in (k, v))
            q, k, v = _rotated_by_head(q, rotations), _rotated_by_head(k, rotations), _by_head(v)
            scores = torch.bmm(q, k.mT)
            if key_valid is None:
                weights = scores.softmax(-1)
            else:  # the product gives zeros where no key is valid
                valid = key_valid[rows, None].repeat_interleave(heads, 0).float()
                weights = scores.add_(1 - valid, alpha=SHUT_OUT).softmax(-1).mul_(valid)
            _store(out[rows], torch.bmm(weights, v))
            if training:
                saved += [q, k, v, weights]
        ctx.save_for_backward(*saved)
        return out

    @staticmethod
    @torch.amp.custom_bwd(device_type="cpu")
    @once_differentiable
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        rotations, *saved = ctx.saved_tensors
        grad_qkv = grad_out.new_empty(*grad_out.shape[:2], 3, *grad_out.shape[2:])
        for index, rows in enumerate(ctx.blocks):
            q, k, v, weights = saved[4 * index : 4 * index + 4]
            grad = _by_head(grad_out[rows]).contiguous()
            grad_scores = torch.ops.aten._softmax_backward_data(torch.bmm(grad, v.mT), weights, -1, weights.dtype)
            for part, rotated in enumerate((torch.bmm(grad_scores, k), torch.bmm(grad_scores.mT, q))):
                _store(grad_qkv[rows, :, part], torch.bmm(rotated.transpose(0, 1), rotations.mT).transpose(0, 1))
            _store(grad_qkv[rows, :, 2], torch.bmm(weights.mT, grad))
        return grad_qkv, None, None
