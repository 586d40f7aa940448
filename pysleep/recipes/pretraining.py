"""From a prepared cohort and a user's settings to a network and its samplers."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import torch

from pysleep.cohort.folds import dealing_order
from pysleep.cohort.ties import subject_groups
from pysleep.data.cache import Prepared
from pysleep.data.windows import WindowSampler
from pysleep.errors import InputError
from pysleep.recipes.config import RecipeConfig
from pysleep.recipes.health import check_recipe, embedding_health, held_out_loss
from pysleep.recipes.recipe import Recipe
from pysleep.training import ranks
from pysleep.training.distributed import largest
from pysleep.training.loop import Callback, train
from pysleep.training.run_folder import Record, RunFolder, serialised

FEWEST_PEOPLE_TO_HOLD_OUT = 5
FEWEST_STEPS = 100
# A CPU gains nothing from a large batch, and a laptop has little memory to spare.
CPU_ACTIVATION_BYTES = 1 << 30


def weights_digest(network: Recipe) -> str:
    return hashlib.sha256(serialised(network.state_dict())).hexdigest()


class Pretraining:
    """One run, with every default settled: the modalities, the window, the batch and the steps."""

    def __init__(
        self,
        prepared: Prepared,
        recipe: type[Recipe],
        config: RecipeConfig,
        given: Mapping[str, Any],
        device: torch.device,
        initial: Recipe | None = None,
    ) -> None:
        self.prepared, self.device = prepared, device
        described = {each.name: each for each in prepared.modalities}
        usable = {name: prepared.usable_epochs(each) for name, each in described.items()}
        usable = {name: epochs for name, epochs in usable.items() if epochs.any()}
        self.held_out = _held_out_nights(prepared, usable, config)
        self.trained_modalities = list(usable)
        self.epochs = int(np.max(list(usable.values()), axis=0)[~self.held_out].sum())

        modalities = [*(initial.inputs_of() if initial else ()), *(described[name] for name in usable)]
        self.network = recipe.untrained(config, modalities)
        if initial:
            self.network.load_state_dict(initial.state_dict(), strict=False)
        self.config = self.network.config = self._settled(config, given, initial is not None)
        subsets = self.network.plan({(a, b) for a, b in _sharing_a_night(usable, ~self.held_out) if a != b})
        self.subsets = subsets and [
            tuple(signal for signal in self.network.samples_per_epoch(names) if prepared.usable[signal].any())
            for names in subsets
        ]

    def _settled(self, config: RecipeConfig, given: Mapping[str, Any], is_continued: bool) -> RecipeConfig:
        defaults = config.defaults_for(self.epochs)
        if is_continued:  # the model's own settings stand, but for its batch, which suited another cohort
            defaults = {name: value for name, value in defaults.items() if name == "batch_size"}
        config = replace(config, **{name: value for name, value in defaults.items() if name not in given})
        window = config.window if "window" in given else min(config.window, int(self.prepared.epochs.max()))
        batch_size = config.batch_size
        if "batch_size" not in given:
            wanted = min(batch_size, self.epochs // window) // ranks.count()
            fit_everywhere = -largest(-self._windows_that_fit(window))
            batch_size = max(2, min(wanted, fit_everywhere)) * ranks.count()
        if batch_size % ranks.count():
            raise InputError(f"batch_size={batch_size} counts all ranks, so it must divide by {ranks.count()}.")
        steps = math.ceil(config.passes * self.epochs / (batch_size * window * config.accumulation))
        if "passes" not in given:
            steps = max(steps, FEWEST_STEPS)
        return replace(config, window=window, batch_size=batch_size, steps=given.get("steps", steps))

    def _windows_that_fit(self, window: int) -> int:
        config = self.network.config
        # Counted from a layer's saved tensors in fp32; bf16 leaves room to spare.
        per_window = 4 * window * self.network.activations_per_epoch() * (10 * config.width + 2 * config.feed_forward)
        if self.device.type == "cpu":
            return CPU_ACTIVATION_BYTES // per_window
        weights = 20 * sum(tensor.numel() for tensor in self.network.parameters())
        return int(0.85 * torch.cuda.get_device_properties(self.device).total_memory - weights) // per_window

    @property
    def training_nights(self) -> pd.DataFrame:
        return self.prepared.nights[~self.held_out]

    def cohort_digest(self) -> str:
        people = self.prepared.nights[["subject", "site", "age", "sex"]].to_csv(index=False)
        return hashlib.sha256(f"{list(self.prepared.keys)}{people}".encode()).hexdigest()

    def sampler(self, nights: np.ndarray, subsets: Sequence[Sequence[str]] | None, batch_size: int) -> WindowSampler:
        config = self.config
        return WindowSampler(
            self.prepared,
            self.network.samples_per_epoch(self.trained_modalities),
            window=config.window,
            batch_size=batch_size,
            nights=np.flatnonzero(nights),
            subsets=subsets,
            windows_per_night=config.windows_per_night,
            live_fraction=config.live_fraction,
            seed=config.seed,
            rank=ranks.rank(),
            ranks=ranks.count(),
            pin_memory=self.device.type == "cuda",
        )

    def run(self, folder: RunFolder | None, progress: bool, callbacks: Sequence[Callback] = ()) -> list[Record]:
        config, network, device = self.config, self.network, self.device
        held_out = self.sampler(self.held_out, self.subsets, config.batch_size)
        watched = self.sampler(~self.held_out, None, min(config.batch_size, 4 * ranks.count()))

        def validate() -> Record:
            loss = {} if held_out.is_empty else held_out_loss(network, held_out, device, 4 if self.subsets else 1)
            return loss | embedding_health(network, watched, device)

        sampler = self.sampler(~self.held_out, self.subsets, config.batch_size)
        if sampler.is_empty:
            raise InputError(f"No night has every signal of any set that {network.name} trains on: {self.subsets}.")
        if not type(network).__module__.startswith("pysleep."):
            with torch.random.fork_rng([device] if device.type == "cuda" else []):
                check_recipe(network.to(device), sampler(0).map(lambda tensor: tensor.to(device)))
        return train(
            network,
            sampler,
            config,
            device,
            validate=validate,
            folder=folder,
            title="Pretraining",
            progress=progress,
            callbacks=callbacks,
        )


def _held_out_nights(prepared: Prepared, usable: Mapping[str, np.ndarray], config: RecipeConfig) -> np.ndarray:
    """Whole people, kept back for the held-out loss, unless they alone have some modality or pair of them."""
    groups = subject_groups(prepared.nights)
    people = np.unique(groups)
    count = min(math.ceil(config.held_out_fraction * len(people)), len(people) - 1)
    held_out = np.isin(groups, dealing_order(groups, [], config.seed)[:count])
    needed = _sharing_a_night(usable, held_out) - _sharing_a_night(usable, ~held_out)
    return held_out & (len(people) >= FEWEST_PEOPLE_TO_HOLD_OUT and not needed)


def _sharing_a_night(usable: Mapping[str, np.ndarray], nights: np.ndarray) -> set[tuple[str, str]]:
    return {(a, b) for a, b in product(usable, usable) if np.minimum(usable[a], usable[b])[nights].any()}
