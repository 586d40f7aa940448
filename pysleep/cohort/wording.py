"""Lists short enough for a message."""

from collections.abc import Iterable


def some(items: Iterable[object], limit: int = 3) -> str:
    texts = list(dict.fromkeys(map(str, items)))
    return ", ".join(texts[:limit]) + (f" and {len(texts) - limit} more" if len(texts) > limit else "")
