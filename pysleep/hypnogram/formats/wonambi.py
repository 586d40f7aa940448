"""Wonambi's XML, which holds the stages and events of one or more raters."""

from pysleep.hypnogram.entries import Entries, from_rows
from pysleep.hypnogram.formats.request import Request
from pysleep.hypnogram.formats.times import parse_clock
from pysleep.hypnogram.formats.xml_tree import Element, seconds_in, text_of


def read_wonambi(root: Element, request: Request) -> Entries:
    def row(element: Element, name: str) -> tuple[float, float, str]:
        start, end = (seconds_in(element, f"{element.tag}_{edge}", request.source) for edge in ("start", "end"))
        return start, end - start, name

    raters = root.findall("rater")
    active = [rater for rater in raters if _has_annotations(rater)] or raters
    rater = request.choose({text_of(rater, "name"): rater for rater in active}, "raters")
    if request.events:
        rows = [row(event, text_of(kind, "type")) for kind in rater.iterfind("events/event_type") for event in kind]
    else:
        rows = [row(epoch, text_of(epoch, "stage")) for epoch in rater.iterfind("stages/epoch")]
    clock = parse_clock(text_of(root, "dataset/start_time"))
    return from_rows(request.source, rows, clock=clock, only_stages=not request.events)


def _has_annotations(rater: Element) -> bool:
    """A new rater starts with a night of `Unknown`."""
    return any(stage.text != "Unknown" for stage in rater.iter("stage")) or rater.find(".//event") is not None
