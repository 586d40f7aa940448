"""The hybrid recipe's fixed summaries with nothing learned, as a baseline for any model."""

import torch
from torch import Tensor, nn

from pysleep.data.batch import Batch
from pysleep.models.summarisers import Full
from pysleep.recipes.config import RecipeConfig
from pysleep.recipes.inputs import Given
from pysleep.recipes.recipe import Recipe

_LIVE_WINDOW = 16  # before the lookahead. What lies further back is in the trends.


class FixedSummaries(Recipe):
    def __init__(self, config: RecipeConfig, modalities: Given = None) -> None:
        super().__init__(config, modalities)
        self.summarisers = {name: Full(bool(each.fast), bool(each.level)) for name, each in self.inputs.items()}
        self.encoders.update({name: _Epochs(each) for name, each in self.summarisers.items()})
        self.nothing = nn.Parameter(torch.empty(0))  # a model's device is that of its weights
        self.trends = Full.trends
        self.feature_width = self.fixed_width = Full.feature_width + Full.trends.added

    @classmethod
    def beside(cls, network: Recipe, lookahead: int | None) -> "FixedSummaries":
        """Reading the same signals as `network`, for the same kind of head."""
        config = RecipeConfig(live_window=_LIVE_WINDOW + (lookahead or 0), fusion=network.config.fusion)
        return cls(config, network.inputs_of()).eval()

    def contextualise(self, modality: str, embeddings: Tensor, valid: Tensor) -> Tensor:
        return self.summarisers[modality].features(embeddings, valid)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        raise TypeError("Fixed summaries have nothing to train.")


class _Epochs(nn.Module):
    def __init__(self, summariser: Full) -> None:
        super().__init__()
        self.summariser = summariser

    def forward(self, epochs: Tensor) -> Tensor:
        return self.summariser.of_epochs(epochs)
