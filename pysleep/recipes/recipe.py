"""What the training loop and the model ask of a recipe."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from pysleep.data.batch import Batch
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.models.blocks import compiling
from pysleep.models.branches import side_by_side
from pysleep.models.encoders import PatchEncoder, PatchSpec
from pysleep.models.fusion import masked_mean
from pysleep.recipes.augment import shift_in_time
from pysleep.recipes.config import RecipeConfig
from pysleep.training.objective import Objective

CNS = ("eeg", "eog", "emg")
FAST_SIGNALS = (*CNS, "ecg")
NINE_SIGNALS = (*FAST_SIGNALS, "airflow", "belt", "spo2", "ibi", "resp")
# Beyond this an artefact says nothing more, and would swamp half precision.
CLIP = 30.0
# On a CPU, this many epochs at a time keep the encoder's activations in the cache.
CPU_CHUNK = 64


class Recipe(Objective, ABC):
    """A network and its pretraining loss, built for the modalities that a cohort has."""

    name: ClassVar[str]
    Config: ClassVar[type[RecipeConfig]]
    SIZES: ClassVar[dict[str, dict[str, Any]]]
    MODALITIES: ClassVar[dict[str, tuple[str, ...]]]  # each modality's signals
    encoders: nn.ModuleDict
    feature_width: int

    def __init__(self, config: RecipeConfig, modalities: Sequence[str] | None = None) -> None:
        super().__init__()
        self.config = config
        self.modalities = tuple(name for name in self.MODALITIES if modalities is None or name in modalities)

    @classmethod
    def untrained(cls, config: RecipeConfig, modalities: Sequence[str] | None = None) -> Self:
        """A new network whose weights follow from the config's seed alone."""
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(config.seed)
            return cls(config, modalities).eval()

    @classmethod
    def rates(cls, config: RecipeConfig, modalities: Sequence[str] | None = None) -> dict[str, int]:
        signals = [signal for modality in modalities or cls.MODALITIES for signal in cls.MODALITIES[modality]]
        return {signal: config.fast_rate if signal in FAST_SIGNALS else config.slow_rate for signal in signals}

    def samples_per_epoch(self, modalities: Sequence[str] | None = None) -> dict[str, int]:
        rates = self.rates(self.config, modalities or self.modalities)
        return {signal: rate * EPOCH_SECONDS for signal, rate in rates.items()}

    @abstractmethod
    def contextualise(self, modality: str, embeddings: Tensor, valid: Tensor) -> Tensor:
        """(B, T, E) epoch embeddings to (B, T, feature_width) features."""

    @abstractmethod
    def plan(self, together: set[tuple[str, str]]) -> list[tuple[str, ...]] | None:
        """Given the ordered pairs of modalities that share a night: the signal subsets to draw batches from, or None
        for all signals at once. Raises InputError if no term of the loss is left."""

    @abstractmethod
    def activations_per_epoch(self) -> int:
        """Tokens times layers: what training keeps in memory for each epoch of a batch."""

    def summarise(self, modality: str, embeddings: Tensor, valid: Tensor) -> Tensor:
        """(B, T, E) whole nights to (B, feature_width)."""
        return masked_mean(self.in_context(modality, embeddings, valid), valid, 1)

    def in_context(self, modality: str, embeddings: Tensor, valid: Tensor) -> Tensor:
        """`contextualise` for any length: each epoch takes its features from the window that it is most central in."""
        length, window = valid.shape[1], self.config.window
        if length <= window:
            return self.contextualise(modality, embeddings, valid)
        windows = 1 + -(-(length - window) // max(1, window * 3 // 4))
        starts = torch.linspace(0, length - window, windows, device=valid.device).round().long()
        index = starts[:, None] + torch.arange(window, device=valid.device)
        features = self.contextualise(modality, embeddings[:, index].flatten(0, 1), valid[:, index].flatten(0, 1))
        place = torch.arange(length, device=valid.device)
        nearest = torch.bucketize(place, (starts[:-1] + starts[1:] + window) // 2, right=True)
        return features.unflatten(0, (-1, windows))[:, nearest, place - starts[nearest]]

    def encode(
        self, modality: str, signals: Mapping[str, Tensor], valid: Mapping[str, Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Normalised (..., samples) signals to (..., E) embeddings, zero where invalid, and their validity."""
        names = self.MODALITIES[modality]
        first = next(name for name in names if name in signals)
        present = torch.stack([valid.get(name, torch.zeros_like(valid[first])) for name in names], -1)
        epochs = torch.stack([signals.get(name, signals[first]) for name in names], -2)
        epochs = epochs.clamp_(-CLIP, CLIP).masked_fill_(~present.unsqueeze(-1), 0).flatten(0, -3)
        usable = present.any(-1)
        encoder = self.encoders[modality]
        if free_to_branch(epochs):
            # Invalid epochs are skipped. One always runs, so that every weight has a gradient.
            rows = usable.flatten().nonzero()[:, 0] if usable.any() else torch.zeros(1, dtype=torch.int64)
            chosen = epochs if len(rows) == len(epochs) else epochs[rows]
            encoded = torch.cat([encoder(chunk) for chunk in chosen.split(CPU_CHUNK)])
            embeddings = encoded.new_zeros(len(epochs), encoded.shape[1]).index_copy(0, rows, encoded)
        else:
            embeddings = encoder(epochs)
        return torch.where(usable.unsqueeze(-1), embeddings.unflatten(0, usable.shape), 0), usable

    def encode_batch(self, batch: Batch) -> dict[str, tuple[Tensor, Tensor]]:
        return self.encode_windows(batch.normalised(), batch.valid)

    def encode_windows(self, signals: dict[str, Tensor], valid: dict[str, Tensor]) -> dict[str, tuple[Tensor, Tensor]]:
        """`encode` for each modality that the windows hold, shifted against each other while training."""
        if self.training:
            signals = {name: shift_in_time(windows, self.config.shift_seconds) for name, windows in signals.items()}
        return side_by_side(self.encode, dict.fromkeys(self.held_by(signals), (signals, valid)))

    def held_by(self, signals: Mapping[str, Any]) -> list[str]:
        return [name for name in self.modalities if any(signal in signals for signal in self.MODALITIES[name])]

    def patch_encoder(self, modality: str) -> PatchEncoder:
        config = self.config
        if modality in FAST_SIGNALS:
            patches = PatchSpec(
                rate=config.fast_rate,
                seconds=config.patch_seconds,
                hop_seconds=config.hop_seconds,
                envelope=modality == "ecg",
            )
        else:
            patches = PatchSpec(
                rate=config.slow_rate,
                seconds=config.slow_patch_seconds,
                hop_seconds=config.slow_hop_seconds,
                waveform=True,
            )
        return PatchEncoder(patches, len(self.MODALITIES[modality]), config.layer_spec, config.epoch_layers)


def free_to_branch(tensor: Tensor) -> bool:
    """Whether control flow may depend on a tensor's values: there is no device to wait for and nothing to compile."""
    return tensor.is_cpu and not compiling()


def systems(modalities: Sequence[str]) -> tuple[slice, slice]:
    """Where the CNS and the ANS modalities lie in a list that has the CNS first."""
    central = sum(name in CNS for name in modalities)
    return slice(0, central), slice(central, len(modalities))
