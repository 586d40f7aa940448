"""A researcher's own signals and recipe, written against the public names alone."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

import pysleep

PULSE = pysleep.Modality("pulse", kind="ppg", rate=32)
MOTION = pysleep.Modality("motion", labels=["AccX", "AccY", "AccZ"], rate=8)
RATES = {"Pleth": 64, "AccX": 25, "AccY": 25, "AccZ": 25}


@dataclass(frozen=True, kw_only=True)
class AgreementConfig(pysleep.RecipeConfig):
    width: int = 16
    heads: int = 2
    kernels: tuple[int, ...] = (9, 5)
    softness: float | None = None
    note: str = ""


class Agreement(pysleep.Recipe):
    """Pulse and motion learn to tell which epochs of a window go together. They share their last layer."""

    Config = AgreementConfig
    MODALITIES = (PULSE, MOTION)

    def __init__(self, config, modalities=None):
        super().__init__(config, modalities)
        shared = nn.Linear(config.width, config.width)
        for name, modality in self.inputs.items():
            layers, channels = [], len(modality.signals)
            for kernel in config.kernels:
                layers += [nn.Conv1d(channels, config.width, kernel, stride=2), nn.ReLU()]
                channels = config.width
            self.encoders[name] = nn.Sequential(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten(), shared)

    def forward(self, batch):
        (a, a_valid), (b, b_valid) = self.encode_batch(batch).values()
        logits = F.normalize(a, dim=-1) @ F.normalize(b, dim=-1).mT / (self.config.softness or 0.2)
        both = a_valid & b_valid
        right = logits.masked_fill(~both[:, None], -1e4).log_softmax(-1).diagonal(dim1=1, dim2=2)
        return {"loss": -torch.where(both, right, 0).sum() / both.sum().clamp(min=1)}


def wrist_night(seed, epochs=24):
    """{label: (samples, rate)} and the stages. Each stage has its own pulse rate and its own amount of movement."""
    rng = np.random.default_rng(seed)
    stages = rng.permutation(np.arange(epochs // 2) % 5).repeat(2)
    beats = np.cumsum((1.8 - 0.25 * stages).repeat(30 * 64)) / 64
    signals = {"Pleth": np.sin(2 * np.pi * beats) + rng.normal(0, 0.1, len(beats))}
    for label in ("AccX", "AccY", "AccZ"):
        signals[label] = rng.normal(0, (0.6 / 2.0**stages).repeat(30 * 25))
    return {label: (samples, RATES[label]) for label, samples in signals.items()}, stages
