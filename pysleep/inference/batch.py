"""Scoring or embedding many recordings into a folder."""

import hashlib
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pysleep.cohort.columns import object_column
from pysleep.cohort.discovery import gather
from pysleep.errors import InputError, SkippedNightWarning
from pysleep.files import FilePath, new_file, user_path
from pysleep.hypnogram import Hypnogram
from pysleep.hypnogram.events import Events
from pysleep.inference.model import Modalities, Model, check_embedding
from pysleep.inference.results import Prediction
from pysleep.io.channels.montage import Overrides, check_overrides
from pysleep.io.recordings.channel_files import night_path
from pysleep.progress import progress_bar
from pysleep.tables.rows import write_table

TABLE_FORMATS = ("tsv", "csv")
HYPNOGRAM_FORMATS = (*TABLE_FORMATS, "edf", "png", "pdf", "svg")
# For events, a plain table has a row per epoch, and the others have a row or a mark per event.
FORMATS = {
    "stage": HYPNOGRAM_FORMATS,
    "event": (*HYPNOGRAM_FORMATS, "events.tsv", "events.csv"),
    "night": TABLE_FORMATS,
}
# The problem of a night that was not run. Nothing is read from that file, since another model may have written it.
OUTPUT_EXISTS = "its output exists"

Row = dict[Any, Any]


def score_files(
    model: Model,
    data: Any,
    out: FilePath,
    *,
    format: str = "tsv",
    modalities: Modalities = None,
    lookahead: int | None = None,
    channels: Overrides | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> pd.DataFrame:
    """Write NAME-predicted.FORMAT into `out` for each night of `data`: recordings, folders, manifests or a DataFrame.

    Gives a row per night: path, output, problem (missing if there was none), then its sleep statistics, its
    burden of events or its per-night predictions, then each modality's usable share and those that are unfamiliar to
    the head. A night that fails does not stop the rest.
    """
    head, _ = model.check_prediction(modalities, lookahead)
    check_overrides(channels or {}, model.inputs)
    formats = FORMATS[head.task.kind]
    if format not in formats:
        raise InputError(f"format={format!r} must be one of {', '.join(formats)} for this model.")

    def score(night: Row, path: Path) -> Row:
        result = model.predict(night, modalities, lookahead, channels=channels)
        shares = {f"usable_{name}": share for name, share in result.attrs["usable"].items()}
        return save(result, path) | shares | {"unfamiliar": "+".join(result.attrs["unfamiliar"]) or None}

    def save(result: Prediction, path: Path) -> Row:
        if isinstance(result, Hypnogram):
            result.save(path, overwrite)
            return result.statistics()
        if isinstance(result, pd.Series):
            write_table(pd.DataFrame([result.to_dict()]), path, overwrite)
            return result.to_dict()
        events = Events(result)
        if format in TABLE_FORMATS:
            write_table(result, path, overwrite)
        else:
            events.save(path, overwrite)
        return events.statistics()

    # Not "-hypnogram": a later scan would take that for a person's annotations, and overwrite=True could replace one.
    return _each_night(data, out, f"-predicted.{format}", score, overwrite, "Scoring", progress)


def embed_files(
    model: Model,
    data: Any,
    out: FilePath,
    *,
    per: str = "epoch",
    fusion: str = "mean",
    modalities: Modalities = None,
    channels: Overrides | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> pd.DataFrame:
    """Write NAME-embedding.npy into `out` for each night, as `score_files` writes predictions."""
    check_embedding(per, fusion)
    check_overrides(channels or {}, model.inputs)
    model.select(modalities)

    def embed(night: Row, path: Path) -> Row:
        embedding = model.embed(night, per, modalities, fusion=fusion, channels=channels)
        with new_file(path, overwrite) as draft:
            np.save(draft, embedding)
        return {}

    return _each_night(data, out, "-embedding.npy", embed, overwrite, "Embedding", progress)


def _each_night(
    data: Any, out: FilePath, ending: str, work: Callable[[Row, Path], Row], overwrite: bool, title: str, show: bool
) -> pd.DataFrame:
    folder = user_path(out)
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name a folder for the results.")
    nights, rows = _list_nights(data), []
    with progress_bar(title, len(nights), show=show) as advance:
        for night, name in zip(nights, _distinct_names([night["path"] for night in nights]), strict=True):
            path = folder / (name + ending)
            try:
                if "refused" in night:
                    raise night["refused"]
                if path.exists() and not overwrite:
                    rows.append({"output": None, "problem": OUTPUT_EXISTS})
                else:
                    rows.append({"output": str(path), "problem": None} | work(night, path))
            except (InputError, OSError, MemoryError) as error:
                rows.append({"output": None, "problem": str(error) or f"{name}: too large for this machine's memory"})
                warnings.warn(f"Skipped: {rows[-1]['problem']}", SkippedNightWarning, stacklevel=3)
            advance(name)
    if kept := sum(row["problem"] == OUTPUT_EXISTS for row in rows):
        message = f"Skipped {kept} of {len(rows)} nights whose output exists in {folder}"
        warnings.warn(f"{message}: choose another folder, or pass overwrite=True.", SkippedNightWarning, stacklevel=3)
    return pd.concat([object_column([night["path"] for night in nights]).rename("path"), pd.DataFrame(rows)], axis=1)


def _list_nights(data: Any) -> list[Row]:
    """Items are listed one by one, so that files, folders and manifests mix, and a bad one spoils only itself."""
    nights: list[Row] = []
    for item in data if isinstance(data, Sequence | Iterator) and not isinstance(data, str) else [data]:
        try:
            nights += [row for part in gather(item) for row in part.table.to_dict("records")]
        except InputError as error:
            nights.append({"path": os.fspath(item) if isinstance(item, os.PathLike) else item, "refused": error})
    if not nights:
        raise InputError("The list of recordings is empty.")
    return nights


def _distinct_names(sources: Sequence[Any]) -> list[str]:
    """Each file's stem. Stems that clash, even but for letter case, get their folder and a mark of their whole path.

    So a name never passes from one recording to another when a cohort grows or changes its order.
    """
    paths = [night_path(Path(source)) if isinstance(source, str) else Path("recording") for source in sources]
    stems, repeats, names = Counter(path.stem.casefold() for path in paths), Counter[str](), []
    for source, path in zip(sources, paths, strict=True):
        name = path.stem
        if stems[name.casefold()] > 1 and isinstance(source, str):
            name = f"{path.parent.name}-{name}-{hashlib.sha256(os.fsencode(source)).hexdigest()[:8]}"
        repeats[name] += 1  # recordings in memory, or one file that is listed twice
        names.append(name if repeats[name] == 1 else f"{name}-{repeats[name]}")
    return names
