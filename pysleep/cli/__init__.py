"""The `pysleep` command. Each subcommand imports what it needs when it runs, so that `--help` is instant."""

import gc
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from pysleep.cli import cohorts, evaluation, scoring, training
from pysleep.cli.messages import Messages
from pysleep.cli.options import TAKES_SETTINGS, examples
from pysleep.cli.output import REFUSED, SOME_FAILED, show
from pysleep.errors import InputError

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 120},
)

for command in (
    training.demo,
    cohorts.simulate,
    cohorts.scan,
    cohorts.split,
    training.prepare,
    cohorts.cache,
    training.pretrain,
    training.settings,
    evaluation.probe,
    evaluation.finetune,
    scoring.score,
    scoring.embed,
    scoring.stream,
    training.check,
):
    takes_settings = command in (training.prepare, training.pretrain, evaluation.finetune)
    app.command(context_settings=TAKES_SETTINGS if takes_settings else None)(command)


@app.callback(
    invoke_without_command=True,
    epilog=examples(
        "pysleep demo",
        "pysleep scan psg",
        "pysleep pretrain psg --out runs/first",
        "pysleep probe runs/first psg --out report --save-model stager",
        "pysleep score stager new.edf",
    ),
)
def root(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False
) -> None:
    """From sleep recordings to a pretrained model, its evaluation and live scoring.

    Research software, not a medical device. `pysleep COMMAND --help` says more.
    """
    if version:
        from importlib import metadata

        versions = (package.version for package in metadata.distributions(name="pysleep-fm"))
        show(f"pysleep {next(versions, '(not installed)')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        show(context.get_help())


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    command = typer.main.get_command(app)
    with Messages(command, arguments) as messages:
        try:
            status = command.main(arguments, prog_name="pysleep", standalone_mode=False)
        except typer.TyperException as error:
            messages.usage_error(error.format_message())
        except InputError as error:
            messages.error(str(error))
        except OSError as error:
            messages.error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        except MemoryError:
            messages.error("This machine ran out of memory.")
        else:
            return status or (SOME_FAILED if messages.skipped_a_night else 0)
    return REFUSED


def run() -> None:
    """The command as a process of its own. At its usual threshold, garbage collection slows torch's imports."""
    gc.set_threshold(50_000)
    sys.exit(main())
