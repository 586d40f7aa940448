"""The verbs that join the layers: from data and settings to a prepared cache or a pretrained model."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from pysleep.cohort.scan import scan
from pysleep.data.cache import Prepared, prepare_cache
from pysleep.devices import Device, pick_device
from pysleep.errors import InputError
from pysleep.files import user_path
from pysleep.inference.model import Model, load
from pysleep.inference.subjects import SeenSubjects
from pysleep.io.channels.montage import UNUSED
from pysleep.io.modality import MODALITIES, SOURCES
from pysleep.recipes import configure, reconfigure
from pysleep.recipes.config import RecipeConfig
from pysleep.recipes.pretraining import Pretraining, weights_digest
from pysleep.recipes.recipe import Recipe
from pysleep.training.curves import plot_curves
from pysleep.training.distributed import join_ranks, on_first_rank, require_agreement
from pysleep.training.run_folder import RunFolder
from pysleep.training.settings_file import read_settings

Folder = str | Path | None


def prepare(
    data: Any,
    recipe: str | None = None,
    size: str | None = None,
    *,
    config: Folder = None,
    cache: Folder = None,
    **settings: Any,
) -> Prepared:
    """Fill the cache for `pretrain` with these arguments, which does it on demand. `.failures` lists the bad nights."""
    method, chosen = configure(*_merged(config, recipe, size, settings))
    return _prepare_for(scan(data), method, chosen, cache)


def pretrain(
    data: Any,
    recipe: str | None = None,
    size: str | None = None,
    *,
    out: Folder = None,
    init: Model | Folder = None,
    config: Folder = None,
    cache: Folder = None,
    device: Device = None,
    progress: bool = True,
    **settings: Any,
) -> Model:
    """Pretrain on a folder, a manifest, a list of recordings or a DataFrame of nights.

    recipe: "hybrid" (the default), "omnisleep" or "sleep2vec".
    size: "tiny", "small" (the default), "base" or "large".
    out: a folder for the model, the log and checkpoints. The same call resumes a run there.
    init: a model, or its folder, to continue from.
    config: a TOML file of settings. Those given here win.
    settings: any field of the recipe's config, such as steps, batch_size or seed.
    """
    recipe, size, given = _merged(config, recipe, size, settings)
    initial = init if init is None or isinstance(init, Model) else load(init, "cpu")
    method, chosen = reconfigure(initial.network, recipe, size, given) if initial else configure(recipe, size, given)
    device = pick_device(device)
    join_ranks(device)
    folder = RunFolder(user_path(out)) if out else None
    if folder:
        on_first_rank(folder.refuse_strangers)

    prepared = _prepare_for(scan(data, progress=progress), method, chosen, cache)
    run = Pretraining(prepared, method, chosen, given, device, initial.network if initial else None)
    seen = (initial.subjects if initial else SeenSubjects()).including(run.training_nights)
    identity = {"recipe": method.name, "cohort": run.cohort_digest(), **asdict(run.config)}
    identity["initial_model"] = initial and weights_digest(initial.network)
    require_agreement(identity)
    if not folder:
        return Model(run.network, None, seen, run.run(None, progress))

    with folder.claim(identity):
        if finished := on_first_rank(lambda: _finished_model(folder)):
            finished.network.to(device)
            return finished
        model = Model(run.network, None, seen, run.run(folder, progress))
        on_first_rank(lambda: _finish(folder, model))
    return model


def _merged(
    file: Folder, recipe: str | None, size: str | None, settings: dict[str, Any]
) -> tuple[str | None, str | None, dict[str, Any]]:
    """The recipe, the size and the settings, from the arguments or else from the file."""
    arguments = settings | {"recipe": recipe, "size": size}
    given = read_settings(file) if file else {}
    given |= {name: value for name, value in arguments.items() if value is not None}
    return given.pop("recipe", None), given.pop("size", None), given


def _prepare_for(nights: pd.DataFrame, recipe: type[Recipe], config: RecipeConfig, cache: Folder) -> Prepared:
    rates = recipe.rates(config)
    usable = nights[nights["problem"].isna()]
    found = [source for source in SOURCES if (usable[source].dropna() != UNUSED).any()]
    if found and not any(source in found for name in rates for source in MODALITIES[name].kind):
        raise InputError(
            f"{recipe.name} reads {', '.join(rates)}, and these nights have only {', '.join(found)}. "
            "recipe='hybrid' fits such data."
        )
    return prepare_cache(nights, rates, cache)


def _finished_model(folder: RunFolder) -> Model | None:
    if not folder.model.exists():
        return None
    model = load(folder.path, "cpu")
    model.log.extend(folder.read_log())
    _tidy(folder, model)  # in case the run was killed just after saving
    return model


def _finish(folder: RunFolder, model: Model) -> None:
    model.save(folder.path, overwrite=True)
    _tidy(folder, model)


def _tidy(folder: RunFolder, model: Model) -> None:
    folder.checkpoint.unlink(missing_ok=True)
    if model.log and not folder.curves.exists():
        plot_curves(model.log, folder.curves)
