"""A model on disk: config.json and model.safetensors. Nothing is pickled."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors.torch import load, save
from torch import nn

from pysleep.data.normaliser import ABSOLUTE_SCALES, TRAILING_EPOCHS
from pysleep.errors import InputError
from pysleep.files import read_bytes, replacing
from pysleep.inference.subjects import SeenSubjects
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.models.heads import Head, Output, Task
from pysleep.recipes import find_recipe
from pysleep.recipes.recipe import CLIP, Recipe

FORMAT = 1
DESCRIPTION, WEIGHTS = "config.json", "model.safetensors"


def write_model(folder: Path, network: Recipe, head: Head | None, subjects: SeenSubjects, overwrite: bool) -> None:
    if folder.is_file() or (not overwrite and any((folder / name).exists() for name in (DESCRIPTION, WEIGHTS))):
        raise InputError(f"{folder} already exists. Choose another folder, or ask to overwrite it.")
    weights = save({name: tensor.cpu().contiguous() for name, tensor in _joined(network, head).state_dict().items()})
    description = {
        "format": FORMAT,
        "recipe": network.name,
        "modalities": network.modalities,
        "config": asdict(network.config),
        "preprocessing": _preprocessing(network),
        "head": head and {"task": asdict(head.task), "modalities": head.modalities, "fusion": head.fusion.kind},
        "subjects": subjects.to_json(),
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Both are whole before either takes its place, and the description, which marks a model, goes last.
        with replacing(folder / DESCRIPTION) as description_file, replacing(folder / WEIGHTS) as weights_file:
            weights_file.write_bytes(weights)
            description_file.write_text(json.dumps(description | {"sha256": _digest(description)}, indent=2) + "\n")
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror or error}") from error


def read_model(folder: Path) -> tuple[Recipe, Head | None, SeenSubjects]:
    description = _read_description(folder)
    weights = read_bytes(folder / WEIGHTS)
    if hashlib.sha256(weights).hexdigest() != description["weights_sha256"]:
        raise InputError(f"{folder / WEIGHTS} is truncated or altered: it does not match its checksum.")

    recipe = find_recipe(description["recipe"])
    # The back end suited the machine that trained it.
    config = recipe.Config.from_settings(description["config"] | {"backend": "auto"})
    # Not on the meta device: that imports torch's compiler, which takes longer than drawing the weights does.
    network, head = recipe.untrained(config, description["modalities"]), None
    if stored := description["head"]:
        outputs = tuple(Output(output["name"], tuple(output["classes"])) for output in stored["task"]["outputs"])
        task = Task(**stored["task"] | {"outputs": outputs})
        head = Head(task, stored["modalities"], network.feature_width, stored["fusion"])
    if _digest(description["preprocessing"]) != _digest(_preprocessing(network)):
        raise InputError(f"{folder} needs preprocessing that this version of pysleep does not do.")
    _joined(network, head).eval().load_state_dict(load(weights), assign=True)
    return network, head, SeenSubjects.from_json(description["subjects"])


def _read_description(folder: Path) -> dict[str, Any]:
    path = folder / DESCRIPTION
    if (folder / "run.json").is_file() and not path.exists():
        raise InputError(f"{folder} is a run that has not finished, so it has no model yet. Resume `pretrain` first.")
    for name in (DESCRIPTION, WEIGHTS):
        if not (folder / name).is_file():
            raise InputError(f"{folder} is not a saved model: there is no {name} in it.")
    content = read_bytes(path)
    try:
        description = dict(json.loads(content))
        version = int(description["format"])
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or does not describe a pysleep model.") from error
    if version > FORMAT:
        raise InputError(f"{folder} has model format {version}, and this pysleep reads up to {FORMAT}. Upgrade it.")
    if description.pop("sha256", None) != _digest(description):
        raise InputError(f"{path} has been altered: it does not match its checksum.")
    return description


def _preprocessing(network: Recipe) -> dict[str, Any]:
    return {
        "epoch_seconds": EPOCH_SECONDS,
        "rates": network.rates(network.config, network.modalities),
        "normaliser": "each epoch less its mean, over the median standard deviation of valid epochs",
        "trailing_epochs": TRAILING_EPOCHS,
        "absolute_scales": ABSOLUTE_SCALES,
        "clip": CLIP,
    }


def _joined(network: Recipe, head: Head | None) -> nn.ModuleDict:
    return nn.ModuleDict({"network": network} | ({"head": head} if head else {}))


def _digest(description: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()
