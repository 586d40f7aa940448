"""Self-attention with rotary positions."""

import torch
from torch import Tensor
from torch.nn import functional


def rotary_attention(qkv: Tensor, key_valid: Tensor | None = None, backend: str = "auto") -> Tensor:
    _, length, _, _, size = qkv.shape
    exact = torch.promote_types(qkv.dtype, torch.float32)
    frequency = 10_000.0 ** (-torch.arange(0, size, 2, device=qkv.device, dtype=exact) / size)
    angle = torch.arange(length, device=qkv.device, dtype=exact)[:, None, None] * frequency
    cos, sin = angle.cos().to(qkv.dtype), angle.sin().to(qkv.dtype)
    q, k, v = qkv.unbind(2)
    mask = None
    if key_valid is not None:
        k, v = (x.where(key_valid[:, :, None, None], 0) for x in (k, v))
        mask = (key_valid | ~key_valid.any(1, keepdim=True))[:, None, None]
    q, k = (torch.cat([a * cos - b * sin, b * cos + a * sin], -1) for a, b in (q.chunk(2, -1), k.chunk(2, -1)))
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    return functional.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2)
