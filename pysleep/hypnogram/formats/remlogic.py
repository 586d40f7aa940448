"""RemLogic's export of events as XML. Its text export is a table like any other."""

from pysleep.hypnogram.entries import Entries, from_rows
from pysleep.hypnogram.formats.request import Request
from pysleep.hypnogram.formats.times import Column, clock_times
from pysleep.hypnogram.formats.xml_tree import Element, text_of


def read_remlogic(root: Element, request: Request) -> Entries:
    events = root.findall("Events/Event")
    if not events:
        return from_rows(request.source, [])
    starts, stops = (
        Column([text_of(event, tag) for event in events], range(1, len(events) + 1), f"{request.source}, <{tag}>")
        for tag in ("StartTime", "StopTime")
    )
    onsets, durations, clock = clock_times(starts, stops)
    labels = [text_of(event, "Type") for event in events]
    return Entries(request.source, labels, onsets, durations, clock, clock_only=clock is not None)
