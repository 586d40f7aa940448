"""Averaging the steps' figures into records for the log."""

import time
from statistics import fmean

import torch
from torch import Tensor

from pysleep.errors import InputError
from pysleep.training import ranks
from pysleep.training.run_folder import Record

MOST_SKIPPED_IN_A_ROW = 10


class Meter:
    """Figures stay on the device until `read`, which is the one place in the loop that waits for it."""

    def __init__(self, steps: int) -> None:
        self.patience = min(MOST_SKIPPED_IN_A_ROW, steps)
        self.recent: list[dict[str, Tensor]] = []
        self.skipped_in_a_row = 0
        self.restart_clock()

    def restart_clock(self) -> None:
        self.since = time.monotonic()

    def add(self, terms: dict[str, Tensor]) -> None:
        self.recent.append(terms)

    def read(self, step: int) -> Record:
        """Means over all ranks and the finite steps since the last reading. Raises if training has diverged."""
        values = torch.stack([value for terms in self.recent for value in terms.values()])
        numbers = iter((ranks.total(values) / ranks.count()).tolist())
        steps = [{name: next(numbers) for name in terms} for terms in self.recent]
        self.recent = []

        kept = []
        for terms in steps:
            finite = terms.pop("finite")
            self.skipped_in_a_row = 0 if finite else self.skipped_in_a_row + 1
            if finite:
                kept.append(terms)
        if self.skipped_in_a_row >= self.patience:
            raise InputError(
                f"The loss was not finite for {self.skipped_in_a_row} steps up to step {step}; none of them changed "
                "the weights. Try a lower learning_rate, or precision='fp32'."
            )
        latest_stage = [terms for terms in kept if terms.keys() == kept[-1].keys()]
        means = {name: fmean(terms[name] for terms in latest_stage) for name in (kept[-1] if kept else ())}
        seconds = (time.monotonic() - self.since) / len(steps)
        return {"step": step, **means, "skipped": len(steps) - len(kept), "seconds_per_step": seconds}
