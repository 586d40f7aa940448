"""Commands that run a saved model on recordings and live signals."""

from pathlib import Path
from typing import Annotated, Any

import typer

from pysleep.cli import options
from pysleep.cli.options import channel_choices, items, path_option, text_option
from pysleep.cli.output import (
    SOME_FAILED,
    check_table_output,
    remark,
    short_paths,
    show_json,
    show_result,
    table,
)
from pysleep.errors import InputError
from pysleep.files import check_folder

_STATISTICS_SHOWN = ("TST", "SE", "SOL", "WASO", "REM_latency", "unscored")


def score(
    model: options.ModelFolder,
    data: options.Data,
    out: Annotated[Path, path_option("FOLDER", "Gets NAME-predicted.FORMAT for each night.")] = Path("predictions"),
    format: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="tsv or csv; for stages and events also edf, png, pdf, svg; for events, events.tsv."
        ),
    ] = "tsv",
    summary: Annotated[Path | None, path_option("FILE", "Save a row per night, with all its statistics.")] = None,
    modalities: options.Modalities = None,
    lookahead: options.Lookahead = None,
    channels: options.Channels = None,
    device: options.Device = None,
    precision: options.Precision = "fp32",
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Score recordings with a fitted model.

    MODEL is what --save-model of `probe` or `finetune` wrote. Times are printed in minutes, and SE in percent.

    \b
    Examples:
      pysleep score stager new.edf --format png
      pysleep score stager psg --out scored --summary statistics.csv
    """
    check_folder(out)
    check_table_output(summary, overwrite)
    from pysleep.inference.batch import score_files
    from pysleep.inference.model import load
    from pysleep.tables.rows import write_table

    nights = score_files(
        load(model, device, precision=precision),
        data,
        out,
        format=format,
        modalities=items(modalities) or None,
        lookahead=lookahead,
        channels=channel_choices(channels),
        overwrite=overwrite,
    )
    if summary:
        write_table(nights, summary, overwrite)
    _report(nights, json)


def embed(
    model: options.ModelFolder,
    data: options.Data,
    out: Annotated[Path, path_option("FOLDER", "Gets NAME-embedding.npy for each night.")] = Path("embeddings"),
    per: Annotated[str, typer.Option(metavar="epoch|night", help="A vector for each epoch, or one.")] = "epoch",
    fusion: Annotated[str, typer.Option(metavar="mean|concat", help="How modalities are joined.")] = "mean",
    modalities: options.Modalities = None,
    channels: options.Channels = None,
    device: options.Device = None,
    precision: options.Precision = "fp32",
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Write the embeddings of recordings as NumPy files.

    \b
    Examples:
      pysleep embed runs/first psg
      pysleep embed runs/first new.edf --per night --modalities eeg --out vectors
    """
    check_folder(out)
    from pysleep.inference.batch import embed_files
    from pysleep.inference.model import load

    nights = embed_files(
        load(model, device, precision=precision),
        data,
        out,
        per=per,
        fusion=fusion,
        modalities=items(modalities) or None,
        channels=channel_choices(channels),
        overwrite=overwrite,
    )
    _report(nights, json)


def stream(
    model: options.ModelFolder,
    recording: Annotated[str | None, typer.Argument(metavar="RECORDING", help="A file to replay.")] = None,
    lsl: Annotated[list[str] | None, text_option("NAME", "A Lab Streaming Layer stream. Repeat it for more.")] = None,
    lookahead: Annotated[int, typer.Option(metavar="EPOCHS", help="Wait this many epochs before scoring one.")] = 0,
    speed: Annotated[float | None, text_option("X", "Replay at X times real time. [default: flat out]")] = None,
    wait: Annotated[float, typer.Option(metavar="SECONDS", help="How long to look for an LSL stream.")] = 10.0,
    idle: Annotated[float | None, text_option("SECONDS", "End once LSL has been silent this long.")] = None,
    modalities: options.Modalities = None,
    channels: options.Channels = None,
    device: options.Device = None,
    precision: options.Precision = "fp32",
    json: Annotated[bool, options.flag("--json", "Changes nothing: the output is always JSON.")] = False,
) -> None:
    """Score live, printing a line of JSON for each epoch.

    \b
    Examples:
      pysleep stream stager new.edf --lookahead 1
      pysleep stream stager --lsl Amplifier --idle 60
    """
    if (recording is None) == (not lsl):
        raise InputError("Name either a RECORDING to replay or --lsl streams.")
    if lsl and speed is not None:
        raise InputError("--speed is for a replayed recording, not for --lsl.")
    from pysleep.inference.lsl import read_lsl
    from pysleep.inference.model import load
    from pysleep.inference.replay import replay

    loaded = load(model, device, precision=precision)
    shared: dict[str, Any] = {"modalities": items(modalities) or None, "channels": channel_choices(channels)}
    if lsl:
        epochs = read_lsl(loaded, lsl, lookahead=lookahead, wait=wait, idle=idle, **shared)
    else:
        epochs = replay(loaded, recording, lookahead=lookahead, speed=speed, **shared)
    for epoch in epochs:
        show_json(epoch)


def _report(nights: Any, json: bool) -> None:
    from pysleep.inference.batch import OUTPUT_EXISTS

    exists = nights["problem"] == OUTPUT_EXISTS
    results = nights.drop(columns=["path", "output", "problem"])
    if "TST" in results:
        results = results.filter(_STATISTICS_SHOWN).round(1)
    elif "events_per_hour" in results:
        results = results.round(1)
    shown = results.assign(output=nights["output"].fillna("failed").mask(exists, "exists"))
    shown.insert(0, "night", short_paths(nights["path"]), allow_duplicates=True)
    show_result(json, nights, table(shown.columns, shown.itertuples(index=False)))
    if failed := (nights["problem"].notna() & ~exists).sum():
        remark(f"{failed} of {len(nights)} nights failed.")
        raise typer.Exit(SOME_FAILED)
