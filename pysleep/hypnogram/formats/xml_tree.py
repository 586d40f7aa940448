"""Parsing XML safely, for the readers of each layout."""

import io
from xml.etree import ElementTree

import defusedxml.ElementTree

from pysleep.errors import InputError
from pysleep.tables.rows import to_number

Element = ElementTree.Element

MAX_TAGS = 3_000_000
MAX_PROLOGUE = 1_000_000  # characters before the root; reading them in pieces takes quadratic time


def parse_xml(text: str, source: str) -> Element:
    """The root, with no namespaces in its tags."""
    opening = text[:200].lower()
    if "<html" in opening or "<!doctype html" in opening:
        raise InputError(f"{source}: a web page, as a failed download leaves, and not annotations")
    if text.count("<") > MAX_TAGS:
        raise InputError(f"{source}: over the limit of {MAX_TAGS:,} XML tags")
    try:
        # Entities can be declared only before the root. Once defusedxml has passed that far,
        # the standard parser is safe, and it is several times quicker.
        next(defusedxml.ElementTree.iterparse(io.StringIO(text[:MAX_PROLOGUE]), events=("start",), forbid_dtd=True))
        root = ElementTree.fromstring(text)
    except defusedxml.DefusedXmlException as error:
        raise InputError(f"{source}: XML with a DOCTYPE or entities is not read; remove the declaration") from error
    except ElementTree.ParseError as error:
        raise InputError(f"{source}: broken XML ({error})") from error
    if root.tag.startswith("{"):
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
    return root


def text_of(parent: Element, name: str) -> str:
    """The text of a child or an attribute, and "" if there is neither."""
    return (parent.findtext(name) or parent.get(name) or "").strip()


def seconds_in(parent: Element, name: str, source: str, default: float | None = None) -> float:
    text = text_of(parent, name)
    number = to_number(text) if text else default
    if number is None:
        raise InputError(f"{source}: <{name}> of a <{parent.tag}> is {text[:40]!r}, not a number of seconds")
    return number
