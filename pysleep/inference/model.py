"""The model that users hold."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pysleep.cohort.scan import scan
from pysleep.data.cache import prepare_cache
from pysleep.data.normaliser import Track, any_valid
from pysleep.devices import Device, check_precision, computing_in, pick_device
from pysleep.errors import InputError
from pysleep.files import user_path
from pysleep.inference.basis import Basis
from pysleep.inference.dataset import NightDataset
from pysleep.inference.embedder import Embedder
from pysleep.inference.features import Encoded, Features, encode_tracks, epoch_features
from pysleep.inference.live.bed import PATIENCE, Inputs
from pysleep.inference.live.ward import Stream, Ward
from pysleep.inference.nights import night_covariates, open_night, read_tracks
from pysleep.inference.provenance import Provenance
from pysleep.inference.results import Prediction, prediction
from pysleep.inference.storage import read_model, write_model
from pysleep.inference.subjects import SeenSubjects
from pysleep.inference.targets import read_target
from pysleep.io.channels.montage import Overrides, expected_of, overrides_for
from pysleep.io.leads import leads_in
from pysleep.io.modality import SETS, Modality
from pysleep.io.recordings.opening import Recording
from pysleep.models.fusion import join_features
from pysleep.models.heads import Head
from pysleep.ops.check import require_correct_kernels
from pysleep.recipes import find_recipe
from pysleep.recipes.config import RecipeConfig
from pysleep.recipes.inputs import names_in
from pysleep.recipes.recipe import Recipe

Modalities = Modality | str | Sequence[Modality | str] | None


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A pretrained network, and a head once a probe or fine-tuning has fitted one."""

    network: Recipe
    head: Head | None = None
    subjects: SeenSubjects = field(default_factory=SeenSubjects)
    log: list[dict[str, float]] = field(default_factory=list)  # of the run that made it; not saved
    precision: str = "fp32"  # or "bf16", which is quicker on a GPU and less exact; not saved
    provenance: Provenance | None = None  # of the head, if `probe` or `finetune` fitted it

    def __post_init__(self) -> None:
        check_precision(self.precision)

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
    def inputs(self) -> tuple[Modality, ...]:
        """The description of each of `modalities`."""
        return self.network.inputs_of()

    @property
    def parameters(self) -> int:
        return sum(tensor.numel() for tensor in self.network.parameters())

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    @torch.inference_mode()
    def embed(
        self,
        recording: Any,
        per: str = "epoch",
        modalities: Modalities = None,
        *,
        fusion: str = "mean",
        channels: Overrides | None = None,
        precision: str | None = None,
    ) -> np.ndarray:
        """float32 (epochs, dim), or (dim,) with per="night". NaN where nothing was usable.

        fusion: "mean" averages the usable modalities. "concat" lays them side by side, with NaN for each unusable one.
        The other arguments are those of `predict`.
        """
        check_embedding(per, fusion)
        chosen, model = self.select(modalities), self.with_precision(precision)
        tracks, basis = self._read(*open_night(recording, channels, self.inputs), chosen)
        basis.tell_of_losses([name for name in chosen if name in names_in(modalities)])
        features = model._features(tracks, chosen, per == "night", None)
        # What was not usable is NaN, since zeros would pass for a value.
        embedding = join_features(*features.stacked(chosen), fusion, missing=torch.nan).numpy()
        return embedding[0] if per == "night" else embedding

    @torch.inference_mode()
    def predict(
        self,
        recording: Any,
        modalities: Modalities = None,
        lookahead: int | None = None,
        *,
        channels: Overrides | None = None,
        precision: str | None = None,
    ) -> Prediction:
        """A Hypnogram; with an event head, a DataFrame with a row per epoch; with a per-night head, a Series.

        Its `attrs` have each modality's "usable" share of the night, and those that are "unfamiliar" to the head.

        recording: a path, an mne Raw, `from_arrays` or a row of `scan`.
        modalities: names or sets (CNS, ANS) to score from. By default, all that the head and the recording have.
        lookahead: score as a stream would that waits this many epochs. By default the whole night is used.
        channels: choices that replace the automatic ones, as {"eeg": "C4 - M1", "ecg": None}. A list, or "all", gives
            several leads, and each epoch is then scored from those that are usable in it.
        precision: "fp32", or "bf16", which is quicker on a GPU and less exact. By default the model's.
        """
        head, chosen = self.check_prediction(modalities, lookahead)
        model = self.with_precision(precision)
        night, overrides = open_night(recording, channels, self.inputs)
        tracks, basis = self._read(night, overrides, chosen)
        used = basis.enough_for_a_night(self.provenance) if head.task.kind == "night" else chosen
        basis.tell_of_losses(expected_of(self.network.inputs_of(chosen), overrides))
        features = model._features(tracks, used, head.task.kind == "night", lookahead)
        if self.provenance:
            basis = replace(basis, distances=self.provenance.distances(features))
            basis.tell_of_unfamiliar(self.provenance)
        values = head.predict(*features.stacked(head.modalities), night_covariates(recording, head.task.covariates))
        return prediction(head.task, values, night.header.start_time, basis)

    def stream(
        self,
        inputs: Inputs,
        lookahead: int = 0,
        modalities: Modalities = None,
        *,
        channels: Overrides | None = None,
        patience: float = PATIENCE,
    ) -> Stream:
        """Score one night as its samples arrive. The results are those of `predict` with the same `lookahead`.

        inputs: {label: rate in Hz} for samples in microvolts, percent or milliseconds; or `Channel`s, which have units.
        patience: the seconds for which the other channels may run on before a silent one counts as dropped out.
        """
        return Stream(self.ward(lookahead, modalities), inputs, channels, patience)

    def ward(self, lookahead: int = 0, modalities: Modalities = None, *, precision: str | None = None) -> Ward:
        """Score many beds live, in one batch. The arguments are those of `predict`."""
        if lookahead is None:
            raise InputError("A stream cannot see the whole night: lookahead must be a whole number of epochs.")
        head, chosen = self.check_prediction(modalities, lookahead)
        return Ward(self.network, head, chosen, int(lookahead), self.with_precision(precision).precision)

    def dataset(
        self,
        data: Any,
        target: str | Sequence[str] | None = "stage",
        window: int | None = None,
        *,
        cache: str | Path | None = None,
    ) -> NightDataset:
        """A torch Dataset of (signals, valid, labels), read from the cache and normalised as this model expects.

        signals: float32 (epochs, samples) by name, and valid: bool (epochs,). What a night lacks is invalid zeros.
        labels: int64 (epochs,), with -1 for unknown. A per-night target has one label, a float if it is a number.

        data: anything that `scan` takes.
        target: as for `probe`; or None for nights with no labels.
        window: the epochs in an item. The last of a night is padded. By default an item is a whole night.
        """
        if window is not None and not (isinstance(window, Integral) and not isinstance(window, bool) and window >= 1):
            raise InputError(f"window={window!r} must be a whole number of epochs from 1 up, or None.")
        nights = scan(data, modalities=self.inputs)
        found = None if target is None else read_target(nights, target)
        prepared = prepare_cache(nights, self.inputs, cache)
        return NightDataset(
            prepared, found and found._replace(labels=[found.labels[row] for row in prepared.rows]), window
        )

    def to_torch(self, per: str = "epoch", modalities: Modalities = None, *, fusion: str = "mean") -> Embedder:
        """A copy of the encoders as a module, from a batch of `dataset`'s signals and valid to (B, T, dim).

        On a whole night it equals `embed` with these arguments, but gives zeros for NaN, which would spoil gradients.
        """
        check_embedding(per, fusion)
        return Embedder(copy.deepcopy(self.network), self.select(modalities), per, fusion).eval()

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write config.json and model.safetensors into the folder `path`."""
        write_model(user_path(path), self.network, self.head, self.subjects, self.provenance, overwrite)

    def untrained(self) -> "Model":
        """The same network as it was before any training."""
        return Model(self.network.untrained(self.config, self.inputs).to(self.device), precision=self.precision)

    def with_precision(self, precision: str | None) -> "Model":
        """This model, computing its features in "fp32" or "bf16". None changes nothing."""
        return self if precision is None else replace(self, precision=precision)

    def with_head(self, head: Head, nights: pd.DataFrame | None = None, network: Recipe | None = None) -> "Model":
        """This model with a head that was fitted on `nights`, and with the fine-tuned `network` if there is one."""
        seen = self.subjects if nights is None else self.subjects.including(nights)
        return replace(self, network=network or self.network, head=head.cpu().eval(), subjects=seen, provenance=None)

    def seen(self, subjects: Iterable[str]) -> int:
        """How many of these people the model was trained on."""
        return self.subjects.count(subjects)

    def select(self, modalities: Modalities = None) -> tuple[str, ...]:
        """The model's modalities that these names and sets (EEG, CNS, ANS, all) stand for."""
        meanings = {name: {name} for name in self.modalities} | {
            name: {each.name for each in self.inputs if name in ("all", each.system)} for name in SETS
        }
        chosen: set[str] = set()
        for name in names_in(modalities) or [""]:
            if not meanings.get(name):
                raise InputError(f"This model has no modality {name!r}. It has: {', '.join(self.modalities)}.")
            chosen |= meanings[name]
        return tuple(name for name in self.modalities if name in chosen)

    def check_lookahead(self, lookahead: int | None) -> None:
        if lookahead is not None and not (isinstance(lookahead, Integral) and 0 <= lookahead < self.config.live_window):
            raise InputError(f"lookahead={lookahead!r} must be a whole number from 0 to {self.config.live_window - 1}.")

    def check_prediction(self, modalities: Modalities, lookahead: int | None) -> tuple[Head, tuple[str, ...]]:
        """The head and the modalities that it would use, if the model can predict with these settings."""
        if self.head is None:
            advice = "Fit one with probe or finetune, and use report.model or --save-model."
            raise InputError(f"This model has no head, so it can only embed. {advice}")
        if self.head.task.kind == "night" and lookahead is not None:
            raise InputError("This model predicts once for a whole night, so it takes no lookahead and cannot stream.")
        self.check_lookahead(lookahead)
        fitted, asked = self.head.modalities, self.select(modalities)
        chosen = tuple(name for name in asked if name in fitted)
        # A set, such as ANS, stands for those of it that were fitted.
        required = set(asked) & set(names_in(modalities)) if chosen else set(asked)
        if unfitted := sorted(required - set(fitted)):
            raise InputError(f"This model's head was fitted on {', '.join(fitted)}, and not on {', '.join(unfitted)}.")
        return self.head, chosen

    @torch.no_grad()
    def encode(self, tracks: Mapping[str, Track], modalities: Modalities = None, live: bool = False) -> Encoded:
        """Each chosen modality that the night has, normalised by the whole night, or if `live` by the night so far."""
        with computing_in(self.precision, self.device):
            return {name: encode_tracks(self.network, name, tracks, live) for name in self._held(tracks, modalities)}

    def epoch_features(
        self, encoded: Encoded, lookahead: int | None, at: np.ndarray | None = None, stride: int = 1
    ) -> Features:
        """What `encode` gave, in its context and on the host. `at` picks some epochs."""
        with computing_in(self.precision, self.device):
            return epoch_features(self.network, encoded, lookahead, at, stride)

    @torch.no_grad()
    def night_features(self, tracks: Mapping[str, Track], modalities: Modalities = None) -> dict[str, Tensor]:
        """One vector for each chosen modality that has a usable epoch."""
        with computing_in(self.precision, self.device):
            return {
                name: self.network.summarise(name, embeddings[None], valid[None])[0].float().cpu()
                for name, (embeddings, valid) in self.encode(tracks, modalities).items()
                if valid.any()
            }

    def _read(self, night: Recording, overrides: Overrides, chosen: Sequence[str]) -> tuple[dict[str, Track], Basis]:
        read = self.network.inputs_of(chosen)
        tracks = read_tracks(night, read, overrides_for(read, overrides, self.inputs))
        nothing, usable = np.zeros_like(next(iter(tracks.values())).valid), {}
        for each in read:
            leads = [tracks[lead] for signal in each.signals for lead in leads_in(tracks, signal)]
            usable[each.name] = any_valid(leads) if leads else nothing
        basis = Basis(night.name, usable)
        basis.require_signal()
        return tracks, basis

    def _features(
        self, tracks: Mapping[str, Track], modalities: Sequence[str], per_night: bool, lookahead: int | None
    ) -> Features:
        """With a row per epoch, or one for the night."""
        if not per_night:
            return self.epoch_features(self.encode(tracks, modalities, lookahead is not None), lookahead)
        vectors = {name: vector[None] for name, vector in self.night_features(tracks, modalities).items()}
        return Features(vectors, dict.fromkeys(vectors, torch.tensor([True])))

    def _held(self, tracks: Mapping[str, Track], modalities: Modalities) -> list[str]:
        chosen = self.select(modalities)
        return [name for name in self.network.held_by(tracks) if name in chosen]


def check_embedding(per: str, fusion: str) -> None:
    if per not in ("epoch", "night"):
        raise InputError(f"per={per!r} must be 'epoch' or 'night'.")
    if fusion not in ("mean", "concat"):
        raise InputError(f"fusion={fusion!r} must be 'mean' or 'concat'.")


def load(
    path: str | Path, device: Device = None, *, recipe: str | type[Recipe] | None = None, precision: str = "fp32"
) -> Model:
    """Open a folder that `pretrain` or `Model.save` wrote.

    recipe: the class that made it, if that is one of your own.
    precision: "fp32", or "bf16", which is quicker on a GPU and less exact.
    """
    network, head, subjects, provenance = read_model(user_path(path), find_recipe(recipe) if recipe else None)
    device = pick_device(device)
    if device.type == "cuda":
        require_correct_kernels(device, scoring=True)
    return Model(network.to(device), head, subjects, precision=precision, provenance=provenance)
