"""Every way to get each source from a list of channels, best first, going by labels, rates, units and types."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations

from pysleep.io.channels.names import Label, parse_label
from pysleep.io.recordings.edf import Channel

Candidate = tuple[int, ...]
"""The position of a channel, then that of the reference to subtract from it, if any."""
_Labels = dict[int, Label]
_Ranked = Iterator[tuple[tuple[int, ...], Candidate]]

# In Hz. Anything slower is an envelope or a trend, such as Sleep-EDF's 1 Hz `EMG submental`.
_LOWEST_RATE = {
    "eeg": 50,
    "reference": 25,
    "eog": 25,
    "emg_chin": 50,
    "ecg": 50,
    "airflow": 1,
    "thorax": 1,
    "abdomen": 1,
    "ppg": 10,
    "emg_leg": 50,
}
_NO_SIGNAL_UNITS = {"ohm", "kohm", "bpm", "db"}
_VOLTAGES = ("eeg", "reference", "eog", "emg_chin", "emg_leg", "ecg")
_NO_VOLTAGE = re.compile(r"%|percent|mm ?hg|cm ?h2[o0]|m?bar|[hk]?pa|m?l/(s|min)|[°º]c?|deg\w*|m?g|m/s.*|lu?x")
_STATED = {"eeg": "EEG", "eog": "EOG", "emg": "EMG", "ecg": "ECG", "ppg": "Pleth"}

# ISRUC labels its inputs by socket, in two ways. Elsewhere the same labels are spare inputs.
_SOCKETS = (
    {"X1": "Chin", "X2": "ECG", "X7": "Thorax", "X8": "Abdomen"},
    {"24": "Chin", "25": "ECG", "30": "Thorax", "31": "Abdomen"},
)
_FLOW_SOCKETS = {"X6": "Flow", "29": "Flow", "DC3": "Cannula"}

_SCALP_ORDER = ("c4", "c3", "cz", "f4", "f3", "fz", "fpz", "fp2", "fp1", "o2", "o1")
_POLE_ORDER = ("ll", "l", "la", "+", "1", "r", "ra", "-", "2", "c", "z", "3")
# Among channels of one kind, the last pattern that a label matches gives its rank; "" stands for all the rest.
_WORD_ORDER = {
    "airflow": (r"new(air)?", r"(air)?flow", "", r"th?erm\w*", r"oral\w*"),
    "thorax": ("", "cal", "inductance"),
    "abdomen": ("", "cal", "inductance"),
    "spo2": ("", "bb?"),
    "ibi": ("",),
    "ppg": ("",),
    "emg_leg": ("",),
}


def candidates(channels: Sequence[Channel]) -> dict[str, list[Candidate]]:
    # A cohort has few montages, so the ranking is remembered. Physical limits differ by file and play no part.
    facts = ((each.label, float(each.rate), each.unit, each.stated_kind, each.is_bad) for each in channels)
    return _candidates(tuple(facts))


def distinct_leads(options: Sequence[Candidate], channels: Sequence[Channel]) -> list[Candidate]:
    """A channel leads once, in its best derivation, and stands alone only if it is in none. A derivation that is
    also stored finished is taken once."""
    meanings = _site_meanings([channel.label for channel in channels])
    seen: list[Candidate] = []
    leads: dict[object, Candidate] = {}
    for option in options:
        if not any(option[0] == other[0] or (len(option) == 1 and option[0] in other) for other in seen):
            seen.append(option)
            own = [parse_label(meanings.get(channels[at].label, channels[at].label)).electrodes for at in option]
            electrodes = own[0] if len(own) == 1 else own[0][:1] + own[1][:1]
            leads.setdefault(electrodes if len(electrodes) == 2 else option, option)
    return list(leads.values())


def kind_of(channel: Channel) -> str:
    """`channel_kind`, but with the channel's unit and stated kind taken into account."""
    return _meaning(channel.label, channel.unit, channel.stated_kind).kind


@lru_cache(maxsize=4096)
def _meaning(text: str, unit: str, stated: str) -> Label:
    """What a label says, unless its unit or its stated kind contradicts it."""
    label, unit = parse_label(text), unit.lower()
    if text.upper() == "RR" and unit in ("ms", "s"):  # else a breathing rate
        return parse_label("IBI")
    if unit == "%" and label.kind == "eeg" and label.says("o2"):
        return parse_label("SpO2")
    # Converters call every channel EEG by default, so that overrules no label.
    is_contradicted = label.kind in _VOLTAGES and stated != "eeg" and not label.kind.startswith(stated)
    if stated in _STATED and (label.is_silent or is_contradicted):
        label = parse_label(_STATED[stated])
    is_other = (label.kind in _VOLTAGES and _NO_VOLTAGE.fullmatch(unit)) or (label.kind, stated) == ("eeg", "other")
    return parse_label("") if is_other or unit in _NO_SIGNAL_UNITS else label


@lru_cache(maxsize=256)
def _candidates(channels: tuple[tuple[str, float, str, str, bool], ...]) -> dict[str, list[Candidate]]:
    meanings = _site_meanings([label for label, *_ in channels])
    believed = _believed_kinds([(parse_label(text).kind, stated) for text, _, _, stated, _ in channels])
    by_kind: dict[str, _Labels] = {}
    for position, (text, rate, unit, stated, is_bad) in enumerate(channels):
        label = _meaning(meanings.get(text, text), unit, stated if stated in believed else "")
        if rate > 0 and rate >= _LOWEST_RATE.get(label.kind, 0) and not is_bad:
            by_kind.setdefault(label.kind, {})[position] = label

    scalp, eyes, mastoids = (by_kind.get(kind, {}) for kind in ("eeg", "eog", "reference"))
    # `EOG-L` is a bare electrode only in a file that stores its electrodes apart.
    finished = bool(scalp) and not any(len(label.electrodes) == 1 for label in scalp.values())
    bare_eyes = {at: eye for at, eye in eyes.items() if not finished or eye.says("e[12]|[lr]oc")}
    ranked = {
        "eeg": _on_head(scalp, scalp, mastoids, _SCALP_ORDER),
        "eog": _on_head(eyes, bare_eyes, mastoids, ("e1", "e2")),
        "emg": _bipolar(by_kind.get("emg_chin", {})),
        "ecg": _bipolar(by_kind.get("ecg", {})),
        **{kind: _by_words(by_kind.get(kind, {}), order) for kind, order in _WORD_ORDER.items()},
    }
    return {
        source: [found for _, found in sorted(options) if len({channels[at][1] for at in found}) == 1]
        for source, options in ranked.items()
    }


def _believed_kinds(kinds: list[tuple[str, str]]) -> set[str]:
    """The stated kinds, less one that a converter gave to every channel. Each pair is by label and stated."""
    believed = {stated for _, stated in kinds}
    if any(stated == "eeg" and kind not in ("eeg", "reference", "other") for kind, stated in kinds):
        believed.remove("eeg")
    return set() if believed == {"other"} else believed


def _site_meanings(labels: list[str]) -> dict[str, str]:
    """Plain names for labels that mean something only beside the other labels of a known montage."""
    present = set(labels)
    meanings: dict[str, str] = {}
    if {"EEG1", "EEG2", "EEG3"} <= present and "EEG4" not in present:  # MESA
        meanings |= {"EEG1": "Fz-Cz", "EEG2": "Cz-Oz", "EEG3": "C4-M1", "Pres": "Nasal pressure"}
    if {"1", "2", "F"} <= present:  # Nox
        meanings |= {"1": "Chin1", "2": "Chin2", "F": "Chin3", "1-2": "Chin1-Chin2"}
    if not any(parse_label(label).kind in ("emg_chin", "ecg") for label in labels) and not present & {"X9", "23"}:
        for sockets in _SOCKETS:
            if sockets.keys() <= present:
                meanings |= sockets | _FLOW_SOCKETS
    return meanings


def _on_head(labels: _Labels, derivable: _Labels, mastoids: _Labels, order: tuple[str, ...]) -> _Ranked:
    """EEG or EOG: against the opposite mastoid, then against anything else, then as stored."""

    def rank(electrodes: tuple[str, ...]) -> tuple[int, ...]:
        if not electrodes:
            return (2, 0)
        site = electrodes[0]
        place = order.index(site) if site in order else len(order)
        opposite = ("m1", "m2") if site[-1] == "z" else ("m2",) if site[-1] in "13579" else ("m1",)
        if len(electrodes) == 1:
            return (1, place)
        return (0, site[0] != "c", electrodes[1] not in opposite, place)

    for at, label in labels.items():
        is_second = not label.electrodes and label.says(r"\w*(sec\w*|[2-9])")  # SHHS's `EEG(sec)`
        yield (*rank(label.electrodes), is_second), (at,)
    for at, label in derivable.items():
        for reference, mastoid in mastoids.items():
            # Both must be stored against the same thing, or the mastoid would be subtracted twice.
            if label.electrodes and mastoid.electrodes and label.electrodes[1:] == mastoid.electrodes[1:]:
                yield (*rank((label.electrodes[0], mastoid.electrodes[0])), True), (at, reference)


def _bipolar(labels: _Labels) -> _Ranked:
    """Chin or ECG: a finished lead, then the difference of two electrodes, then one electrode."""

    def is_vague(label: Label) -> bool:
        return all(re.fullmatch(r"emg\d?|\d|psg|eeg", word) for word in label.words)  # it may be a leg's

    def place(at: int) -> int:
        pole = labels[at].electrodes[0]
        return _POLE_ORDER.index(pole) if pole in _POLE_ORDER else len(_POLE_ORDER)

    for at, label in labels.items():
        yield (is_vague(label), 2 if len(label.electrodes) == 1 else 0, not label.says(r"(e[ck]g|ml)?ii")), (at,)
    singles = sorted((at for at, label in labels.items() if len(label.electrodes) == 1), key=place)
    for first, second in combinations(singles, 2):
        one, other = labels[first], labels[second]
        if one.electrodes != other.electrodes and is_vague(one) == is_vague(other):
            same_side = one.electrodes[0][0] == other.electrodes[0][0]
            yield (is_vague(one), 1, same_side, place(first), place(second)), (first, second)


def _by_words(labels: _Labels, order: tuple[str, ...]) -> _Ranked:
    for at, label in labels.items():
        matches = [rank for rank, pattern in enumerate(order) if pattern and label.says(pattern)]
        yield (max(matches, default=order.index("")),), (at,)
