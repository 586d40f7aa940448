"""The choice of one signal for each source, and that choice as text that a user can edit."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache

from pysleep.errors import InputError
from pysleep.io.channels.candidates import Candidate, candidates
from pysleep.io.channels.spot_checks import sample_recording
from pysleep.io.recordings.edf import Channel, Signal
from pysleep.io.recordings.opening import Recording

SOURCES = ("eeg", "eog", "emg", "ecg", "airflow", "thorax", "abdomen", "spo2", "ibi")
UNUSED = "none"
Overrides = Mapping[str, str | None]


def choose_channels(
    channels: Sequence[Channel], overrides: Overrides | None = None, is_live: Callable[[int], bool] | None = None
) -> dict[str, Signal]:
    """The best signal for each source that the channels offer, by position and at its native rate.

    An override is a label, "C4 - M1" to derive, or None or "none" to leave the source out. `is_live(position)` is
    asked only where there is a choice to make. If every candidate looks dead, the best named is kept: it may work
    for a part of the night, and its flat epochs are invalid anyway.
    """
    overrides = check_overrides(overrides or {})

    def works(candidate: Candidate) -> bool:
        return is_live is None or all(map(is_live, candidate))

    chosen: dict[str, Candidate] = {}
    for source, options in candidates(channels).items():
        if source in overrides:
            if (text := overrides[source]) is not None:
                chosen[source] = _resolve(source, text, channels)
        elif options:
            chosen[source] = next(filter(works, options), options[0]) if len(options) > 1 else options[0]
    return {
        source: Signal(found[0], found[1] if len(found) > 1 else None, step=source == "spo2")
        for source, found in chosen.items()
    }


def choose_montage(recording: Recording, overrides: Overrides | None = None) -> dict[str, Signal]:
    """`choose_channels` for a recording, which is sampled to pass over dead channels."""
    live = cache(lambda: sample_recording(recording).live)
    try:
        return choose_channels(recording.header.channels, overrides, lambda position: position in live())
    except InputError as error:
        if recording.name in str(error):
            raise
        raise InputError(f"{recording.name}: {error}") from None


def check_overrides(overrides: Overrides) -> dict[str, str | None]:
    """The overrides with sources in lower case, and None for each source to leave out."""
    checked: dict[str, str | None] = {}
    for source, text in overrides.items():
        if str(source).lower() not in SOURCES:
            raise InputError(f"channels: {source!r} is not a source; the sources are {', '.join(SOURCES)}")
        if not isinstance(text, str | None):
            raise InputError(f"channels: {source} is {text!r}; give a label, 'C4 - M1' to derive, or None")
        checked[source.lower()] = None if text is None or text.strip().lower() == UNUSED else text
    return checked


def describe(signal: Signal, channels: Sequence[Channel]) -> str:
    """The override that gives this signal again. `EEG #2` is the second channel labelled `EEG`."""
    labels = [channel.label for channel in channels]

    def name(position: int, numbered: bool) -> str:
        label = labels[position]
        number = labels[: position + 1].count(label)
        return f"{label} #{number}".strip() if numbered or number > 1 else label

    positions = [int(at) for at in (signal.channel, signal.reference) if at is not None]
    text = " - ".join(name(at, numbered=False) for at in positions)
    if text.lower() in ("", UNUSED) or (len(positions) > 1 and _find(text, labels) is not None):
        return " - ".join(name(at, numbered=True) for at in positions)
    return text


def _resolve(source: str, text: str, channels: Sequence[Channel]) -> Candidate:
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
    raise InputError(f"{source} is set to {text!r}, but there is no such channel among {', '.join(labels)}")


def _find(text: str, labels: list[str]) -> int | None:
    text = text.strip()
    if text in labels:
        return labels.index(text)
    if numbered := re.fullmatch(r"(.*?) ?#([1-9]\d*)", text):
        positions = [at for at, label in enumerate(labels) if label == numbered[1]]
        if int(numbered[2]) <= len(positions):
            return positions[int(numbered[2]) - 1]
    return next((at for at, label in enumerate(labels) if label.casefold() == text.casefold()), None)
