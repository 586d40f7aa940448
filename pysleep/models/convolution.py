"""Convolutions, which learn from a small cohort what attention needs a large one for. Each is a matrix product."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pysleep.io.clock import EPOCH_SECONDS
from pysleep.models.blocks import block


class Strided(nn.Module):
    """(N, length, channels) to (N, length / stride, width)."""

    def __init__(self, channels: int, width: int, kernel: int, stride: int) -> None:
        super().__init__()
        self.kernel, self.stride = kernel, stride
        self.linear, self.norm = nn.Linear(channels * kernel, width), nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        overlap, channels = self.kernel - self.stride, x.shape[2]
        padded = F.pad(x, (0, 0, overlap // 2, overlap - overlap // 2)).flatten(1)
        return F.gelu(self.norm(self.linear(padded.unfold(1, self.kernel * channels, self.stride * channels))))


class WaveformEncoder(nn.Module):
    """(epochs, parts, samples) of a slow signal to (epochs, width), keeping what happens when."""

    tokens = 7  # the activations of about so many tokens of a RoFormer layer

    def __init__(self, rate: int, parts: int, width: int, has_level: bool) -> None:
        super().__init__()
        # The changes of a level are small beside the swings of an oscillation.
        self.rate, self.gain = rate, 3.0 if has_level else 0.5
        self.stages = nn.Sequential(
            Strided(2 * parts, 3 * width // 8, 4 * rate, rate),
            Strided(3 * width // 8, 3 * width // 4, 6, 3),
            Strided(3 * width // 4, width, 4, 2),
        )
        self.join = nn.Linear(EPOCH_SECONDS // 6 * width, width)

    @block
    def forward(self, epochs: Tensor) -> Tensor:
        x, lag = self.gain * epochs[..., : EPOCH_SECONDS * self.rate], max(1, self.rate // 2)
        change = F.pad(x[..., lag:] - x[..., :-lag], (lag, 0))
        both = torch.cat([x - x.mean(-1, keepdim=True), 7 * change], 1)
        both = both.sign() * (2 * both.abs()).log1p()  # much as asinh, which is slow on a CPU
        return self.join(self.stages(both.mT).flatten(1))


class Neighbours(nn.Module):
    """Residual convolutions across epochs, each reaching twice as far as the one before. Invalid epochs are unseen."""

    def __init__(self, width: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Linear(3 * width, width), nn.LayerNorm(width)) for _ in range(layers)
        )

    @block
    def forward(self, x: Tensor, valid: Tensor) -> Tensor:
        for depth, layer in enumerate(self.layers):
            reach = 2 ** (depth % 4)
            padded = F.pad(torch.where(valid.unsqueeze(-1), x, 0), (0, 0, reach, reach))
            update = F.gelu(layer(torch.cat([padded[:, : -2 * reach], x, padded[:, 2 * reach :]], -1)))
            x = x + F.dropout(update, self.dropout, self.training)
        return x
