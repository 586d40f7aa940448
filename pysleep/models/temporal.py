"""Predicting masked epochs from the rest of their window."""

import torch
from torch import Tensor, nn

from pysleep.models.roformer import LayerSpec, RoFormer


class TemporalModel(nn.Module):
    """An encoder across epochs, whose output is used downstream, and a predictor that only pretraining uses."""

    def __init__(self, spec: LayerSpec, layers: int, predictor_layers: int, outputs: int) -> None:
        super().__init__()
        self.mask_token = nn.Parameter(0.02 * torch.randn(spec.width))
        self.encoder = RoFormer(spec, layers)
        self.predictor = RoFormer(spec, predictor_layers)
        self.output = nn.Linear(spec.width, outputs)

    def predict(self, embeddings: Tensor, valid: Tensor, mask: Tensor) -> Tensor:
        visible = torch.where(mask.unsqueeze(-1), self.mask_token, embeddings)
        return self.output(self.predictor(self.encoder(visible, valid), valid))
