"""YASA's Hypnogram objects."""

from typing import Any

from pysleep.hypnogram.classes import CLASS_SETS
from pysleep.hypnogram.entries import Entries, header_clock, stage_list
from pysleep.hypnogram.stage_names import stage_name


def from_yasa(hypnogram: Any) -> Entries:
    entries = stage_list("the YASA hypnogram", hypnogram.hypno.tolist(), 1 / hypnogram.sampling_frequency)
    entries.classes = next(classes for classes in CLASS_SETS if len(classes) == hypnogram.n_stages)
    if hypnogram.start is not None:
        entries.clock = header_clock(hypnogram.start.time(), hypnogram.start.date())
        entries.untimed = False
    if hypnogram.proba is not None:
        shares = {stage_name(label): column.to_numpy() for label, column in hypnogram.proba.items()}
        entries.probabilities = {name: shares[name] for name in entries.classes if name in shares}
    return entries
