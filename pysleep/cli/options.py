"""The options that several commands share, and their text as Python values."""

import difflib
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

import typer

from pysleep.errors import InputError
from pysleep.files import user_path

# Flags that the command does not know then arrive among its DATA, where `split_settings` finds them.
TAKES_SETTINGS = {"ignore_unknown_options": True}


def text_option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=False)


def path_option(metavar: str, help: str) -> Any:
    """A shell leaves the ~ of --out=~/runs alone."""
    return typer.Option(metavar=metavar, help=help, parser=user_path)


def flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


Data = Annotated[list[str], typer.Argument(metavar="DATA", help="Folders, manifests or recordings.")]
ModelFolder = Annotated[str, typer.Argument(metavar="MODEL", help="The folder of a saved model.")]
Metadata = Annotated[str | None, text_option("SHEET", "A CSV, TSV or Excel sheet to join to the nights.")]
Channels = Annotated[
    list[str] | None,
    text_option("SOURCE=LABEL", "Choose a channel: eeg=EEG3, 'eeg=C4 - M1' or ecg=none. Repeat it for more."),
]
StageCodes = Annotated[
    str | None, text_option("TABLE", "What a hypnogram's integers mean: nsrr, yasa, ucddb, or '0=W,1=N1,...'.")
]
Modalities = Annotated[
    list[str] | None, text_option("NAMES", "Use only these, with commas between: eeg,ecg, or the sets CNS and ANS.")
]
Lookahead = Annotated[int | None, text_option("EPOCHS", "Score as a live stream would, this many epochs late.")]
Cache = Annotated[str | None, text_option("FOLDER", "Where prepared nights are kept. [default: $PYSLEEP_CACHE]")]
Device = Annotated[str | None, text_option("NAME", "cpu, cuda or cuda:N. [default: a GPU if there is one]")]
Precision = Annotated[str, typer.Option(metavar="fp32|bf16", help="bf16 is quicker on a GPU, and less exact.")]
Seed = Annotated[int, typer.Option(metavar="N", min=0, help="The seed of every random choice.")]
Overwrite = Annotated[bool, flag("--overwrite", "Replace output files that exist.")]
Json = Annotated[bool, flag("--json", "Print the result as JSON.")]


def examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)  # \b keeps the lines as they are


def read_cohort(data: Sequence[str], metadata: str | None, channels: Sequence[str] | None, **options: Any) -> Any:
    from pysleep.cohort.scan import scan

    return scan(data[0] if len(data) == 1 else data, metadata, channels_by_site(channels), **options)


def deferred_cohort(data: Sequence[str], metadata: str | None, channels: Sequence[str] | None, **options: Any) -> Any:
    """Scanned only once a verb has checked its other arguments, since a large cohort takes minutes."""
    return partial(read_cohort, data, metadata, channels, **options)


def items(texts: Sequence[str] | None) -> list[str]:
    """The values of an option that is repeated, has commas, or both."""
    return [item.strip() for text in texts or () for item in text.split(",")]


def pairs(option: str, form: str, texts: Sequence[str] | None) -> dict[str, str]:
    found = {}
    for text in texts or ():
        name, _, value = (part.strip() for part in text.partition("="))
        if not (name and value):
            raise InputError(f"{option} takes {form}, not {text!r}.")
        if name in found:
            raise InputError(f"{option} gives {name} twice.")
        found[name] = value
    return found


def channel_choices(texts: Sequence[str] | None) -> dict[str, str]:
    return pairs("--channels", "SOURCE=LABEL, as in eeg=C4-M1", texts)


def channels_by_site(texts: Sequence[str] | None) -> dict[str, Any]:
    choices: dict[str, Any] = {}
    for name, label in channel_choices(texts).items():
        site, _, source = name.rpartition(":")
        (choices.setdefault(site, {}) if site else choices)[source] = label
    return choices


def value_of(text: str) -> Any:
    """A number, true or false, or else the text. Whoever takes it checks it."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def split_settings(
    context: typer.Context, words: Sequence[str], positions: int = 1
) -> tuple[list[str], dict[str, Any]]:
    """The data, and the settings among them: --name VALUE, --name=VALUE, or --name and --no-name for a switch."""
    data, settings, waiting = [], {}, list(words)
    while waiting:
        word = waiting.pop(0)
        if not word.startswith("-"):
            data.append(word)
            continue
        given, equals, text = word.partition("=")
        name = given.lstrip("-").replace("-", "_")
        _refuse_misspelt_option(context, given, name)
        if equals:
            settings[name] = value_of(text)
        elif name.startswith("no_"):
            settings[name.removeprefix("no_")] = False
        elif waiting and not waiting[0].startswith("--") and len(data) + len(waiting) > positions:
            settings[name] = value_of(waiting.pop(0))
        else:
            settings[name] = True
    if len(data) < positions:
        raise InputError("Name the DATA: folders, manifests or recordings.")
    return data, settings


def _refuse_misspelt_option(context: typer.Context, given: str, name: str) -> None:
    """The config suggests its own fields, but does not know the command's options."""
    own = {str(parameter.name): parameter.opts[0] for parameter in context.command.params}
    for close in difflib.get_close_matches(name, own, n=1, cutoff=0.8):
        hint = f"Did you mean {own[close]}?" if own[close].startswith("--") else f"{close.upper()} takes no flag."
        raise InputError(f"There is no option {given}. {hint}")
