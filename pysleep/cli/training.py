"""Commands for pretraining, and for what comes before it."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from pysleep.cli import options
from pysleep.cli.options import flag, path_option, text_option
from pysleep.cli.output import SOME_FAILED, is_first_rank, remark, show_result, table

Recipe = Annotated[str | None, text_option("NAME", "hybrid (the default), omnisleep or sleep2vec.")]
Size = Annotated[str | None, text_option("NAME", "tiny, small (the default), base or large.")]
Inputs = Annotated[
    list[str] | None, text_option("NAMES", "Read only these, with commas between: eeg,ppg. Your own go in --config.")
]
Config = Annotated[str | None, text_option("FILE", "A TOML file of settings. Flags win over it.")]


def demo(
    out: Annotated[Path | None, path_option("FOLDER", "A new or empty folder. [default: pysleep-demo]")] = None,
    json: options.Json = False,
) -> None:
    """Simulate nights, pretrain, probe and draw a hypnogram.

    It needs no download and no GPU. A second run takes a new folder.

    \b
    Examples:
      pysleep demo
    """
    from pysleep.demo import run_demo

    result = run_demo(out)
    content = {"simulated": True, "folder": result.folder, "picture": result.picture} | result.report.to_dict()
    show_result(json, content, result)


def prepare(
    context: typer.Context,
    data: options.Data,
    recipe: Recipe = None,
    size: Size = None,
    modalities: Inputs = None,
    config: Config = None,
    metadata: options.Metadata = None,
    channels: options.Channels = None,
    cache: options.Cache = None,
    json: options.Json = False,
) -> None:
    """Fill the cache ahead of training.

    Other commands do so on demand. It takes a recipe's settings as `pretrain` does.

    \b
    Examples:
      pysleep prepare psg --recipe omnisleep --cache scratch
    """
    data, settings = options.split_settings(context, data)
    from pysleep import api

    settings["modalities"] = options.items(modalities) or None
    nights = options.deferred_cohort(data, metadata, channels)
    prepared = api.prepare(nights, recipe, size, config=config, cache=cache, **settings)
    content = {"cache": prepared.folder, "nights": len(prepared.nights), "epochs": prepared.epochs.sum()}
    show_result(json, content | {"failures": prepared.failures}, prepared)


def pretrain(
    context: typer.Context,
    data: options.Data,
    out: Annotated[Path, path_option("FOLDER", "For the model, its log and checkpoints. A run there is resumed.")],
    recipe: Recipe = None,
    size: Size = None,
    modalities: Inputs = None,
    config: Config = None,
    init: Annotated[str | None, text_option("MODEL", "Continue from this model.")] = None,
    steps: Annotated[int | None, text_option("N", "How many steps. [default: from the cohort's size]")] = None,
    batch_size: Annotated[int | None, text_option("N", "Windows a step, over all ranks. [default: what fits]")] = None,
    seed: Annotated[int | None, text_option("N", "The seed of every random choice. [default: 0]")] = None,
    metadata: options.Metadata = None,
    channels: options.Channels = None,
    cache: options.Cache = None,
    device: options.Device = None,
    json: options.Json = False,
) -> None:
    """Pretrain a model, with no labels.

    Every field of the recipe's config is a flag too. `pysleep settings` lists them.

    \b
    Examples:
      pysleep pretrain psg --out runs/first
      pysleep pretrain psg --out runs/omni --recipe omnisleep --size base --warmup-fraction 0.1
      torchrun --nproc-per-node 8 -m pysleep pretrain psg --out runs/large --size large
    """
    data, settings = options.split_settings(context, data)
    from pysleep import api

    settings["modalities"] = options.items(modalities) or None
    settings |= {"steps": steps, "batch_size": batch_size, "seed": seed}
    nights = options.deferred_cohort(data, metadata, channels, progress=is_first_rank())
    model = api.pretrain(
        nights, recipe, size, out=out, init=init, config=config, cache=cache, device=device, **settings
    )
    if is_first_rank():
        last = model.log[-1] if model.log else {}
        content = {"model": out, "recipe": model.network.name, "parameters": model.parameters}
        content |= {"modalities": model.modalities, "config": asdict(model.config), "last_log": last}
        losses = "".join(f", {name} {last[name]:.3f}" for name in ("loss", "held_out_loss") if name in last)
        show_result(json, content, f"{model}\n{model.config.steps} steps{losses}. Saved in {out}")


def settings(recipe: Recipe = None, size: Size = None, json: options.Json = False) -> None:
    """List a recipe's settings and their defaults.

    \b
    Examples:
      pysleep settings --recipe sleep2vec --size base
    """
    from pysleep.recipes import configure

    config = configure(recipe, size, {})[1]
    from_cohort, meanings = config.defaults_for(epochs=1), config.meanings()
    values = asdict(config) | from_cohort | {"steps": None}
    shown = {name: f"{values[name]} *" for name in (*from_cohort, "batch_size", "window")} | {"steps": "from passes"}
    rows = [(f"--{name.replace('_', '-')}", shown.get(name, value), meanings[name]) for name, value in values.items()]
    note = "* For a small cohort. Unless you give it, pretrain fits it to your cohort and machine."
    show_result(json, values, f"{table(('setting', 'default', 'meaning'), rows)}\n{note}")


def check(
    quick: Annotated[bool, flag("--quick", "Only the main shapes, in one precision.")] = False,
    device: options.Device = None,
    json: options.Json = False,
) -> None:
    """Compare the GPU kernels with their references.

    \b
    Examples:
      pysleep check
      pysleep check --quick --device cuda:1
    """
    from pysleep.devices import pick_device
    from pysleep.ops.check import check_kernels

    results = check_kernels(quick, pick_device(device))
    rows = [asdict(result) | {"passed": result.passed} for result in results]
    show_result(json, rows, table(list(rows[0]), (row.values() for row in rows)))
    if failed := sum(not result.passed for result in results):
        remark(f"{failed} of {len(results)} checks failed. Train with --backend torch on this machine.")
        raise typer.Exit(SOME_FAILED)
