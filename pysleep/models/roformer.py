"""A pre-norm transformer with rotary positions, used inside epochs and across them."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from pysleep.models.blocks import block
from pysleep.ops import rotary_attention


@dataclass(frozen=True, kw_only=True)
class LayerSpec:
    width: int
    heads: int
    feed_forward: int
    dropout: float
    backend: str = "auto"
    checkpointing: bool = False


def add_with_dropout(x: Tensor, update: Tensor, rate: float) -> Tensor:
    if rate == 0:
        return x + update
    if not x.is_cpu or torch.compiler.is_compiling():
        return x + F.dropout(update, rate)
    # On a CPU torch draws 64 bits for each element, and keeps a float of it for the backward pass. 16 and a bool do.
    words = torch.empty(-(-update.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    dropped = min(round(rate * 2**16), 2**16 - 1)
    keep = words.view(torch.int16)[: update.numel()].view(update.shape) >= dropped - 2**15
    return x.addcmul(update, keep.view(torch.uint8), value=1 / (1 - dropped / 2**16))


class Layer(nn.Module):
    def __init__(self, spec: LayerSpec) -> None:
        super().__init__()
        self.spec = spec
        self.attention_norm = nn.LayerNorm(spec.width)
        self.qkv = nn.Linear(spec.width, 3 * spec.width)
        self.out = nn.Linear(spec.width, spec.width)
        self.feed_forward_norm = nn.LayerNorm(spec.width)
        self.up = nn.Linear(spec.width, spec.feed_forward)
        self.down = nn.Linear(spec.feed_forward, spec.width)

    @block
    def forward(self, x: Tensor, valid: Tensor | None, pool: bool) -> Tensor:
        if self.spec.checkpointing and torch.is_grad_enabled():
            return checkpoint(self._attend_and_feed, x, valid, pool, use_reentrant=False)
        return self._attend_and_feed(x, valid, pool)

    def _attend_and_feed(self, x: Tensor, valid: Tensor | None, pool: bool) -> Tensor:
        dropout = self.spec.dropout if self.training else 0
        qkv = self.qkv(self.attention_norm(x)).unflatten(-1, (3, self.spec.heads, -1))
        x = add_with_dropout(x, self.out(rotary_attention(qkv, valid, backend=self.spec.backend).flatten(2)), dropout)
        hidden = F.gelu(self.up(self.feed_forward_norm(x)))
        if pool:  # a mean commutes with the last linear map, which then runs once instead of once a token
            x, hidden = x.mean(1), hidden.mean(1)
        return add_with_dropout(x, self.down(hidden), dropout)


class RoFormer(nn.Module):
    """(B, T, width) to the same, or with `pool` to its mean over T. Invalid positions are never attended to."""

    def __init__(self, spec: LayerSpec, layers: int, pool: bool = False) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Layer(spec) for _ in range(layers))
        self.norm = nn.LayerNorm(spec.width)
        self.pool = pool

    def forward(self, x: Tensor, valid: Tensor | None = None) -> Tensor:
        for depth, layer in enumerate(self.layers, start=1):
            x = layer(x, valid, self.pool and depth == len(self.layers))
        return self.norm(x)
