"""A model on disk: config.json and model.safetensors. Nothing is pickled."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors.torch import load
from torch import Tensor, nn

from pysleep.errors import InputError
from pysleep.files import read_bytes, replacing
from pysleep.format1 import migrate_model
from pysleep.inference.provenance import Provenance
from pysleep.inference.subjects import SeenSubjects
from pysleep.io.modality import Modality
from pysleep.models.heads import Head, Task
from pysleep.recipes import RECIPES
from pysleep.recipes.recipe import Recipe
from pysleep.training.run_folder import serialised

FORMAT = 2
DESCRIPTION, WEIGHTS = "config.json", "model.safetensors"
_SPREAD = "spreads."


def write_model(
    folder: Path,
    network: Recipe,
    head: Head | None,
    subjects: SeenSubjects,
    provenance: Provenance | None,
    overwrite: bool,
) -> None:
    if folder.is_file() or (not overwrite and any((folder / name).exists() for name in (DESCRIPTION, WEIGHTS))):
        raise InputError(f"{folder} already exists. Choose another folder, or ask to overwrite it.")
    spreads = {_SPREAD + name: tensor for name, tensor in (provenance.spreads if provenance else {}).items()}
    weights = serialised(_joined(network, head).state_dict() | spreads)
    checksum = hashlib.sha256(weights).hexdigest()
    description = {
        "format": FORMAT,
        "recipe": network.name,
        "class": type(network).__name__,
        "modalities": [asdict(modality) for modality in network.inputs.values()],
        "config": asdict(network.config),
        "head": head and {"task": asdict(head.task), "modalities": head.modalities, "fusion": head.fusion.kind},
        "provenance": provenance and provenance.to_json(),
        "subjects": subjects.to_json(),
        "weights_sha256": checksum,
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Two files cannot be replaced at once. The new description waits under the name of its weights, where a
        # reader finds it if we are killed after they have taken their place.
        waiting = _waiting_description(folder, checksum)
        with replacing(waiting) as draft:
            draft.write_text(json.dumps(description | {"sha256": _digest(description)}, indent=2) + "\n")
        with replacing(folder / WEIGHTS) as draft:
            draft.write_bytes(weights)
        waiting.replace(folder / DESCRIPTION)
        for left_by_a_kill in folder.glob(".config-*.json"):
            left_by_a_kill.unlink()
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror or error}") from error


def read_model(folder: Path, given: type[Recipe] | None) -> tuple[Recipe, Head | None, SeenSubjects, Provenance | None]:
    if (folder / "run.json").is_file() and not (folder / DESCRIPTION).exists():
        raise InputError(f"{folder} is a run that has not finished, so it has no model yet. Resume `pretrain` first.")
    for name in (DESCRIPTION, WEIGHTS):
        if not (folder / name).is_file():
            raise InputError(f"{folder} is not a saved model: there is no {name} in it.")
    weights = read_bytes(folder / WEIGHTS)
    checksum = hashlib.sha256(weights).hexdigest()
    waiting = _waiting_description(folder, checksum)
    description = _read_description(waiting if waiting.exists() else folder / DESCRIPTION)
    if checksum != description["weights_sha256"]:
        raise InputError(f"{folder / WEIGHTS} is truncated or altered: it does not match its checksum.")

    recipe = _saved_recipe(folder, description, given)
    # The back end suited the machine that trained it.
    config = recipe.Config.from_settings(description["config"] | {"backend": "auto"})
    # Not on the meta device: that imports torch's compiler, which takes longer than drawing the weights does.
    network, head = recipe.untrained(config, [Modality(**each) for each in description["modalities"]]), None
    if stored := description["head"]:
        head = Head(Task.from_json(stored["task"]), stored["modalities"], network.feature_width, stored["fusion"])
    tensors = load(weights)
    spreads = {name.removeprefix(_SPREAD): tensors.pop(name) for name in list(tensors) if name.startswith(_SPREAD)}
    _load_weights(folder, _joined(network, head), tensors)
    provenance = description["provenance"] and Provenance(**description["provenance"], spreads=spreads)
    return network, head, SeenSubjects.from_json(description["subjects"]), provenance


def _waiting_description(folder: Path, weights_checksum: str) -> Path:
    return folder / f".config-{weights_checksum[:16]}.json"


def _read_description(path: Path) -> dict[str, Any]:
    content = read_bytes(path)
    try:
        description = dict(json.loads(content))
        version = int(description["format"])
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or does not describe a pysleep model.") from error
    if version > FORMAT:
        raise InputError(
            f"{path.parent} has model format {version}, and this pysleep reads up to {FORMAT}. Upgrade it."
        )
    if description.pop("sha256", None) != _digest(description):
        raise InputError(f"{path} has been altered: it does not match its checksum.")
    return migrate_model(description) if version == 1 else description


def _saved_recipe(folder: Path, description: dict[str, Any], given: type[Recipe] | None) -> type[Recipe]:
    """A folder never decides what is imported, so a class from outside the package has to be given."""
    name, wanted = description["recipe"], description["class"]
    recipe = given or RECIPES.get(name)
    if recipe is None or (recipe.name, recipe.__name__) != (name, wanted):
        called = "" if name == wanted else f" (named {name!r})"
        instead = f", and not with {given.__name__} (named {given.name!r})" if given else ""
        advice = f"Import that class, and open the model with pysleep.load(folder, recipe={wanted})."
        raise InputError(f"{folder} was made with the recipe class {wanted}{called}{instead}. {advice}")
    return recipe


def _load_weights(folder: Path, modules: nn.Module, tensors: dict[str, Tensor]) -> None:
    try:
        # Copied and not assigned, which would untie weights that a recipe shares.
        modules.eval().load_state_dict(tensors)
    except RuntimeError as error:
        raise InputError(f"{folder} does not fit its recipe's class, which has changed since: {error}") from None


def _joined(network: Recipe, head: Head | None) -> nn.ModuleDict:
    return nn.ModuleDict({"network": network} | ({"head": head} if head else {}))


def _digest(description: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()
