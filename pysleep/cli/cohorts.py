"""Commands that make, list, split and keep cohorts."""

import warnings
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from pysleep.cli import options
from pysleep.cli.options import flag, path_option, text_option
from pysleep.cli.output import check_outputs, check_table_output, remark, short_paths, show_result, table
from pysleep.errors import SkippedNightWarning


def simulate(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where to write the nights.")],
    people: Annotated[int, typer.Option(metavar="N", help="How many people.")] = 12,
    hours: Annotated[float, typer.Option(metavar="H", help="The length of a night.")] = 8.0,
    sites: Annotated[int, typer.Option(metavar="N", help="How many sites, each with its own montage.")] = 3,
    nights_per_person: Annotated[int, typer.Option(metavar="N", help="How many nights each.")] = 1,
    site_artefacts: Annotated[float, typer.Option(metavar="X", help="From 0 (none) to 3 (blatant).")] = 1.0,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Write simulated nights, with hypnograms and a manifest.

    \b
    Examples:
      pysleep simulate psg --people 12 --hours 2
    """
    from pysleep import simulator

    manifest = simulator.simulate(folder, people, hours, sites, seed, nights_per_person, site_artefacts, overwrite)
    content = {"manifest": manifest, "nights": people * nights_per_person}
    show_result(json, content, f"The simulated nights are listed in {manifest}")


def scan(
    data: options.Data,
    out: Annotated[Path | None, path_option("FILE", "Save the whole table, a manifest that you can edit.")] = None,
    metadata: options.Metadata = None,
    metadata_key: Annotated[str | None, text_option("COLUMN", "The sheet's column to join by.")] = None,
    subject: Annotated[str | None, text_option("COLUMN", "The column that names the person.")] = None,
    subject_pattern: Annotated[str | None, text_option("REGEX", "Its first group finds the person in a path.")] = None,
    id_suffix: Annotated[str | None, text_option("TEXT", "Add this to every id, to tell two cohorts apart.")] = None,
    channels: options.Channels = None,
    stage_codes: options.StageCodes = None,
    stage_column: Annotated[str | None, text_option("COLUMN", "For hypnograms with several columns of stages.")] = None,
    check_scoring: Annotated[bool, flag("--check-scoring", "Read every hypnogram, not a sample.")] = False,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """List each night's subject, channels, hypnogram and problems.

    \b
    Examples:
      pysleep scan psg
      pysleep scan psg --metadata people.xlsx --out nights.csv
      pysleep scan psg --channels ecg=none --channels 'site3:eeg=C4 - M1'
    """
    check_table_output(out, overwrite)
    from pysleep.tables.rows import write_table

    nights = options.read_cohort(
        data,
        metadata,
        channels,
        subject=subject,
        subject_pattern=subject_pattern,
        id_suffix=id_suffix,
        metadata_key=metadata_key,
        stage_codes=stage_codes,
        stage_column=stage_column,
        check_scoring=check_scoring,
    )
    if out:
        write_table(nights, out, overwrite)
    show_result(json, nights, _overview(nights))
    _list_problems(nights)
    remark(_totals(nights) + (f"\nSaved the table as {out}" if out else ""))


def split(
    data: options.Data,
    out: Annotated[Path, path_option("FOLDER", "Where to write train.csv and test.csv.")] = Path(),
    test_size: Annotated[float, typer.Option(metavar="X", help="A fraction of the subjects, or their number.")] = 0.2,
    stratify: Annotated[str | None, text_option("COLUMN", "A column that both sides share in proportion.")] = None,
    seed: options.Seed = 0,
    metadata: options.Metadata = None,
    channels: options.Channels = None,
    stage_codes: options.StageCodes = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Split a cohort by subject into two manifests.

    \b
    Examples:
      pysleep split psg --out splits
      pysleep split psg --test-size 0.3 --stratify site --seed 1
    """
    paths = {side: out / f"{side}.csv" for side in ("train", "test")}
    check_outputs(paths.values(), overwrite)
    from pysleep.cohort.split import split as split_nights
    from pysleep.tables.rows import write_table

    nights = options.read_cohort(data, metadata, channels, stage_codes=stage_codes)
    sides = split_nights(nights, int(test_size) if test_size.is_integer() else test_size, seed, stratify)
    content, lines = {}, []
    for (name, path), side in zip(paths.items(), sides, strict=True):
        write_table(side, path, overwrite)
        content[name] = {"manifest": path, "nights": len(side), "subjects": side["subject"].nunique()}
        lines.append(f"{path} ({_totals(side)})")
    _list_problems(nights)
    show_result(json, content, "\n".join(lines))


def cache(
    action: Annotated[Literal["show", "clear"], typer.Argument(metavar="ACTION", help="What to do.")] = "show",
    cache: options.Cache = None,
    json: options.Json = False,
) -> None:
    """Show or clear the cache of prepared nights.

    Clearing removes only what the cache wrote.

    \b
    Examples:
      pysleep cache
      pysleep cache clear --cache scratch
    """
    from pysleep.cache_folder import cache_info, clear_cache

    info = cache_info(cache) if action == "show" else clear_cache(cache)
    show_result(json, info._asdict(), info if action == "show" else f"Removed {info}")


def _overview(nights: Any) -> str:
    from pysleep.io.modality import SOURCES

    shown = nights[["subject", "site", "hours", *SOURCES]].dropna(axis=1, how="all").round({"hours": 1})
    shown.insert(0, "night", short_paths(nights["path"]))
    shown["hypnogram"] = nights["hypnogram"].map(lambda path: Path(path).name, na_action="ignore")
    for column, word in (("scoring_problem", "no stages"), ("problem", "unusable")):
        if nights[column].notna().any():
            shown.loc[nights[column].notna(), "problem"] = word
    return table(shown.columns, shown.itertuples(index=False))


def _totals(nights: Any) -> str:
    usable = nights[nights["problem"].isna()]
    scored = usable["hypnogram"].notna() & usable["scoring_problem"].isna()
    return (
        f"nights: {len(nights)}, usable: {len(usable)}, with stages: {scored.sum()}, "
        f"subjects: {usable['subject'].nunique()}, hours: {usable['hours'].sum():.1f}"
    )


def _list_problems(nights: Any) -> None:
    for column in ("problem", "scoring_problem"):
        for path, problem in nights[["path", column]].dropna(subset=column).itertuples(index=False):
            warnings.warn(problem if str(path) in problem else f"{path}: {problem}", SkippedNightWarning, stacklevel=1)
