"""The model that users hold."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pysleep.data.normaliser import Track
from pysleep.devices import Device, pick_device
from pysleep.errors import InputError
from pysleep.inference.features import Features, encode_tracks, epoch_features
from pysleep.inference.storage import read_model, write_model
from pysleep.inference.subjects import SeenSubjects
from pysleep.models.heads import Head
from pysleep.recipes.config import RecipeConfig
from pysleep.recipes.recipe import CNS, Recipe

Modalities = str | Sequence[str] | None


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A pretrained network, and a head once a probe or fine-tuning has fitted one."""

    network: Recipe
    head: Head | None = None
    subjects: SeenSubjects = field(default_factory=SeenSubjects)
    log: list[dict[str, float]] = field(default_factory=list)  # of the run that made it; not saved

    def __repr__(self) -> str:
        head = ", ".join(output.name for output in self.head.task.outputs) if self.head else "no head"
        return f"<{self.network.name} model: {self.parameters:,} parameters; {', '.join(self.modalities)}; {head}>"

    @property
    def config(self) -> RecipeConfig:
        return self.network.config

    @property
    def modalities(self) -> tuple[str, ...]:
        return self.network.modalities

    @property
    def rates(self) -> dict[str, int]:
        """The signals that the model reads, and their rates in Hz."""
        return self.rates_for(self.modalities)

    def rates_for(self, modalities: Sequence[str]) -> dict[str, int]:
        return self.network.rates(self.config, modalities)

    @property
    def parameters(self) -> int:
        return sum(tensor.numel() for tensor in self.network.parameters())

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write config.json and model.safetensors into the folder `path`."""
        write_model(Path(path), self.network, self.head, self.subjects, overwrite)

    def untrained(self) -> "Model":
        """The same network as it was before any training."""
        return Model(self.network.untrained(self.config, self.modalities).to(self.device))

    def with_head(self, head: Head, subjects: Iterable[str] = (), network: Recipe | None = None) -> "Model":
        """This model with a head that was fitted on `subjects`, and with the fine-tuned `network` if there is one."""
        seen = self.subjects.including(subjects)
        return replace(self, network=network or self.network, head=head.cpu().eval(), subjects=seen)

    def seen(self, subjects: Iterable[str]) -> int:
        """How many of these people the model was trained on."""
        return self.subjects.count(subjects)

    def select(self, modalities: Modalities = None) -> tuple[str, ...]:
        """The model's modalities that these names and sets (EEG, CNS, ANS, all) stand for."""
        meanings = {name: {name} for name in self.modalities} | {
            "cns": set(self.modalities) & set(CNS),
            "ans": set(self.modalities) - set(CNS),
            "all": set(self.modalities),
        }
        names = ["all"] if modalities is None else [modalities] if isinstance(modalities, str) else list(modalities)
        chosen: set[str] = set()
        for name in names or [""]:
            if not meanings.get(str(name).lower()):
                raise InputError(f"This model has no modality {name!r}. It has: {', '.join(self.modalities)}.")
            chosen |= meanings[name.lower()]
        return tuple(name for name in self.modalities if name in chosen)

    def check_lookahead(self, lookahead: int | None) -> None:
        if lookahead is not None and lookahead not in range(self.config.live_window):
            raise InputError(f"lookahead={lookahead!r} must be a whole number from 0 to {self.config.live_window - 1}.")

    @torch.no_grad()
    def features(
        self,
        tracks: Mapping[str, Track],
        modalities: Modalities = None,
        lookahead: int | None = None,
        at: Sequence[int] | np.ndarray | None = None,
    ) -> Features:
        """Per-epoch features of each chosen modality that the night has.

        With `lookahead`, they are what a stream would have had. `at` picks some epochs, which is quicker then.
        """
        self.check_lookahead(lookahead)
        return epoch_features(self.network, tracks, self._held(tracks, modalities), lookahead, at)

    @torch.no_grad()
    def night_features(self, tracks: Mapping[str, Track], modalities: Modalities = None) -> dict[str, Tensor]:
        """One vector for each chosen modality that has a usable epoch."""
        encoded = {name: encode_tracks(self.network, name, tracks, False) for name in self._held(tracks, modalities)}
        return {
            name: self.network.summarise(name, embeddings[None], valid[None])[0].cpu()
            for name, (embeddings, valid) in encoded.items()
            if valid.any()
        }

    def _held(self, tracks: Mapping[str, Track], modalities: Modalities) -> list[str]:
        chosen = self.select(modalities)
        return [name for name in self.network.held_by(tracks) if name in chosen]


def load(path: str | Path, device: Device = None) -> Model:
    """Open a folder that `pretrain` or `Model.save` wrote."""
    network, head, subjects = read_model(Path(path))
    return Model(network.to(pick_device(device)), head, subjects)
