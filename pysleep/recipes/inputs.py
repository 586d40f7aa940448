"""From what a user calls the modalities to their descriptions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from pysleep.errors import InputError
from pysleep.io.modality import SETS, Modality, as_modalities, find_modality
from pysleep.recipes.config import RecipeConfig

NINE_MODALITIES = ("eeg", "eog", "emg", "ecg", "airflow", "belt", "spo2", "ibi", "resp")
Given = Modality | str | Iterable[Modality | str] | None


def listed(given: Given) -> list[Modality | str]:
    """None is all. Names are in lower case."""
    if isinstance(given, Mapping):
        return [replace(find_modality(name), rate=rate) for name, rate in given.items()]
    items = given if isinstance(given, Iterable) and not isinstance(given, str) else ["all" if given is None else given]
    return [item.lower() if isinstance(item, str) else item for item in items]


def names_in(given: Given) -> list[str]:
    return [item.name if isinstance(item, Modality) else str(item) for item in listed(given)]


def describe_inputs(given: Given, usual: Sequence[Modality | str], config: RecipeConfig) -> tuple[Modality, ...]:
    """Each with its rate, the CNS first. Names and sets are looked up in `usual`, where the last of a name wins."""
    known = {each.name: each for each in map(find_modality, usual)}
    known |= {item.name: item for item in listed(given) if isinstance(item, Modality) and item.name in known}
    chosen: list[Modality] = []
    for item in listed(given):
        if item in SETS:
            chosen += [each for each in known.values() if item in ("all", each.system)]
        else:
            chosen.append(known[item] if isinstance(item, str) and item in known else find_modality(item))
    if not chosen:
        raise InputError(f"modalities={given!r} leaves nothing to read. The usual ones are: {', '.join(known)}.")
    places = {name: place for place, name in enumerate(known)}
    chosen.sort(key=lambda each: (each.system != "cns", places.get(each.name, len(places))))
    return as_modalities(dict.fromkeys(_with_rate(each, config) for each in chosen).keys())


def _with_rate(modality: Modality, config: RecipeConfig) -> Modality:
    if modality.rate is None:
        return replace(modality, rate=config.fast_rate if modality.fast else config.slow_rate)
    if modality.rate % 1:
        raise InputError(f"The modality {modality.name} has rate={modality.rate}. A model needs a whole number of Hz.")
    return modality
