"""Philips Sleepware's `.rml`, in which a stage lasts until the next."""

from pysleep.errors import InputError
from pysleep.hypnogram.entries import Entries, from_rows
from pysleep.hypnogram.formats.request import Request
from pysleep.hypnogram.formats.times import parse_clock
from pysleep.hypnogram.formats.xml_tree import Element, seconds_in, text_of


def read_philips(root: Element, request: Request) -> Entries:
    source = request.source
    session, *others = root.findall("Acquisition/Sessions/Session") or [root]
    if others:
        raise InputError(f"{source}: holds {len(others) + 1} recording sessions; export each on its own")
    marks = root.findall("ScoringData/Events/Event") if request.events else _stages(root, request)
    rows = [
        (seconds_in(mark, "Start", source), seconds_in(mark, "Duration", source, default=0), text_of(mark, "Type"))
        for mark in marks
    ]
    end = seconds_in(session, "Duration", source, default=0)
    return from_rows(
        source,
        rows,
        clock=parse_clock(text_of(session, "RecordingStart")),
        only_stages=not request.events,
        end=end,
        open_ended=not (end or request.events),
    )


def _stages(root: Element, request: Request) -> list[Element]:
    """A person's stages, by one set of rules. The program's own are read only if they are asked for."""
    staging = "ScoringData/StagingData"
    options = {rules.tag: stages for rules in root.iterfind(f"{staging}/UserStaging/*") if (stages := list(rules))}
    if automatic := root.findall(f"{staging}/MachineStaging/*/Stage"):
        if request.column is not None:
            options["MachineStaging"] = automatic
        elif not options:
            raise InputError(f"{request.source}: its only stages are automatic; column='MachineStaging' reads those")
    return request.choose(options, "sets of stages")
