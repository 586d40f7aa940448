"""What every reader's refusals have in common."""

from collections.abc import Iterator
from contextlib import contextmanager

from pysleep.errors import InputError

_KEPT_START, _KEPT_END = 400, 200  # the file's name comes first, and the way forward last


@contextmanager
def brief_refusals(source: object) -> Iterator[None]:
    """Keep a refusal to one short line, whatever it quotes from a damaged file."""
    try:
        yield
    except InputError as error:
        text = str(error).replace("\n", "\\n")
        error.args = (f"{text[:_KEPT_START]} ... {text[-_KEPT_END:]}" if len(text) > _KEPT_START + _KEPT_END else text,)
        raise
    except MemoryError:
        raise InputError(f"{source}: reading it takes more memory than there is") from None


@contextmanager
def library_refusals(source: object, how: str) -> Iterator[None]:
    """Tell a library's many kinds of error about a file as bad input."""
    with brief_refusals(source):
        try:
            yield
        except Exception as error:
            raise InputError(f"{source}: cannot be read {how}: {error}") from error
