"""The two XML layouts of the National Sleep Research Resource: its own, and Compumedics Profusion's."""

from functools import lru_cache

from pysleep.errors import InputError
from pysleep.hypnogram.entries import PADDED_EPOCHS, Entries, from_rows, stage_list
from pysleep.hypnogram.formats.request import Request
from pysleep.hypnogram.formats.xml_tree import Element, seconds_in, text_of
from pysleep.hypnogram.stage_names import NO_STAGE, StageNames
from pysleep.io.clock import EPOCH_SECONDS

nsrr_stage = lru_cache(maxsize=256)(StageNames("nsrr"))


def read_nsrr(root: Element, request: Request) -> Entries:
    source, rows = request.source, []
    for event in root.iterfind("ScoredEvents/ScoredEvent"):
        # NSRR writes `Obstructive apnea|Obstructive Apnea`, and for a stage `Stage 2 sleep|2`.
        name, _, code = (text_of(event, "EventConcept") or text_of(event, "Name")).partition("|")
        name = " ".join(name.split())
        if text_of(event, "EventType").lower().startswith("stages"):
            name = nsrr_stage(name) or nsrr_stage(code.strip()) or NO_STAGE
        if name != "Recording Start Time":
            rows.append((seconds_in(event, "Start", source), seconds_in(event, "Duration", source, default=0), name))
    return from_rows(source, rows)


def read_profusion(root: Element, request: Request) -> Entries:
    if request.events:
        return read_nsrr(root, request)
    codes = [(stage.text or "").strip() for stage in root.iterfind("SleepStages/SleepStage")]
    epoch_seconds = seconds_in(root, "EpochLength", request.source, default=EPOCH_SECONDS)
    if epoch_seconds <= 0:
        raise InputError(f"{request.source}: <EpochLength> is {epoch_seconds:g}, and must be positive")
    entries = stage_list(request.source, [nsrr_stage(code) or code for code in codes], epoch_seconds)
    entries.slack = PADDED_EPOCHS
    return entries


def without_profusion_events(text: str) -> str:
    """Profusion keeps its stages apart, and parsing the events would take most of the time."""
    if "<CMPStudyConfig" not in text[:200]:
        return text
    before, _, rest = text.partition("<ScoredEvents>")
    return before + rest.partition("</ScoredEvents>")[2]
