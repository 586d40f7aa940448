"""The ops as one would write them in stock PyTorch, sharing no code with the package.

In float64 they are the tests' oracle, in a lower precision the measure of fair error, and compiled they are the
benchmarks' baselines.
"""

import torch
from torch.nn import functional


def angles(length, size, dtype, device):
    frequency = 10_000.0 ** (-torch.arange(0, size, 2, dtype=torch.float64, device=device) / size)
    angle = torch.outer(torch.arange(length, dtype=torch.float64, device=device), frequency).repeat(1, 2)[:, None]
    return angle.cos().to(dtype), angle.sin().to(dtype)


def plain_attention(q, k, v, key_valid):
    scores = q @ k.mT * q.shape[-1] ** -0.5
    if key_valid is not None:
        scores = scores.masked_fill(~key_valid[:, None, None], torch.finfo(scores.dtype).min)
    return scores.softmax(-1) @ v


def rotary_attention(qkv, key_valid=None, attend=plain_attention, table=None):
    cos, sin = table or angles(qkv.shape[1], qkv.shape[4], qkv.dtype, qkv.device)
    q, k, v = qkv.unbind(2)
    half = qkv.shape[4] // 2
    q, k = (x * cos + torch.cat([-x[..., half:], x[..., :half]], -1) * sin for x in (q, k))
    return attend(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), key_valid).transpose(1, 2)


def weighted_info_nce(a, b, temperature, log_weight=None, valid=None, key_valid=None, offset=0, symmetric=False):
    """`valid` and `key_valid` come together or not at all."""
    rows = a.shape[0]
    a, b = (functional.normalize(x, dim=-1).transpose(0, 1) for x in (a, b))
    logits = (a @ b.mT).to(torch.promote_types(a.dtype, torch.float32)) / temperature

    def one_way(logits, usable):
        if log_weight is not None:
            logits = logits + log_weight
        if usable is not None:
            logits = logits.masked_fill(~usable.T[:, None], -1e9)
        losses = logits.logsumexp(-1) - logits.diagonal(offset, 1, 2)
        if usable is None:
            return losses.mean()
        counted = (valid & key_valid[offset : offset + rows]).T
        return (losses * counted).sum() / counted.sum().clamp(min=1)

    loss = one_way(logits, key_valid)
    return (loss + one_way(logits.mT, valid)) / 2 if symmetric else loss


def masked_l1(prediction, target, mask):
    errors = (prediction - target).abs().to(torch.promote_types(prediction.dtype, torch.float32))
    return (errors.mean(-1) * mask).sum() / mask.sum().clamp(min=1)
