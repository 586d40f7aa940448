"""Results on standard output, remarks on standard error, and the files that a command is about to write."""

import json
import math
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import typer

from pysleep.errors import InputError
from pysleep.files import check_folder
from pysleep.text import printable

SOME_FAILED, REFUSED, PIPE_CLOSED = 1, 2, 141


def is_first_rank() -> bool:
    """Under torchrun, one process speaks for all."""
    return os.environ.get("RANK", "0") == "0"


def show(text: object) -> None:
    try:
        typer.echo(printable(str(text)))
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(PIPE_CLOSED) from None


def remark(text: str) -> None:
    print(printable(text), file=sys.stderr)


def show_json(content: Any) -> None:
    """One line of strict JSON, in which NaN and infinities are null. A DataFrame becomes a list of rows."""
    show(json.dumps(json.loads(json.dumps(content, default=_plain), parse_constant=lambda _: None)))


def show_result(as_json: bool, content: Any, text: object) -> None:
    if as_json:
        show_json(content)
    else:
        show(text)


def table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """Aligned columns. No row is cut or wrapped, so that grep finds it whole."""
    lines = [[printable(_cell(value)).replace("\n", " ") for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def short_paths(paths: Iterable[object]) -> list[str]:
    """The paths, less the folder that they all share."""
    absolute = [Path(str(path)).absolute() for path in paths]
    shared = os.path.commonpath([path.parent for path in absolute])
    return [str(path.relative_to(shared)) for path in absolute]


def check_outputs(paths: Iterable[Path], overwrite: bool) -> None:
    """Refuse now what could not be written after the work."""
    for path in paths:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file.")
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists: choose another name, or pass --overwrite.")
        check_folder(path.parent)


def check_table_output(path: Path | None, overwrite: bool) -> None:
    if path is not None:
        if path.suffix.lower() not in (".csv", ".tsv"):
            raise InputError(f"{path}: a table's name must end in .csv or .tsv.")
        check_outputs([path], overwrite)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.6g}"
    return "-" if value is None else str(value)


def _plain(value: Any) -> Any:
    import numpy as np
    import pandas as pd

    if isinstance(value, pd.DataFrame):
        return value.to_dict("records")
    if isinstance(value, np.generic):
        return value.item()
    return None if value is pd.NA or value is pd.NaT else str(value)
