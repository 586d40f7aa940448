"""Users' text, made safe for a terminal."""

import re

# Control characters but for the newline, marks that reorder a line, and the surrogates of undecodable file names.
_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Characters that a terminal would obey are spelt out, as in `\\x1b`."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
