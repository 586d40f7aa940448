"""The verbs that join the layers: from data and settings to a prepared cache or a pretrained model."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from pysleep.data.cache import Prepared, prepare_cache
from pysleep.data.scan import scan
from pysleep.devices import Device, pick_device
from pysleep.errors import InputError
from pysleep.inference.model import Model, load
from pysleep.inference.storage import DESCRIPTION
from pysleep.inference.subjects import SeenSubjects
from pysleep.recipes import DEFAULT_RECIPE, configure, reconfigure
from pysleep.training.curves import plot_curves
from pysleep.training.distributed import join_ranks, on_first_rank
from pysleep.training.pretraining import Pretraining, read_settings, weights_digest
from pysleep.training.run_folder import RunFolder

Folder = str | Path | None


def prepare(data: Any, recipe: str = DEFAULT_RECIPE, *, cache: Folder = None, **settings: Any) -> Prepared:
    """Fill the cache for a recipe. Every verb does this on demand. `.failures` lists the nights left out."""
    method, config = configure(recipe, None, settings)
    return prepare_cache(scan(data), method.rates(config), cache)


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
    given = (read_settings(config) if config else {}) | {
        name: value for name, value in settings.items() if value is not None
    }
    named = given.pop("recipe", None), given.pop("size", None)
    recipe, size = recipe or named[0], size or named[1]
    initial = init if init is None or isinstance(init, Model) else load(init, "cpu")
    method, chosen = reconfigure(initial.network, recipe, size, given) if initial else configure(recipe, size, given)
    device = pick_device(device)
    join_ranks(device)
    folder = RunFolder(Path(out)) if out else None
    if folder:
        on_first_rank(folder.refuse_strangers)

    prepared = _prepare_for(scan(data), method.name, method.rates(chosen), cache, progress)
    run = Pretraining(prepared, method, chosen, given, device, initial.network if initial else None)
    seen = (initial.subjects if initial else SeenSubjects()).including(run.subjects)
    if not folder:
        return Model(run.network, None, seen, run.run(None, progress))

    identity = {"recipe": method.name, "cohort": run.cohort_digest(), **asdict(run.config)}
    with folder.claim(identity | {"initial_model": initial and weights_digest(initial.network)}):
        if finished := on_first_rank(lambda: _finished_model(folder)):
            finished.network.to(device)
            return finished
        model = Model(run.network, None, seen, run.run(folder, progress))
        on_first_rank(lambda: _finish(folder, model))
    return model


def _prepare_for(nights: pd.DataFrame, recipe: str, rates: dict[str, int], cache: Folder, progress: bool) -> Prepared:
    if not nights[[name for name in nights if name in rates]].notna().any(axis=None):
        raise InputError(f"No night has a signal that {recipe} reads ({', '.join(rates)}). recipe='hybrid' reads most.")
    return prepare_cache(nights, rates, cache)


def _finished_model(folder: RunFolder) -> Model | None:
    if not (folder.path / DESCRIPTION).exists():
        return None
    model = load(folder.path, "cpu")
    model.log.extend(folder.read_log())
    return model


def _finish(folder: RunFolder, model: Model) -> None:
    model.save(folder.path, overwrite=True)
    folder.checkpoint.unlink(missing_ok=True)
    if model.log:
        plot_curves(model.log, folder.path / "curves.png")
