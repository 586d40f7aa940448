"""Commands that fit a model to labels and report on it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from pysleep.cli import options
from pysleep.cli.options import flag, items, path_option, text_option, value_of
from pysleep.cli.output import check_outputs, check_table_output, remark, show_result
from pysleep.errors import InputError

Target = Annotated[
    list[str] | None,
    text_option("NAME", "stage (the default), stage4, stage3, event:NAME, survival:TIME,EVENT, or columns, as a,b."),
]
Test = Annotated[list[str] | None, text_option("DATA", "The nights to score. Repeat it for more.")]
Folds = Annotated[str | None, text_option("N|site", "Without --test: folds by subject, or leave one site out.")]
Out = Annotated[Path | None, path_option("FOLDER", "Save the report as HTML, JSON and CSV.")]
Figures = Annotated[str | None, text_option("FORMAT", "Save each figure in --out too, as svg, pdf or png.")]
Compare = Annotated[list[str] | None, text_option("NAME=MODEL", "Also score this model. Repeat it.")]
SaveModel = Annotated[Path | None, path_option("FOLDER", "Save the fitted model, for `score` and `stream`.")]
Predictions = Annotated[Path | None, path_option("FILE", "Save every test prediction, with its subject, as a table.")]
Fusion = Annotated[str | None, text_option("NAME", "gated, mean or concat. [default: the recipe's]")]
LabelFraction = Annotated[float, typer.Option(metavar="X", help="The share of training subjects with labels.")]
TrimWake = Annotated[float | None, text_option("MINUTES", "Score only this much wake at either end of a night.")]
Baselines = Annotated[
    list[str] | None, text_option("NAMES", "none, or of untrained,summaries,band_power,demographics,chance.")
]
ModalitySets = Annotated[list[str] | None, text_option("SETS", "Also score each of these: EEG,CNS,ecg+resp.")]
LabelFractions = Annotated[list[str] | None, text_option("X,Y", "Also score at each of these label fractions.")]
Precision = Annotated[str, typer.Option(metavar="NAME", help="fp32, or bf16: quicker on a GPU, and less exact.")]
Repeats = Annotated[int, typer.Option(metavar="N", help="Seeds for each of --label-fractions.")]


def probe(
    context: typer.Context,
    model: options.ModelFolder,
    data: options.Data,
    target: Target = None,
    test: Test = None,
    folds: Folds = None,
    out: Out = None,
    figures: Figures = None,
    save_model: SaveModel = None,
    predictions: Predictions = None,
    modalities: options.Modalities = None,
    fusion: Fusion = None,
    label_fraction: LabelFraction = 1.0,
    lookahead: options.Lookahead = None,
    trim_wake: TrimWake = None,
    baselines: Baselines = None,
    compare: Compare = None,
    modality_sets: ModalitySets = None,
    leave_one_out: Annotated[bool, flag("--leave-one-out", "Also score without each modality in turn.")] = False,
    modality_curve: Annotated[bool, flag("--modality-curve", "Also score subsets of each size.")] = False,
    label_fractions: LabelFractions = None,
    repeats: Repeats = 3,
    covariates: Annotated[list[str] | None, text_option("COLUMNS", "What a per-night head also reads.")] = None,
    seed: options.Seed = 0,
    metadata: options.Metadata = None,
    channels: options.Channels = None,
    stage_codes: options.StageCodes = None,
    cache: options.Cache = None,
    device: options.Device = None,
    precision: Precision = "auto",
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Fit a linear head to a frozen model, and score it.

    Without --test, it takes five folds by subject.

    \b
    Examples:
      pysleep probe runs/first psg --out report --save-model stager
      pysleep probe runs/first psg --target osa --modalities ecg --folds site
      pysleep probe runs/first train.csv --test test.csv --target event:Apnea
    """
    from pysleep.evaluation.probe import probe

    columns = items(covariates)
    _evaluate(
        partial(probe, leave_one_out=leave_one_out, modality_curve=modality_curve, covariates=columns), context.params
    )


def finetune(
    context: typer.Context,
    model: options.ModelFolder,
    data: options.Data,
    target: Target = None,
    test: Test = None,
    folds: Folds = None,
    out: Out = None,
    figures: Figures = None,
    save_model: SaveModel = None,
    predictions: Predictions = None,
    modalities: options.Modalities = None,
    fusion: Fusion = None,
    label_fraction: LabelFraction = 1.0,
    lookahead: options.Lookahead = None,
    trim_wake: TrimWake = None,
    baselines: Baselines = None,
    compare: Compare = None,
    modality_sets: ModalitySets = None,
    label_fractions: LabelFractions = None,
    repeats: Repeats = 3,
    seed: options.Seed = 0,
    metadata: options.Metadata = None,
    channels: options.Channels = None,
    stage_codes: options.StageCodes = None,
    cache: options.Cache = None,
    device: options.Device = None,
    precision: Precision = "auto",
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Train a copy of a model on labels, and score it.

    Without --test or --folds, a fifth of the subjects is set aside to test. Training settings are flags too:
    --steps, --batch-size, --learning-rate, --modality-dropout, --patience, --no-train-encoder and others.

    \b
    Examples:
      pysleep finetune runs/first psg --out report --save-model stager
      pysleep finetune runs/first train.csv --test test.csv --label-fraction 0.05 --steps 500
    """
    given = dict(context.params)
    # Settings may come before MODEL too.
    (given["model"], *given["data"]), settings = options.split_settings(context, [model, *data], positions=2)
    from pysleep.evaluation.finetune import finetune

    if save_model is None:
        remark("The fine-tuned model will not be kept without --save-model.")
    _evaluate(partial(finetune, **settings), given)


def _evaluate(verb: Callable[..., Any], given: dict[str, Any]) -> None:
    from pysleep.evaluation.report import report as reports
    from pysleep.inference import storage
    from pysleep.tables.rows import write_table

    out, save_model, predictions, overwrite = (
        given[name] for name in ("out", "save_model", "predictions", "overwrite")
    )
    folders = ((out, reports.FILES), (save_model, (storage.DESCRIPTION, storage.WEIGHTS)))
    files = [folder / name for folder, names in folders if folder for name in names]
    check_outputs(files, overwrite)
    reports.check_figure_format(given["figures"])
    if given["figures"] and not out:
        raise InputError("--figures needs a folder to save them in: give --out.")
    check_table_output(predictions, overwrite)
    if predictions and predictions.resolve() in map(Path.resolve, files):
        raise InputError(f"{predictions} is one of the report's files. Give --predictions another name.")

    read = partial(
        options.deferred_cohort,
        metadata=given["metadata"],
        channels=given["channels"],
        stage_codes=given["stage_codes"],
    )
    baselines = items(given["baselines"])
    report = verb(
        given["model"],
        read(given["data"]),
        _targets(items(given["target"])) or "stage",
        test=read(given["test"]) if given["test"] else None,
        folds=given["folds"] and value_of(given["folds"]),
        modalities=items(given["modalities"]) or None,
        baselines=False if baselines == ["none"] else baselines or True,
        compare=options.pairs("--compare", "NAME=MODEL", given["compare"]),
        modality_sets=[names.split("+") for names in items(given["modality_sets"])],
        label_fractions=[value_of(text) for text in items(given["label_fractions"])],
        **{name: given[name] for name in ("fusion", "label_fraction", "lookahead", "trim_wake", "repeats", "seed")},
        **{name: given[name] for name in ("precision", "device", "cache")},
    )

    # Saving comes first, so that a closed pipe loses nothing. A full disk must not lose the report either.
    try:
        if save_model:
            report.model.save(save_model, overwrite)
            remark(f"Saved the model in {save_model}")
        if out:
            remark(f"Saved the report as {report.save(out, overwrite, given['figures'])}")
        if predictions:
            remark(f"Saved the predictions as {write_table(report.predictions, predictions, overwrite)}")
    finally:
        show_result(given["json"], report.to_dict(), report)


def _targets(names: list[str]) -> list[str]:
    """The comma in survival:TIME,EVENT does not end a target."""
    rest = iter(names)
    return [f"{name},{next(rest, '')}" if name.startswith("survival:") else name for name in rest]
