"""The choice of leads for each source, and that choice as text that a user can edit."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache

from pysleep.errors import InputError
from pysleep.io.channels.candidates import Candidate, candidates, distinct_leads
from pysleep.io.channels.spot_checks import sample_recording
from pysleep.io.modality import SOURCES, Modality
from pysleep.io.recordings.edf import Channel, Signal
from pysleep.io.recordings.opening import Recording

UNUSED, EVERY_LEAD = "none", "all"
Overrides = Mapping[str, str | Sequence[str | None] | None]
Montage = Mapping[str, Sequence[Signal]]
"""The leads of each source, and of each signal whose channels were named; by position, at their native rates."""


def choose_channels(
    channels: Sequence[Channel],
    overrides: Overrides | None = None,
    is_live: Callable[[int], bool] | None = None,
    modalities: Sequence[Modality] = (),
) -> Montage:
    """The best lead for each source that the channels offer, and the channels that `modalities` name.

    An override is a label, "C4 - M1" to derive, a list of those, "all", or None or "none" to leave the source out.
    `is_live(position)` is asked only where there is a choice to make. If every candidate looks dead, the best named is
    kept: it may work for a part of the night, and its flat epochs are invalid anyway.
    """
    texts, offered = check_overrides(overrides or {}, modalities), candidates(channels)

    def works(candidate: Candidate) -> bool:
        return is_live is None or all(map(is_live, candidate))

    chosen: dict[str, list[Candidate]] = {}
    for source, options in offered.items():
        if source in texts:
            chosen[source] = _leads(source, texts[source], options, channels)
        elif options:
            chosen[source] = [next(filter(works, options), options[0]) if len(options) > 1 else options[0]]
    for modality in _own(modalities):
        name = modality.name
        if name not in texts:
            for signal, label in zip(modality.signals, modality.labels, strict=False):
                chosen[signal] = [found] if (found := _resolve(name, label, channels)) else []
        elif len(modality.labels) > 1:
            chosen |= _parts(modality, texts[name], channels)
        else:
            chosen[name] = _leads(name, texts[name], offered[modality.kind[0]] if modality.kind else None, channels)
    return {name: [Signal(lead[0], lead[1] if lead[1:] else None) for lead in leads] for name, leads in chosen.items()}


def choose_montage(
    recording: Recording, overrides: Overrides | None = None, modalities: Sequence[Modality] = ()
) -> Montage:
    """`choose_channels` for a recording, which is sampled to pass over dead channels."""
    live = cache(lambda: sample_recording(recording).live)
    try:
        return choose_channels(recording.header.channels, overrides, lambda position: position in live(), modalities)
    except InputError as error:
        if recording.name in str(error):
            raise
        raise InputError(f"{recording.name}: {error}") from None


def choice_names(modalities: Iterable[Modality] = ()) -> tuple[str, ...]:
    """The keys that overrides may have."""
    return (*SOURCES, *(modality.name for modality in _own(modalities)))


def check_overrides(overrides: Overrides, modalities: Iterable[Modality] = ()) -> dict[str, str | None]:
    """The overrides with keys in lower case, lists as text, and None for each source to leave out."""
    checked: dict[str, str | None] = {}
    known = choice_names(modalities)
    for source, given in overrides.items():
        if str(source).lower() not in known:
            raise InputError(f"channels: {source!r} is not a source; the sources are {', '.join(known)}")
        items = given if isinstance(given, list | tuple) else [given]
        if not (items and all(isinstance(item, str | None) for item in items)):
            raise InputError(f"channels: {source} is {given!r}; give a label, 'C4 - M1', a list of them, 'all' or None")
        text = ", ".join(UNUSED if item is None else str(item) for item in items)
        checked[source.lower()] = None if text.strip().lower() == UNUSED else text
    return checked


def overrides_for(read: Sequence[Modality], overrides: Overrides | None, known: Sequence[Modality]) -> Overrides:
    """Overrides that may name any `known` modality, less those of the ones that are not to be read."""
    names = choice_names(read)
    return {name: text for name, text in check_overrides(overrides or {}, known).items() if name in names}


def expected_of(modalities: Iterable[Modality], overrides: Overrides) -> list[str]:
    """The names of those that the user has not switched off, in whole or in part."""
    return [each.name for each in modalities if all(overrides.get(name, "") is not None for name in each.chosen_by)]


def describe(montage: Montage, channels: Sequence[Channel], modalities: Iterable[Modality] = ()) -> dict[str, str]:
    """The overrides that give what this montage holds again. `EEG #2` is the second channel labelled `EEG`."""
    labels = [channel.label for channel in channels]
    columns = {source: [source] for source in SOURCES} | {each.name: list(each.signals) for each in _own(modalities)}
    return {
        column: ", ".join(", ".join(_text_of(lead, labels) for lead in montage[name]) or UNUSED for name in names)
        for column, names in columns.items()
        if any(map(montage.get, names))
    }


def _own(modalities: Iterable[Modality]) -> list[Modality]:
    return [modality for modality in modalities if modality.is_own]


def _text_of(lead: Signal, labels: list[str]) -> str:
    def name(position: int, numbered: bool) -> str:
        label = labels[position]
        number = labels[: position + 1].count(label)
        return f"{label} #{number}".strip() if numbered or number > 1 else label

    positions = [int(at) for at in (lead.channel, lead.reference) if at is not None]
    text = " - ".join(name(at, numbered=False) for at in positions)
    if text.lower() in ("", UNUSED, EVERY_LEAD) or (len(positions) > 1 and _find(text, labels) is not None):
        return " - ".join(name(at, numbered=True) for at in positions)
    return text


def _leads(
    source: str, text: str | None, options: list[Candidate] | None, channels: Sequence[Channel]
) -> list[Candidate]:
    if text is None:
        return []
    if options is None or text.strip().lower() != EVERY_LEAD:
        return list(dict.fromkeys(filter(None, _resolve_list(source, text, channels))))
    return distinct_leads(options, channels)


def _parts(modality: Modality, text: str | None, channels: Sequence[Channel]) -> dict[str, list[Candidate]]:
    found = [None] * len(modality.labels) if text is None else _resolve_list(modality.name, text, channels)
    if len(found) != len(modality.labels):
        parts = ", ".join(modality.labels)
        raise InputError(f"{modality.name} is set to {text!r}; give a label, or None, in place of each of {parts}")
    return {signal: [part] if part else [] for signal, part in zip(modality.signals, found, strict=True)}


def _resolve_list(source: str, text: str, channels: Sequence[Channel]) -> list[Candidate | None]:
    """Commas part the items, except within a label: the longest start that names a channel is taken first."""
    pieces, found = text.split(","), list[Candidate | None]()
    while pieces:
        for count in range(len(pieces), 0, -1):
            item = ",".join(pieces[:count])
            is_unused = item.strip().lower() == UNUSED
            if (lead := None if is_unused else _resolve(source, item, channels)) or is_unused:
                break
        else:
            which = "such channel" if item == text else f"channel {item.strip()!r}"
            labels = ", ".join(channel.label for channel in channels)
            raise InputError(f"{source} is set to {text!r}, but there is no {which} among {labels}")
        found.append(lead)
        del pieces[:count]
    return found


def _resolve(source: str, text: str, channels: Sequence[Channel]) -> Candidate | None:
    labels = [channel.label for channel in channels]
    if (position := _find(text, labels)) is not None:
        return (position,)
    for dash in re.finditer("-", text):
        first, second = _find(text[: dash.start()], labels), _find(text[dash.end() :], labels)
        if first is None or second is None:
            continue
        if first == second:
            raise InputError(f"{source} is set to {text!r}, which subtracts a channel from itself")
        if channels[first].rate != channels[second].rate:
            rates = " and ".join(f"{float(channels[at].rate):g}" for at in (first, second))
            raise InputError(f"{source} is set to {text!r}, but these channels have different rates, {rates} Hz")
        return (first, second)
    return None


def _find(text: str, labels: list[str]) -> int | None:
    text = text.strip()
    if text in labels:
        return labels.index(text)
    if numbered := re.fullmatch(r"(.*?) ?#([1-9]\d*)", text):
        positions = [at for at, label in enumerate(labels) if label == numbered[1]]
        if int(numbered[2]) <= len(positions):
            return positions[int(numbered[2]) - 1]
    return next((at for at, label in enumerate(labels) if label.casefold() == text.casefold()), None)
