"""The two XML layouts of the National Sleep Research Resource: its own, and Compumedics Profusion's."""

import io
from functools import lru_cache
from xml.etree import ElementTree

import defusedxml.ElementTree
import numpy as np

from pysleep.errors import InputError
from pysleep.hypnogram.entries import Entries, stage_list
from pysleep.hypnogram.stage_names import NO_STAGE, StageNames
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.tables.rows import to_number

MAX_TAGS = 3_000_000
MAX_PROLOGUE = 1_000_000  # characters before the root; reading them in pieces takes quadratic time

_nsrr_stage = lru_cache(maxsize=256)(StageNames("nsrr"))


def read_xml(text: str, source: str, events: bool) -> Entries:
    opening = text[:200].lower()
    if "<html" in opening or "<!doctype html" in opening:
        raise InputError(f"{source}: a web page, as a failed download leaves, and not annotations")
    if "<cmpstudyconfig" in opening and not events:
        # Profusion keeps its stages apart, and parsing the events would take most of the time.
        before, _, rest = text.partition("<ScoredEvents>")
        text = before + rest.partition("</ScoredEvents>")[2]
    root = _parse(text, source)
    if root.tag == "PSGAnnotation":
        return _scored_events(root, source)
    if root.tag != "CMPStudyConfig":
        raise InputError(f"{source}: XML with the root <{root.tag}> is neither NSRR's nor Profusion's")
    if events:
        return _scored_events(root, source)
    codes = [(stage.text or "").strip() for stage in root.iterfind("SleepStages/SleepStage")]
    epoch_seconds = _number(root, "EpochLength", source, default=EPOCH_SECONDS)
    if epoch_seconds <= 0:
        raise InputError(f"{source}: <EpochLength> is {epoch_seconds:g}, and must be positive")
    return stage_list(source, [_nsrr_stage(code) or code for code in codes], epoch_seconds)


def _parse(text: str, source: str) -> ElementTree.Element:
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


def _scored_events(root: ElementTree.Element, source: str) -> Entries:
    labels, onsets, durations = [], [], []
    for event in root.iterfind("ScoredEvents/ScoredEvent"):
        # NSRR writes `Obstructive apnea|Obstructive Apnea`, and for a stage `Stage 2 sleep|2`.
        name, _, code = (event.findtext("EventConcept") or event.findtext("Name") or "").partition("|")
        name = " ".join(name.split())
        if (event.findtext("EventType") or "").strip().lower().startswith("stages"):
            name = _nsrr_stage(name) or _nsrr_stage(code.strip()) or NO_STAGE
        if name != "Recording Start Time":
            labels.append(name)
            onsets.append(_number(event, "Start", source))
            durations.append(_number(event, "Duration", source, default=0))
    return Entries(source, labels, np.array(onsets, dtype=float), np.array(durations, dtype=float))


def _number(parent: ElementTree.Element, tag: str, source: str, default: float | None = None) -> float:
    text = parent.findtext(tag, "").strip()
    number = to_number(text) if text else default
    if number is None:
        raise InputError(f"{source}: <{tag}> of a <{parent.tag}> is {text[:40]!r}, not a number of seconds")
    return number
