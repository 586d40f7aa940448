"""The verbs that join the layers: from data and settings to a prepared cache or a pretrained model."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

from pysleep.cache_folder import cached_in
from pysleep.cohort.scan import scan
from pysleep.data.cache import Prepared, prepare_cache
from pysleep.devices import Device, pick_device
from pysleep.errors import InputError
from pysleep.files import user_path
from pysleep.inference.model import Model, load
from pysleep.inference.subjects import SeenSubjects
from pysleep.io.channels.montage import UNUSED, choice_names
from pysleep.io.modality import Modality
from pysleep.progress import progress_shown
from pysleep.recipes import RECIPES, configure, reconfigure, require_same_inputs
from pysleep.recipes.config import RecipeConfig
from pysleep.recipes.inputs import Given, listed, names_in
from pysleep.recipes.pretraining import Pretraining, weights_digest
from pysleep.recipes.recipe import Recipe
from pysleep.training.curves import plot_curves
from pysleep.training.distributed import join_ranks, on_first_rank, require_agreement
from pysleep.training.loop import Callback
from pysleep.training.run_folder import RunFolder
from pysleep.training.settings_file import read_settings

Folder = str | Path | None


def prepare(
    data: Any,
    recipe: str | type[Recipe] | None = None,
    size: str | None = None,
    *,
    modalities: Given = None,
    config: RecipeConfig | Folder = None,
    cache: Folder = None,
    **settings: Any,
) -> Prepared:
    """Fill the cache for `pretrain` with these arguments, which does it on demand. `.failures` lists the bad nights."""
    recipe, size, modalities, given = _merged(config, recipe, size, modalities, settings)
    method, chosen = configure(recipe, size, given)
    return _prepare_for(data, method, method.describe(chosen, modalities), modalities, cache)


def pretrain(
    data: Any,
    recipe: str | type[Recipe] | None = None,
    size: str | None = None,
    *,
    modalities: Given = None,
    out: Folder = None,
    init: Model | Folder = None,
    config: RecipeConfig | Folder = None,
    callbacks: Callback | Iterable[Callback] = (),
    cache: Folder = None,
    device: Device = None,
    progress: bool = True,
    **settings: Any,
) -> Model:
    """Pretrain on a folder, a manifest, a list of recordings or a DataFrame of nights.

    recipe: "hybrid" (the default), "omnisleep", "sleep2vec", or a subclass of `Recipe`.
    size: "tiny", "small" (the default), "base" or "large".
    modalities: names, sets (CNS, ANS, all) and `Modality` objects. By default, the recipe's that the cohort has.
    out: a folder for the model, the log and checkpoints. The same call resumes a run there.
    init: a model, or its folder, to continue from.
    config: a config object or a TOML file of settings. Those given here win.
    callbacks: functions to call with each new record of the log.
    settings: any field of the recipe's config, such as steps, batch_size or seed. See help(pysleep.HybridConfig),
        OmniSleepConfig and Sleep2VecConfig.
    """
    recipe, size, modalities, given = _merged(config, recipe, size, modalities, settings)
    callbacks = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
    if not all(map(callable, callbacks)):
        raise InputError(f"callbacks={callbacks!r} must be functions, each of one record of the log.")
    own = recipe if isinstance(recipe, type) else None
    initial = init if init is None or isinstance(init, Model) else load(init, "cpu", recipe=own)
    method, chosen = reconfigure(initial.network, recipe, size, given) if initial else configure(recipe, size, given)
    device = pick_device(device)
    join_ranks(device)
    folder, kept = RunFolder(user_path(out)) if out else None, {}
    if folder:
        on_first_rank(folder.refuse_strangers)
        kept = on_first_rank(lambda: folder.kept_settings(method.name))
    known = [*(Modality(**each) for each in kept.pop("modalities", ())), *(initial.inputs if initial else ())]
    is_unjudged, given = kept.pop("unjudged", False), kept | given
    chosen = replace(chosen, **given)
    inputs = method.describe(chosen, modalities, known)
    if initial:
        require_same_inputs(initial.network, inputs)

    with progress_shown(progress), cached_in(cache):
        read = [replace(each, quality="none") for each in inputs] if is_unjudged else inputs
        prepared = replace(_prepare_for(data, method, read, modalities, cache), modalities=inputs)
        run = Pretraining(prepared, method, chosen, given, device, initial.network if initial else None)
        seen = (initial.subjects if initial else SeenSubjects()).including(run.training_nights)
    identity: dict[str, Any] = {"recipe": method.name, "class": method.__name__, "cohort": run.cohort_digest()}
    identity |= {"modalities": [asdict(each) for each in inputs], **asdict(run.config)}
    identity["initial_model"] = initial and weights_digest(initial.network)
    require_agreement(identity)
    if not folder:
        return Model(run.network, None, seen, run.run(None, progress, callbacks))

    with folder.claim(identity):
        if finished := on_first_rank(lambda: _finished_model(folder, method)):
            finished.network.to(device)
            return finished
        model = Model(run.network, None, seen, run.run(folder, progress, callbacks))
        on_first_rank(lambda: _finish(folder, model))
    return model


def _merged(
    config: RecipeConfig | Folder, recipe: Any, size: str | None, modalities: Given, settings: dict[str, Any]
) -> tuple[Any, str | None, Given, dict[str, Any]]:
    """The recipe, the size, the modalities and the settings, from the arguments or else from `config`."""
    if isinstance(config, RecipeConfig):
        makers = [name for name, each in RECIPES.items() if each.Config is type(config)]
        given = config.given | {"recipe": next(iter(makers), None)}
    elif isinstance(config, str | PathLike | None):
        given = read_settings(config) if config else {}
    else:
        raise InputError(f"config must be a recipe's config or a TOML file, and is a {type(config).__name__}.")
    arguments = settings | {"recipe": recipe, "size": size, "modalities": modalities}
    given |= {name: value for name, value in arguments.items() if value is not None}
    return given.pop("recipe", None), given.pop("size", None), listed(given.pop("modalities", None)), given


def _prepare_for(data: Any, recipe: type[Recipe], inputs: Sequence[Modality], asked: Given, cache: Folder) -> Prepared:
    """A modality that was asked for by name must be there, or a misspelt label would go unnoticed."""
    nights = scan(data, modalities=inputs)
    usable = nights[nights["problem"].isna()]
    found = [name for name in choice_names(inputs) if name in usable and (usable[name].dropna() != UNUSED).any()]
    named = [each for each in inputs if each.name in names_in(asked)]
    if found and not named and not any(name in found for each in inputs for name in each.chosen_by):
        raise InputError(
            f"{recipe.name} reads {', '.join(each.name for each in inputs)}, and these nights have only "
            f"{', '.join(found)}. Pass modalities= to read those; recipe='hybrid' fits any of them."
        )
    prepared = prepare_cache(nights, inputs, cache)
    for modality in named:
        absent = [signal for name, signal in modality.signals.items() if not prepared.usable[name].any()]
        if absent and (modality.labels or len(absent) == len(modality.signals)):
            which = f" (looked for as {', '.join(each.labels[0] for each in absent)})" if modality.labels else ""
            raise InputError(f"No night has a valid epoch of {modality.name}{which}. They have: {', '.join(found)}.")
    return prepared


def _finished_model(folder: RunFolder, recipe: type[Recipe]) -> Model | None:
    if not folder.model.exists():
        return None
    model = load(folder.path, "cpu", recipe=recipe)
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
