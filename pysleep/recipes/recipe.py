"""What the training loop and the model ask of a recipe."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from pysleep.data.batch import Batch
from pysleep.errors import InputError
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.io.leads import lead_name, leads_in
from pysleep.io.modality import Modality, signals_of
from pysleep.models.blocks import compiling
from pysleep.models.branches import side_by_side
from pysleep.models.encoders import PatchEncoder, PatchSpec
from pysleep.models.fusion import masked_mean
from pysleep.models.trends import Trends
from pysleep.recipes.augment import shift_in_time
from pysleep.recipes.config import RecipeConfig
from pysleep.recipes.inputs import NINE_MODALITIES, Given, describe_inputs
from pysleep.training.objective import Objective

# Beyond this an artefact says nothing more, and would swamp half precision.
CLIP = 30.0
# On a CPU, this many epochs at a time keep the encoder's activations in the cache.
CPU_CHUNK = 64


class Recipe(Objective, ABC):
    """A network and its pretraining loss, built for the modalities that a cohort has.

    A subclass fills `encoders` in `__init__`, and its `forward` turns a batch into named scalars, one of them "loss".

    Attributes:
        name: What a saved model records. It is the class's name unless the class itself sets another.
        Config: A RecipeConfig, whose fields are keywords of `pretrain`.
        SIZES: The settings of each size.
        MODALITIES: What it reads unless `modalities=` says otherwise.
        inputs: The description of each of this network's modalities, by name, with the CNS first.
        encoders: For each modality, a module from (epochs, parts, samples) to (epochs, E).
        feature_width: The width of an epoch's features; `config.width` unless it is set.
        fixed_width: How many of them, at the end, no training can change.
        trends: If set, what adds a night's slow trends to the output of `contextualise`.
    """

    name: ClassVar[str]
    Config: ClassVar[type[RecipeConfig]] = RecipeConfig
    SIZES: ClassVar[dict[str, dict[str, Any]]] = {"tiny": {}, "small": {}, "base": {}, "large": {}}
    MODALITIES: ClassVar[Sequence[Modality | str]] = NINE_MODALITIES

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.name = vars(cls).get("name", cls.__name__)  # never a parent's, as which it would then be loaded

    def __init__(self, config: RecipeConfig, modalities: Given = None) -> None:
        super().__init__()
        self.config = config
        self.inputs = {each.name: each for each in self.describe(config, modalities)}
        self.modalities = tuple(self.inputs)
        self.encoders = nn.ModuleDict()
        self.feature_width, self.fixed_width = config.width, 0
        self.trends: Trends | None = None

    @property
    def context_width(self) -> int:
        """The width of what `contextualise` gives."""
        return self.feature_width - (self.trends.added if self.trends else 0)

    @classmethod
    def untrained(cls, config: RecipeConfig, modalities: Given = None) -> Self:
        """A new network whose weights follow from the config's seed alone."""
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(config.seed)
            network = cls(config, modalities).eval()
        if missing := [name for name in network.modalities if name not in network.encoders]:
            raise InputError(f"{cls.__name__}.__init__ must put a module in self.encoders for {', '.join(missing)}.")
        return network

    @classmethod
    def describe(
        cls, config: RecipeConfig, modalities: Given = None, known: Iterable[Modality] = ()
    ) -> tuple[Modality, ...]:
        """The modalities that these names, sets and descriptions stand for. `known` ones join the recipe's own."""
        found = describe_inputs(modalities, [*cls.MODALITIES, *known], config)
        for name in (each.name for each in found if hasattr(nn.ModuleDict(), each.name)):
            raise InputError(f"A modality cannot be called {name}, which PyTorch keeps for a part of every module.")
        return found

    def inputs_of(self, modalities: Iterable[str] | None = None) -> tuple[Modality, ...]:
        return tuple(self.inputs[name] for name in modalities or self.modalities)

    def samples_per_epoch(self, modalities: Iterable[str] | None = None) -> dict[str, int]:
        """By signal."""
        return {name: signal.samples_per_epoch for name, signal in signals_of(self.inputs_of(modalities)).items()}

    @abstractmethod
    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """The loss, and any other scalars to log. `encode_batch` gives each modality's embeddings and validity."""

    def contextualise(self, modality: str, embeddings: Tensor, valid: Tensor) -> Tensor:
        """(B, T, E) epoch embeddings to (B, T, feature_width) features. By default each epoch stands alone."""
        return embeddings

    def plan(self, together: set[tuple[str, str]]) -> list[tuple[str, ...]] | None:
        """Given the ordered pairs of modalities that share a night: the subsets to draw batches from, or None for all
        modalities at once. Raises InputError if no term of the loss is left."""
        return None

    def activations_per_epoch(self) -> int:
        """Tokens times layers: what training keeps in memory for each epoch of a batch."""
        tokens = sum(getattr(module, "tokens", 0) for module in self.encoders.modules())
        return max(tokens * self.config.epoch_layers, len(self.modalities))

    def summarise(self, modality: str, embeddings: Tensor, valid: Tensor) -> Tensor:
        """(B, T, E) whole nights to (B, feature_width)."""
        return masked_mean(self.in_context(modality, embeddings, valid), valid, 1)

    def in_context(self, modality: str, embeddings: Tensor, valid: Tensor) -> Tensor:
        """(B, T, E) whole nights to (B, T, feature_width)."""
        features = self.in_windows(modality, embeddings, valid)
        return self.trends.of_nights(features, valid) if self.trends else features

    def in_windows(self, modality: str, embeddings: Tensor, valid: Tensor) -> Tensor:
        """`contextualise` for any length: each epoch takes its features from the window that it is most central in."""
        length, window = valid.shape[1], self.config.window
        if not torch.compiler.is_exporting() and length <= window:  # an exported graph must serve every length
            return self.contextualise(modality, embeddings, valid)
        starts, window = _window_starts(length, window, valid.device), torch.sym_min(length, window)
        index = starts[:, None] + torch.arange(window, device=valid.device)
        features = self.contextualise(modality, embeddings[:, index].flatten(0, 1), valid[:, index].flatten(0, 1))
        place = torch.arange(length, device=valid.device)
        nearest = (2 * (place[:, None] - starts) + 1.5 - window).abs().argmin(1)  # of two as near, the later
        return features.unflatten(0, (-1, starts.shape[0]))[:, nearest, place - starts[nearest]]

    def encode(
        self, modality: str, signals: Mapping[str, Tensor], valid: Mapping[str, Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Normalised (..., samples) signals to (..., E) embeddings, zero where invalid, and their validity.

        Each lead goes through the same encoder, and an epoch gets the mean over the leads with the most valid parts.
        """
        names = [name for name in self.inputs[modality].signals if name in signals]
        count = max(len(leads_in(signals, name)) for name in names)
        if count == 1:
            return self._encode_lead(modality, signals, valid)
        leads = [_lead(number, names, signals, valid) for number in range(count)]
        embeddings = torch.stack([self._encode_lead(modality, *lead)[0] for lead in leads])
        parts = torch.stack([torch.stack(list(present.values())).sum(0) for _, present in leads])
        return masked_mean(embeddings, parts == parts.amax(0), 0), parts.amax(0) > 0

    def _encode_lead(
        self, modality: str, signals: Mapping[str, Tensor], valid: Mapping[str, Tensor]
    ) -> tuple[Tensor, Tensor]:
        names = self.inputs[modality].signals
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

    def held_by(self, signals: Container[str]) -> list[str]:
        return [name for name in self.modalities if any(signal in signals for signal in self.inputs[name].signals)]

    def patch_encoder(self, modality: str) -> PatchEncoder:
        """The built-in recipes' epoch encoder, which gives `config.width` numbers an epoch."""
        config, described = self.config, self.inputs[modality]
        rate, is_fast = described.samples_per_epoch // EPOCH_SECONDS, bool(described.fast)
        patches = PatchSpec(
            rate=rate,
            seconds=config.patch_seconds if is_fast else config.slow_patch_seconds,
            hop_seconds=config.hop_seconds if is_fast else config.slow_hop_seconds,
            waveform=not is_fast,
            envelope=is_fast and described.kind[:1] == ("ecg",),
        )
        if round(patches.seconds * rate) < 2 or round(patches.hop_seconds * rate) < 1:
            raise InputError(
                f"At {rate} Hz, a patch or a hop of {modality} is too short. Raise its rate, or their lengths."
            )
        return PatchEncoder(patches, len(described.signals), config.layer_spec, config.epoch_layers)

    def systems(self, modalities: Collection[str]) -> tuple[slice, slice]:
        """Where the CNS and the ANS lie among some of this network's modalities, in its order."""
        central = sum(self.inputs[name].system == "cns" for name in modalities)
        return slice(0, central), slice(central, len(modalities))


def _lead(
    number: int, names: Sequence[str], signals: Mapping[str, Tensor], valid: Mapping[str, Tensor]
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """One lead of a modality's parts. It is valid where any part has that lead, and the others lend their first."""
    own = {name: lead for name in names if (lead := lead_name(name, number)) in signals}
    is_heard = torch.stack([valid[lead] for lead in own.values()]).any(0)
    chosen = {name: own.get(name, name) for name in names}
    return (
        {name: torch.where(valid[lead].unsqueeze(-1), signals[lead], signals[name]) for name, lead in chosen.items()},
        {name: (valid[lead] | valid[name]) & is_heard for name, lead in chosen.items()},
    )


def _window_starts(length: int, window: int, device: torch.device) -> Tensor:
    """Evenly spaced, and overlapping by a quarter or more. It is `linspace`, which cannot be exported, written out."""
    span, hop = torch.sym_max(length - window, 0), max(1, window * 3 // 4)
    gaps = (span + hop - 1) // hop
    turn = torch.arange(gaps + 1, device=device)
    step = torch.full((), span, dtype=torch.float32, device=device) / turn[-1].clamp(min=1)
    return torch.where(2 * turn < gaps, step * turn, span - step * (gaps - turn)).round().long()


def free_to_branch(tensor: Tensor) -> bool:
    """Whether control flow may depend on a tensor's values: there is no device to wait for and nothing to compile."""
    return tensor.is_cpu and not compiling()
