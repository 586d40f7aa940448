"""The types that a setting may have, and checking a value against one."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pysleep.errors import InputError


@dataclass(frozen=True, repr=False)
class Range:
    words: str
    holds: Callable[[float], bool]

    def __repr__(self) -> str:  # as `help()` shows it
        return repr(self.words)


Count = Annotated[int, Range("a whole number from 1 up", lambda value: value >= 1)]
Whole = Annotated[int, Range("a whole number from 0 up", lambda value: value >= 0)]
Positive = Annotated[float, Range("a number above 0", lambda value: value > 0)]
Weight = Annotated[float, Range("a number from 0 up", lambda value: value >= 0)]
Share = Annotated[float, Range("a number from 0 to 1", lambda value: 0 <= value <= 1)]
Rate = Annotated[float, Range("a number from 0 to below 1", lambda value: 0 <= value < 1)]

_PLAIN = {int: "a whole number", float: "a number", str: "text", bool: "true or false", NoneType: "None"}


def checked(name: str, value: Any, hint: Any) -> Any:
    """The value as a plain Python one, if it fits its field's annotation."""
    try:
        wanted = _in_words(hint)
    except KeyError:
        kinds = "int, float, str, bool, a Literal, or a tuple, list or union of those"
        raise InputError(f"The setting {name} has the type {hint}, which cannot be saved. Use {kinds}.") from None
    try:
        return _fitted(value, hint)
    except ValueError:
        raise InputError(f"The setting {name} is {value!r}, and must be {wanted}.") from None


def _in_words(hint: Any) -> str:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return arguments[1].words if isinstance(arguments[1], Range) else _in_words(arguments[0])
    if origin is Literal:
        return "one of " + ", ".join(map(repr, arguments))
    if origin in (Union, UnionType):
        return " or ".join(map(_in_words, arguments))
    if origin is list or arguments[-1:] == (...,):
        return f"a list, each item {_in_words(arguments[0])}"
    return f"a list of {', then '.join(map(_in_words, arguments))}" if origin is tuple else _PLAIN[hint]


def _fitted(value: Any, hint: Any) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        plain = _fitted(value, arguments[0])
        if not isinstance(arguments[1], Range) or arguments[1].holds(plain):
            return plain
    elif origin is Literal:
        return arguments[arguments.index(value)]
    elif origin in (Union, UnionType):
        for option in arguments:
            with suppress(ValueError):
                return _fitted(value, option)
    elif origin in (tuple, list):
        if isinstance(value, tuple | list):
            hints = arguments[:1] * len(value) if origin is list or arguments[-1] is ... else arguments
            return origin(_fitted(item, own) for item, own in zip(value, hints, strict=True))
    elif hint in (int, float):
        if (
            isinstance(value, Integral if hint is int else Real)
            and not isinstance(value, bool)
            and math.isfinite(value)
        ):
            return hint(value)
    elif isinstance(value, hint):
        return value
    raise ValueError
