"""The one description of an input: which channels feed it, and how they become what a network reads."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Literal

from pysleep.errors import InputError
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.io.derived.quality import RULES

SOURCES = ("eeg", "eog", "emg", "ecg", "airflow", "thorax", "abdomen", "spo2", "ibi", "ppg", "emg_leg")
"""The kinds of channel that are found by their labels. A scanned table has a column for each."""
SETS = ("cns", "ans", "all")
_FAST_HZ = 50

Names = str | Sequence[str]
Scale = Literal["quiet", "local", "spread"] | tuple[float, float]


@dataclass(frozen=True)
class Modality:
    """One input of a model, which gets an encoder of its own. A saved model records those that it uses.

    Give one of `kind`, `labels` and `parts`. Whatever else is left out is as the built-in modality of that kind has it.

    Args:
        name: Lower-case letters, digits and underscores.
        kind: The kind of channel to find, as `channel_kind` names it; or several, of which the first found is used.
        labels: The channels by label, or as "C4 - M1" to derive. Several are the parts of one modality.
        parts: Kinds of channel that are read side by side, as the parts of one modality.
        rate: In Hz. A built-in modality takes its recipe's `fast_rate` or `slow_rate`.
        band: The (low, high) edges in Hz of a causal filter. Either may be None, and (None, None) is no filter.
            Resampling stands in for a high edge of half the rate or more.
        scale: What each epoch is divided by, so that gain and unit do not matter: the median spread of the nearest two
            hours ("local"), their lower quartile ("quiet"), or the whole night's median ("spread"). Or (centre, width),
            which keeps the level as (x - centre) / width; such a signal may also be steady without being invalid.
        readings: The (low, high) values outside which a sample is a dropout. (None, None) accepts all.
        quality: The rule that an epoch must pass to be valid: "brain", "muscle", "beats", "pulse", "breathing",
            "saturation", "changing" or "none".
        system: "cns" for the brain, eyes and chin, or "ans". Some recipes contrast the two.
        fast: Whether the signal is told by its spectrum over seconds, as EEG is, and not by its waveform over an
            epoch, as breathing is. Without a built-in kind, it is so from 50 Hz up.
    """

    name: str
    _: KW_ONLY
    kind: Names = ()
    labels: Names = ()
    parts: Names = ()
    rate: float | None = None
    band: tuple[float | None, float | None] | None = None
    scale: Scale | None = None
    readings: tuple[float | None, float | None] | None = None
    quality: str | None = None
    system: Literal["cns", "ans"] | None = None
    fast: bool | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and re.fullmatch(r"[a-z][a-z0-9_]{0,63}", self.name)) or self.name in SETS:
            rule = f"up to 64 lower-case letters, digits and _, and none of {', '.join(SETS)}"
            raise InputError(f"A modality cannot be called {self.name!r}. Its name is {rule}.")
        self._settle_channels()
        self._inherit()
        self._check_values()

    @cached_property
    def signals(self) -> dict[str, "Modality"]:
        """The arrays that it is read as, by name: itself, or each of its parts."""
        if self.parts:
            return {part: replace(self, name=part, kind=part, parts=()) for part in self.parts}
        if len(self.labels) > 1:
            names = (f"{self.name}_{number}" for number in range(1, len(self.labels) + 1))
            return {name: replace(self, name=name, labels=at) for name, at in zip(names, self.labels, strict=True)}
        return {self.name: self}

    @property
    def is_own(self) -> bool:
        """Whether its channels can be chosen under its own name, and not only under their kind."""
        return bool(self.labels) or not (self.parts or self.name in MODALITIES)

    @property
    def chosen_by(self) -> tuple[str, ...]:
        """The keys of `channels=`, and so the columns of a scanned table, that decide what it reads."""
        return (*([self.name] if self.is_own else []), *self.kind, *self.parts)

    @property
    def level(self) -> tuple[float, float] | None:
        return self.scale if isinstance(self.scale, tuple) else None

    @property
    def samples_per_epoch(self) -> int:
        if self.rate is None:
            raise self._error("rate", "given")
        return round(self.rate * EPOCH_SECONDS)

    def _settle_channels(self) -> None:
        for field in ("kind", "labels", "parts"):
            given = getattr(self, field)
            names = tuple(given) if isinstance(given, list | tuple) else (given,)
            if not all(isinstance(name, str) and name.strip() for name in names) or len(set(names)) < len(names):
                raise self._error(field, "a name, or a list of different names")
            if field != "labels":
                names = tuple("emg" if name == "emg_chin" else name for name in names)
                if not set(names) <= set(SOURCES):
                    raise self._error(field, f"among {', '.join(SOURCES)}; name other channels with labels=")
            self._set(field, names)
        ways = sum(map(bool, (self.kind, self.labels, self.parts)))
        if not ways and self.name in MODALITIES:
            self._set("kind", MODALITIES[self.name].kind)
        elif ways != 1:
            raise InputError(f"The modality {self.name} needs exactly one of kind=, labels= and parts=.")
        if self.name in SOURCES and self.kind[:1] != (self.name,):
            advice = f"Call yours something else, or keep the built-in one and pass channels={{{self.name!r}: LABEL}}."
            raise InputError(f"A modality called {self.name} reads channels of that kind. {advice}")

    def _inherit(self) -> None:
        """Fill what was left out, so that a saved description never depends on a later version's defaults."""
        namesake, first = MODALITIES.get(self.name), next(iter((*self.kind, *self.parts)), "")
        like = namesake if namesake and namesake.kind == self.kind else MODALITIES.get(first)
        plain: dict[str, Any] = {
            "rate": None,
            "band": (None, None),
            "scale": "local",
            "readings": (None, None),
            "quality": "none",
        }
        plain |= {"system": "ans", "fast": _is_number(self.rate) and (self.rate or 0) >= _FAST_HZ}
        for field, default in plain.items():
            value = getattr(self, field)
            value = value if value is not None else getattr(like, field, default)
            self._set(field, tuple(value) if isinstance(value, list) else value)

    def _check_values(self) -> None:
        if self.rate is not None or self.labels:
            samples = (self.rate or 0) * EPOCH_SECONDS if _is_number(self.rate) else 0
            if samples < 1 or not math.isclose(samples, round(samples)):
                raise self._error("rate", f"in Hz, and give a whole number of samples in {EPOCH_SECONDS} s")
            self._set(
                "rate", round(samples) / EPOCH_SECONDS if round(samples) % EPOCH_SECONDS else round(self.rate or 0)
            )
        if not _is_range(self.band, 0, math.inf) or 2 * ((self.band or (0,))[0] or 0) >= (self.rate or math.inf):
            raise self._error("band", f"(low, high) in Hz, and start above 0 and below half the rate of {self.rate} Hz")
        if self.quality not in ("none", *RULES):
            raise self._error("quality", f"one of {', '.join(RULES)} and none")
        if not _is_range(self.readings, -math.inf, math.inf):
            raise self._error("readings", "(low, high)")
        level = self.level or ()
        if self.scale not in ("quiet", "local", "spread") and not (
            len(level) == 2 and all(map(_is_number, level)) and min(level[1:]) > 0
        ):
            raise self._error("scale", "'quiet', 'local', 'spread', or (centre, width) with a width above 0")
        if self.system not in ("cns", "ans"):
            raise self._error("system", "'cns' or 'ans'")
        if not isinstance(self.fast, bool):
            raise self._error("fast", "True or False")
        for field in ("band", "scale", "readings"):  # plain numbers, for JSON
            if isinstance(pair := getattr(self, field), tuple):
                self._set(field, tuple(None if value is None else float(value) for value in pair))

    def _set(self, field: str, value: Any) -> None:
        object.__setattr__(self, field, value)

    def _error(self, field: str, wanted: str) -> InputError:
        return InputError(f"The modality {self.name} has {field}={getattr(self, field)!r}, which must be {wanted}.")


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _is_range(pair: Any, above: float, below: float) -> bool:
    if not (isinstance(pair, tuple) and len(pair) == 2):
        return False
    edges = [edge for edge in pair if edge is not None]
    return all(_is_number(edge) and above < edge < below for edge in edges) and edges == sorted(set(edges))


MODALITIES: dict[str, Modality] = {}
"""The built-in modalities."""
MODALITIES |= {
    modality.name: modality
    for modality in (
        # Scorers also cut at 35 Hz, but the muscle activity above that helps a model to tell wake from REM.
        *(
            Modality(name, kind=name, band=(0.3, None), scale="quiet", quality="brain", system="cns", fast=True)
            for name in ("eeg", "eog")
        ),
        Modality("emg", kind="emg", band=(10, 100), scale="quiet", quality="muscle", system="cns", fast=True),
        Modality("emg_leg", kind="emg_leg", band=(10, 100), scale="quiet", quality="muscle", fast=True),
        Modality("ecg", kind="ecg", band=(0.3, 70), quality="beats", fast=True),
        Modality("airflow", kind="airflow", band=(0.03, 15), quality="breathing"),
        *(Modality(name, kind=name, band=(0.1, 15), quality="breathing") for name in ("thorax", "abdomen")),
        Modality("belt", kind=("abdomen", "thorax"), band=(0.1, 15), quality="breathing"),
        # Three to 48 breaths a minute: drift lies below, and snoring and the heartbeat above.
        Modality("resp", kind=("abdomen", "thorax", "airflow"), band=(0.05, 0.8), quality="breathing"),
        Modality("spo2", kind="spo2", scale=(95, 4), readings=(20, 101), quality="saturation"),
        Modality("ibi", kind=("ibi", "ecg"), scale=(900, 200), readings=(250, 2500), quality="changing"),
        Modality("ppg", kind="ppg", rate=32, band=(0.3, None), quality="pulse"),
    )
}

Wanted = Mapping[str, float] | Iterable[Modality | str]
"""Modalities; or rates by name, for built-in signals as they were recorded, with no filter and no quality rule."""


def as_modalities(wanted: Wanted) -> tuple[Modality, ...]:
    if isinstance(wanted, Mapping):
        return tuple(_as_recorded(find_modality(name), rate) for name, rate in wanted.items())
    found = tuple(map(find_modality, [wanted] if isinstance(wanted, str | Modality) else wanted))
    names = [name for modality in found for name in {modality.name, *modality.signals}]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"Two of the modalities are called {name}, or have a part of that name. Leave one out.")
    return found


def _as_recorded(modality: Modality, rate: float) -> Modality:
    band = modality.band if modality.name == "resp" else (None, None)  # RESP is nothing but its band
    return replace(modality, rate=rate, band=band, quality="none")


def find_modality(given: Modality | str) -> Modality:
    if isinstance(given, Modality):
        return given
    if not (isinstance(given, str) and given.lower() in MODALITIES):
        choices = f"Choose from {', '.join(MODALITIES)}, or describe it with pysleep.Modality."
        raise InputError(f"There is no signal {given!r}. {choices}")
    return MODALITIES[given.lower()]


def signals_of(modalities: Iterable[Modality]) -> dict[str, Modality]:
    return {name: signal for modality in modalities for name, signal in modality.signals.items()}
