"""The parts of a network that are worth compiling.

A network repeats a few blocks many times. Compiled one by one, each is traced once for each shape that it meets, and
serves every layer and modality of that shape.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, wraps
from typing import ParamSpec

import torch
from torch import Tensor

P = ParamSpec("P")
# The limit counts the shapes of all the runs in a process, and at the default of 8 would fall back to eager.
_MOST_SHAPES = 256


@dataclass
class Blocks:
    """How one training run treats blocks."""

    compiled: bool = False
    elements: int = 0  # that blocks have put out, which is what the gain from compiling goes by

    @contextmanager
    def in_use(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            with torch._dynamo.config.patch(recompile_limit=_MOST_SHAPES, accumulated_recompile_limit=_MOST_SHAPES):
                yield
        finally:
            _current.reset(token)


_current: ContextVar[Blocks | None] = ContextVar("blocks", default=None)


def block(function: Callable[P, Tensor]) -> Callable[P, Tensor]:
    """Mark a function or method for compiling. Outside a training step it runs as it is written."""

    @wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> Tensor:
        blocks = None if torch.compiler.is_compiling() else _current.get()
        if blocks is None:
            return function(*args, **kwargs)
        result = (_compiled(function) if blocks.compiled else function)(*args, **kwargs)
        blocks.elements += result.numel()
        return result

    return run


def compiling() -> bool:
    """Whether each new shape would cost a compilation."""
    return torch.compiler.is_compiling() or ((blocks := _current.get()) is not None and blocks.compiled)


@cache
def _compiled(function: Callable[P, Tensor]) -> Callable[P, Tensor]:
    return torch.compile(function, dynamic=False)
