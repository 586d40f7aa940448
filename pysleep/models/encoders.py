"""Epoch encoders: (epochs, channels, samples) to one embedding an epoch."""

import math
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pysleep.io.clock import EPOCH_SECONDS
from pysleep.models.blocks import block
from pysleep.models.roformer import LayerSpec, RoFormer

# Signals have unit spread, so this is 50 dB down: under what bf16 and most amplifiers resolve.
POWER_FLOOR = 1e-5


@dataclass(frozen=True, kw_only=True)
class PatchSpec:
    """How an epoch is cut into patches, and what is kept beside each patch's spectrum."""

    rate: int
    seconds: float
    hop_seconds: float
    waveform: bool = False  # the samples themselves: the level and phase of a slow signal
    envelope: bool = False  # power over tenths of a second: the timing of heartbeats


class FilterBank(nn.Module):
    """A strided 1-D convolution, started as Hann-windowed sine and cosine pairs, then log power.

    It is written as one matrix product over patches, which is far faster than a convolution with one input channel.
    """

    def __init__(self, length: int) -> None:
        super().__init__()
        self.bands = length // 2
        phase = 2 * torch.pi * torch.outer(torch.arange(self.bands), torch.arange(length)) / length
        window = torch.hann_window(length)
        self.filters = nn.Parameter(torch.cat([phase.cos(), phase.sin()]) * window)
        # Filters of order one change by a small share at each optimiser step; the scale goes on the power.
        self.power_scale = 16 / length**2

    def forward(self, patches: Tensor) -> Tensor:
        """log(scaled power + floor) / 3 + 2, which is of order one, in few passes over memory."""
        response = F.linear(patches, self.filters).float()
        cosine, sine = (response * response).chunk(2, -1)
        log_power = (cosine + sine).add_(POWER_FLOOR / self.power_scale).log()
        return log_power.mul_(1 / 3).add_(2 + math.log(self.power_scale) / 3)


class PatchEncoder(nn.Module):
    """Filter bank patches, a RoFormer over them, and their mean."""

    def __init__(self, patches: PatchSpec, channels: int, spec: LayerSpec, layers: int) -> None:
        super().__init__()
        self.patches = patches
        self.length = round(patches.seconds * patches.rate)
        self.hop = round(patches.hop_seconds * patches.rate)
        self.tokens = 1 + (EPOCH_SECONDS * patches.rate - self.length) // self.hop
        self.envelope_samples = max(2, patches.rate // 10)
        self.bank = FilterBank(self.length)
        features = self.bank.bands + self.length * patches.waveform
        if patches.envelope:
            features += self.length // self.envelope_samples
        self.embed = nn.Linear(channels * features, spec.width)
        self.roformer = RoFormer(spec, layers, pool=True)

    def forward(self, epochs: Tensor) -> Tensor:
        return self.roformer(self._tokenize(epochs))

    @block
    def _tokenize(self, epochs: Tensor) -> Tensor:
        patches = epochs.unfold(-1, self.length, self.hop).transpose(1, 2).contiguous()  # (N, patches, C, length)
        features = [self.bank(patches)]
        if self.patches.waveform:
            features.append(patches)
        if self.patches.envelope:
            tenths = patches.unfold(-1, self.envelope_samples, self.envelope_samples)
            features.append((tenths.amax(-1) - tenths.amin(-1)).log1p())
        joined = torch.cat(features, -1) if len(features) > 1 else features[0]
        return self.embed(joined.flatten(2))


class MLPTokenizer(nn.Module):
    """sleep2vec's tokenizer: two layers and a linear shortcut on the raw epoch."""

    def __init__(self, samples: int, width: int, dropout: float) -> None:
        super().__init__()
        self.mlp = nn.Sequential(
            nn.Linear(samples, 2 * width), nn.SiLU(), nn.Linear(2 * width, width), nn.Dropout(dropout)
        )
        self.shortcut = nn.Linear(samples, width)
        self.norm = nn.LayerNorm(width)

    def forward(self, epochs: Tensor) -> Tensor:
        samples = epochs.flatten(1)
        return self.norm(self.mlp(samples) + self.shortcut(samples))


def projection_head(*widths: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for fan_in, fan_out in pairwise(widths):
        layers += [nn.Linear(fan_in, fan_out), nn.GELU()]
    return nn.Sequential(*layers[:-1])
