"""Progress bars, drawn on standard error so that results can be piped."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.text import Text

from pysleep.text import printable

SECONDS_BETWEEN_LINES = 30
_IS_SHOWN = ContextVar("is_shown", default=True)


class _PlainConsole(Console):
    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(printable(text), **options)


console = _PlainConsole(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def progress_shown(show: bool) -> Iterator[None]:
    """Without `show`, no bar is drawn inside this block, however deep the work that would draw it."""
    token = _IS_SHOWN.set(show and _IS_SHOWN.get())
    try:
        yield
    finally:
        _IS_SHOWN.reset(token)


@contextmanager
def progress_bar(title: str, total: int, done: int = 0, show: bool = True) -> Iterator[Callable[..., None]]:
    """Yield `advance(note="")`, to call once per unit of work."""
    show = show and _IS_SHOWN.get()
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.fields[note]}", markup=False),
    )
    with Progress(*columns, console=console, disable=not show or total <= done, redirect_stdout=False) as bar:
        bar.add_task(printable(title), total=total, completed=done, note="")
        task, printed_at = bar.tasks[0], time.monotonic()

        def advance(note: str = "") -> None:
            nonlocal printed_at
            bar.update(task.id, advance=1, note=printable(note))
            # In a log file, such as Slurm's, the bar itself appears only when it ends.
            is_log = show and not (console.is_interactive or console.is_jupyter)
            if is_log and time.monotonic() - printed_at >= SECONDS_BETWEEN_LINES:
                left = f", {timedelta(seconds=task.time_remaining)} left" if task.time_remaining else ""
                console.print(f"{task.description} {task.completed}/{total}{left} {task.fields['note']}".rstrip())
                printed_at = time.monotonic()

        yield advance
