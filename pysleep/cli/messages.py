"""Warnings and errors as plain lines, in the command's own terms."""

import re
import warnings
from collections.abc import Sequence
from typing import Any, Self

from pysleep.cli.output import is_first_rank, remark
from pysleep.errors import InputWarning, SkippedNightWarning

# The library's messages name Python arguments, such as `overwrite=True`, `folds='site'` or `channels=`.
_ARGUMENT = re.compile(r"(?<![^\s(])(?P<name>[a-z_]+)=(?P<value>True\b|'[^']*'|[\w.-]*\w)?|`(?P<quoted>[a-z_]+)`")
_OTHER_NAMES = {"codes": "stage_codes", "column": "stage_column"}


class Messages:
    """Inside `with`, each different warning is printed once, without its place in the source."""

    def __init__(self, root: Any, arguments: Sequence[str]) -> None:
        self.skipped_a_night = False
        command = root.commands.get(arguments[0]) if arguments else None
        self._name = f"pysleep {command.name}" if command else "pysleep"
        self._flags = {flag for parameter in (command or root).params for flag in parameter.opts}
        self._typed = " ".join(arguments)
        self._said: set[str] = set()
        self._catcher = warnings.catch_warnings(action="always", category=InputWarning)

    def __enter__(self) -> Self:
        self._catcher.__enter__()
        warnings.showwarning = self._warn
        return self

    def __exit__(self, *error: Any) -> None:
        self._catcher.__exit__(*error)

    def error(self, text: str) -> None:
        remark(f"Error: {_ARGUMENT.sub(self._as_flag, text)}")

    def usage_error(self, text: str) -> None:
        remark(f"Error: {text}\nSee `{self._name} --help`.")

    def _warn(self, message: Warning | str, category: type[Warning], *place: Any, **named: Any) -> None:
        if issubclass(category, SkippedNightWarning):
            if not is_first_rank():  # every rank leaves out the same nights
                return
            self.skipped_a_night = True
        if (text := str(message)) not in self._said:
            self._said.add(text)
            remark(f"Warning: {_ARGUMENT.sub(self._as_flag, text)}")

    def _as_flag(self, match: re.Match[str]) -> str:
        name = match["name"] or match["quoted"]
        flag = "--" + _OTHER_NAMES.get(name, name).replace("_", "-")
        if flag not in self._flags or re.search(rf"(?<![\w-]){re.escape(match[0])}", self._typed):  # the user's text
            return match[0]
        return flag if match["value"] in (None, "True") else f"{flag} {match['value']}"
