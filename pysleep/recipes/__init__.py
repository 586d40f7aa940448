"""A file per method: its signals, sizes, sampling and loss."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import torch

from pysleep.errors import InputError
from pysleep.recipes.config import RecipeConfig
from pysleep.recipes.hybrid import Hybrid
from pysleep.recipes.omnisleep import OmniSleep
from pysleep.recipes.recipe import Recipe
from pysleep.recipes.sleep2vec import Sleep2Vec

RECIPES: dict[str, type[Recipe]] = {recipe.name: recipe for recipe in (Hybrid, OmniSleep, Sleep2Vec)}
DEFAULT_RECIPE = "hybrid"
DEFAULT_SIZE = "small"


def find_recipe(name: str) -> type[Recipe]:
    if name not in RECIPES:
        raise InputError(f"There is no recipe {name!r}. The recipes are: {', '.join(RECIPES)}.")
    return RECIPES[name]


def configure(name: str | None, size: str | None, settings: Mapping[str, Any]) -> tuple[type[Recipe], RecipeConfig]:
    """A recipe, and its config at a size with the user's settings on top."""
    recipe, size = find_recipe(name or DEFAULT_RECIPE), size or DEFAULT_SIZE
    if size not in recipe.SIZES:
        raise InputError(f"There is no size {size!r}. The sizes are: {', '.join(recipe.SIZES)}.")
    return recipe, recipe.Config.from_settings({**recipe.SIZES[size], **settings})


def reconfigure(
    network: Recipe, name: str | None, size: str | None, settings: Mapping[str, Any]
) -> tuple[type[Recipe], RecipeConfig]:
    """The config for training `network` further. Settings that would change its shape or its inputs are refused."""
    recipe = type(network)
    if name not in (None, recipe.name):
        raise InputError(f"The initial model's recipe is {recipe.name!r}, not {name!r}.")
    sized = asdict(configure(recipe.name, size, {})[1] if size else network.config)
    # The batch was cut to fit the earlier cohort and machine.
    sized["batch_size"] = max(sized["batch_size"], recipe.Config.batch_size)
    config = recipe.Config.from_settings({**sized, **settings})
    with torch.device("meta"):
        rebuilt = recipe(config, network.modalities)
    if _shape(rebuilt) != _shape(network):
        raise InputError("These settings, or this size, describe a different network from the initial model's.")
    return recipe, config


def _shape(network: Recipe) -> tuple[object, ...]:
    config = network.config
    weights = {name: tensor.shape for name, tensor in network.state_dict().items()}
    return weights, config.heads, config.fast_rate, config.slow_rate
