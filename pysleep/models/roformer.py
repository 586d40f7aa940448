"""A pre-norm transformer with rotary positions, used inside epochs and across them."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from pysleep.ops import rotary_attention


@dataclass(frozen=True, kw_only=True)
class LayerSpec:
    width: int
    heads: int
    feed_forward: int
    dropout: float
    backend: str = "auto"
    checkpointing: bool = False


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
        self.dropout = nn.Dropout(spec.dropout)

    def forward(self, x: Tensor, valid: Tensor | None, pool: bool) -> Tensor:
        qkv = self.qkv(self.attention_norm(x)).unflatten(-1, (3, self.spec.heads, -1))
        x = x + self.dropout(self.out(rotary_attention(qkv, valid, backend=self.spec.backend).flatten(2)))
        hidden = F.gelu(self.up(self.feed_forward_norm(x)))
        if pool:  # a mean commutes with the last linear map, which then runs once instead of once a token
            x, hidden = x.mean(1), hidden.mean(1)
        return x + self.dropout(self.down(hidden))


class RoFormer(nn.Module):
    """(B, T, width) to the same, or with `pool` to its mean over T. Invalid positions are never attended to."""

    def __init__(self, spec: LayerSpec, layers: int, pool: bool = False) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Layer(spec) for _ in range(layers))
        self.norm = nn.LayerNorm(spec.width)
        self.pool = pool
        self.checkpointing = spec.checkpointing

    def forward(self, x: Tensor, valid: Tensor | None = None) -> Tensor:
        for depth, layer in enumerate(self.layers, start=1):
            pool = self.pool and depth == len(self.layers)
            if self.checkpointing and torch.is_grad_enabled():
                x = checkpoint(layer, x, valid, pool, use_reentrant=False)
            else:
                x = layer(x, valid, pool)
        return self.norm(x)
