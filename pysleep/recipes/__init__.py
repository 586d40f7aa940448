"""A file per method: its signals, sizes, sampling and loss."""

import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

import torch

from pysleep.errors import InputError
from pysleep.io.modality import Modality
from pysleep.recipes.config import RecipeConfig
from pysleep.recipes.hybrid import Hybrid
from pysleep.recipes.omnisleep import OmniSleep
from pysleep.recipes.recipe import Recipe
from pysleep.recipes.sleep2vec import Sleep2Vec

RECIPES: dict[str, type[Recipe]] = {recipe.name: recipe for recipe in (Hybrid, OmniSleep, Sleep2Vec)}
DEFAULT_RECIPE = "hybrid"
DEFAULT_SIZE = "small"


def find_recipe(recipe: str | type[Recipe]) -> type[Recipe]:
    if isinstance(recipe, type) and issubclass(recipe, Recipe):
        return recipe
    if not (isinstance(recipe, str) and recipe in RECIPES):
        choices = f"The recipes are: {', '.join(RECIPES)}, or a subclass of pysleep.Recipe."
        raise InputError(f"There is no recipe {reprlib.repr(recipe)}. {choices}")
    return RECIPES[recipe]


def configure(
    name: str | type[Recipe] | None, size: str | None, settings: Mapping[str, Any]
) -> tuple[type[Recipe], RecipeConfig]:
    """A recipe, and its config at a size with the user's settings on top."""
    recipe = find_recipe(name or DEFAULT_RECIPE)
    if size is not None and size not in list(recipe.SIZES):
        raise InputError(f"There is no size {size!r}. The sizes are: {', '.join(recipe.SIZES)}.")
    return recipe, recipe.Config.from_settings({**recipe.SIZES.get(size or DEFAULT_SIZE, {}), **settings})


def reconfigure(
    network: Recipe, name: str | type[Recipe] | None, size: str | None, settings: Mapping[str, Any]
) -> tuple[type[Recipe], RecipeConfig]:
    """The config for training `network` further. Settings that would change its shape or its inputs are refused."""
    recipe = type(network)
    if name not in (None, recipe.name, recipe):
        raise InputError(f"The initial model's recipe is {recipe.name!r}, not {getattr(name, '__name__', name)!r}.")
    sized = asdict(network.config)
    if size and _shape(_rebuilt(network, configure(recipe, size, settings)[1])) != _shape(network):
        raise InputError(f"size={size!r} describes a different network from the initial model's.")
    # The batch was cut to fit the earlier cohort and machine.
    sized["batch_size"] = max(sized["batch_size"], recipe.Config.batch_size)
    config = recipe.Config.from_settings({**sized, **settings})
    if _shape(_rebuilt(network, config)) != _shape(network):
        raise InputError("These settings describe a different network from the initial model's.")
    return recipe, config


def require_same_inputs(network: Recipe, inputs: Iterable[Modality]) -> None:
    for name in (each.name for each in inputs if network.inputs.get(each.name, each) != each):
        raise InputError(f"The initial model reads {name} in another way. Pass that name alone, or rename yours.")


def _rebuilt(network: Recipe, config: RecipeConfig) -> Recipe:
    with torch.device("meta"):
        return type(network)(config, network.inputs_of())


def _shape(network: Recipe) -> tuple[object, ...]:
    config = network.config
    weights = {name: tensor.shape for name, tensor in network.state_dict().items()}
    return weights, config.heads, config.fast_rate, config.slow_rate
