"""Watching a pretraining run: the loss on people held out, and whether the embeddings collapse."""

import math
import warnings

import torch
from torch import Tensor
from torch.nn import functional as F

from pysleep.data.batch import Batch
from pysleep.data.windows import WindowSampler
from pysleep.errors import CollapseWarning, InputError
from pysleep.recipes.recipe import Recipe
from pysleep.training import ranks
from pysleep.training.run_folder import Record

COLLAPSED_SPREAD = 0.01
COLLAPSED_RANK = 1.2
_FEWEST_EPOCHS = 16


@torch.no_grad()
def check_recipe(network: Recipe, batch: Batch) -> None:
    """Say at the start what would otherwise fail in the loop, or only once the model is used."""
    name, terms = type(network).__name__, network(batch)
    if not (isinstance(terms, dict) and "loss" in terms and all(getattr(x, "ndim", 1) == 0 for x in terms.values())):
        raise InputError(f'{name}.forward must give a dict of scalar tensors, one of which is "loss".')
    for modality, (embeddings, valid) in network.encode_batch(batch).items():
        shape, wanted = network.contextualise(modality, embeddings, valid).shape, (*valid.shape, network.context_width)
        if shape != wanted:
            advice = "Set self.feature_width to the width of its features, which is the same for every modality."
            raise InputError(f"{name}.contextualise gives {tuple(shape)} for {modality}, and not {wanted}. {advice}")


def held_out_loss(network: Recipe, sampler: WindowSampler, device: torch.device, batches: int) -> Record:
    losses = [network(sampler(turn).map(lambda tensor: tensor.to(device)))["loss"] for turn in range(batches)]
    loss = float(ranks.total(torch.stack(losses).mean())) / ranks.count()
    return {"held_out_loss": loss} if math.isfinite(loss) else {}  # JSON has no NaN


def embedding_health(network: Recipe, sampler: WindowSampler, device: torch.device) -> Record:
    record: Record = {}
    for name, (embeddings, valid) in network.encode_batch(sampler(0).map(lambda tensor: tensor.to(device))).items():
        if valid.sum() >= _FEWEST_EPOCHS:
            learned = network.contextualise(name, embeddings, valid)[..., : network.config.width]
            spread, rank = spread_and_rank(learned[valid].float())
            record |= {f"spread/{name}": spread, f"rank/{name}": rank}
            if (spread < COLLAPSED_SPREAD or rank < COLLAPSED_RANK) and ranks.rank() == 0:
                message = f"The {name} embeddings have collapsed. Lower learning_rate, and check that signal."
                warnings.warn(message, CollapseWarning, stacklevel=1)
    return record


def spread_and_rank(embeddings: Tensor) -> tuple[float, float]:
    """The RMS distance of unit embeddings from their mean, and the exponential entropy of their singular values."""
    unit = F.normalize(embeddings, dim=-1)
    centred = (unit - unit.mean(0)).nan_to_num().cpu()
    singular = torch.linalg.svdvals(centred)
    rank = torch.special.entr(F.normalize(singular, p=1, dim=0)).sum().exp()
    return float(centred.square().sum(1).mean().sqrt()), float(rank)
