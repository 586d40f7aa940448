"""Fine-tuning from a probe's head, kept only where held-out data show that it helps."""

import copy
from collections.abc import Hashable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from pysleep.data.batch import Batch
from pysleep.data.cache import Prepared
from pysleep.data.windows import WindowSampler
from pysleep.evaluation.fitting.linear_probe import LinearProbe, frozen_probe
from pysleep.evaluation.fitting.predictors import Fitted, HeadFitter, Predictions
from pysleep.evaluation.splits import Split
from pysleep.inference.model import Model
from pysleep.models.heads import Head
from pysleep.recipes.recipe import Recipe
from pysleep.training.config import TrainingConfig
from pysleep.training.loop import train
from pysleep.training.objective import Objective
from pysleep.training.setting_types import Count, Rate, Whole

_HELD_OUT_FOLDS = 4
_MOST_HELD_OUT_NIGHTS = {"stage": 24, "event": 24, "night": 200}
# With fewer people, those held out are worth having back: the run is repeated on everyone, for as long as was best.
_PEOPLE_TO_SPARE = 40
_LONGEST_NIGHT = 1536
_LEAST_GAIN = 0.01


@dataclass(frozen=True, kw_only=True)
class TuningConfig(TrainingConfig):
    steps: Whole = 300
    lr_warmup_fraction: Rate = 0.1
    train_encoder: bool = True
    modality_dropout: Rate = 0.3
    early_stopping: bool = True
    patience: Count = 3


@dataclass(frozen=True, kw_only=True)
class _CutShort(TuningConfig):
    """The first `steps` steps of a longer schedule."""

    planned_steps: Whole

    def learning_rate_at(self, step: int) -> float:
        return self.learning_rate * self.cosine(step, self.planned_steps)


class Supervised(Objective):
    """The head's loss on windows, with all the sensors and again with some of them dropped."""

    labels: Tensor
    offsets: Tensor

    def __init__(self, network: Recipe, head: Head, labels: Sequence[np.ndarray], config: TuningConfig) -> None:
        super().__init__()
        self.network, self.head, self.config = network, head, config
        self.steps_taken = 0
        self.register_buffer("labels", torch.from_numpy(np.concatenate(labels)), persistent=False)
        self.register_buffer("offsets", torch.tensor(np.cumsum([0, *map(len, labels)])), persistent=False)

    def begin_step(self, step: int) -> None:
        self.steps_taken = step + 1

    def replay_key(self) -> Hashable:
        return self.network.replay_key()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.network.train(mode and self.config.train_encoder)
        return self

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        per_night = self.head.task.kind == "night"
        describe = self.network.summarise if per_night else self.network.in_context
        with torch.set_grad_enabled(self.config.train_encoder):
            encoded = self.network.encode_batch(batch)
            features = torch.stack([describe(name, *encoded[name]) for name in self.head.modalities], -2).float()
        present = torch.stack([encoded[name][1] for name in self.head.modalities], -1)
        rows = self.offsets[batch.night, None]
        if per_night:
            features, present = features[:, None], present.any(1, keepdim=True)
        else:
            rows = rows + batch.start[:, None] + torch.arange(present.shape[1], device=rows.device)
        # Epochs past a night's end are absent, so whichever label they pick up does not count.
        labels = self.labels[rows.clamp(max=len(self.labels) - 1)]
        kept = torch.rand(len(present), 1, present.shape[2], device=present.device) >= self.config.modality_dropout
        with torch.autocast(features.device.type, enabled=False):
            whole, dropped = (self.head.loss(features, mask, labels) for mask in (present, present & kept))
        return {"loss": (whole + dropped) / 2}


@dataclass(frozen=True)
class FineTuner(HeadFitter):
    model: Model
    probe: LinearProbe  # on the model as it came
    prepared: Prepared
    config: TuningConfig
    device: torch.device

    def prepare(self, splits: Sequence[Split]) -> None:
        self.probe.prepare(splits)

    def fit(self, nights: np.ndarray, modalities: Sequence[str], seed: int) -> Fitted:
        labelled, config = self.probe.labelled, self.config
        if not config.early_stopping:
            return self._train(nights, modalities, seed, config, "Fine-tuning")
        folds = max(_HELD_OUT_FOLDS, len(nights) // _MOST_HELD_OUT_NIGHTS[labelled.task.kind])
        is_held_out = labelled.deal(nights, folds, seed) == 1
        # Other hours of the same person are no guide: they favour training that does harm on new people.
        if not is_held_out.any() or labelled.constant_outputs(nights[~is_held_out]):
            note = "No training subject could be held out, so the probe was kept. early_stopping=False trains anyway."
            return self.probe.fit(nights, modalities, seed)._replace(note=note)

        fitted, losses = self._train_while_it_helps(nights[~is_held_out], nights[is_held_out], modalities, seed)
        steps = _best_step(losses)
        if steps == 0:
            note = "Fine-tuning did not lower the loss on held-out subjects, so the probe was kept."
            return self.probe.fit(nights, modalities, seed)._replace(note=note)
        if len(set(labelled.person[nights])) < _PEOPLE_TO_SPARE:
            again = _CutShort(**asdict(replace(config, steps=steps)), planned_steps=config.steps)
            fitted = self._train(nights, modalities, seed, again, "Fine-tuning on all training subjects")
        change = f"from {losses[0]:.3f} to {losses[steps]:.3f}"
        return fitted._replace(note=f"Fine-tuning to step {steps} took the loss on held-out subjects {change}.")

    def predict(self, fitted: Fitted, nights: np.ndarray) -> Predictions:
        return self._probe_for(fitted).predict(fitted, nights)

    def features(self, fitted: Fitted, nights: np.ndarray) -> dict[str, Tensor]:
        return self._probe_for(fitted).features(fitted, nights)

    def _probe_for(self, fitted: Fitted) -> LinearProbe:
        return self.probe if fitted.network is None else self._probe_of(fitted.network, fitted.head)

    def _train(
        self, nights: np.ndarray, modalities: Sequence[str], seed: int, config: TuningConfig, title: str
    ) -> Fitted:
        objective = self._objective(nights, modalities, seed)
        self._run(objective, nights, seed, config, title=title)
        return self._fitted(objective)

    def _train_while_it_helps(
        self, nights: np.ndarray, held_out: np.ndarray, modalities: Sequence[str], seed: int
    ) -> tuple[Fitted, dict[int, float]]:
        """The best model on the way, and the held-out loss after each number of steps."""
        objective = self._objective(nights, modalities, seed)
        losses = {0: self._loss(objective, held_out)}
        best = copy.deepcopy(objective.state_dict())

        def validate() -> dict[str, float]:
            losses[objective.steps_taken] = self._loss(objective, held_out)
            if _best_step(losses) == objective.steps_taken:
                best.update(copy.deepcopy(objective.state_dict()))
            return {}

        def stop() -> bool:
            return sum(step > _best_step(losses) for step in losses) >= self.config.patience

        self._run(
            objective, nights, seed, self.config, validate=validate, stop=stop, title="Fine-tuning while it helps"
        )
        objective.load_state_dict(best)
        return self._fitted(objective), losses

    def _objective(self, nights: np.ndarray, modalities: Sequence[str], seed: int) -> Supervised:
        head, network = self.probe.fit(nights, modalities, seed).head, copy.deepcopy(self.model.network)
        return Supervised(network, head, self.probe.labelled.labels, self.config).to(self.device).eval()

    def _fitted(self, objective: Supervised) -> Fitted:
        return Fitted(objective.head.cpu(), objective.network.to(self.model.device))

    def _run(self, objective: Supervised, nights: np.ndarray, seed: int, tuning: TuningConfig, **options: Any) -> None:
        config, per_night = self.model.config, objective.head.task.kind == "night"
        sampler = WindowSampler(
            self.prepared,
            self.model.network.samples_per_epoch(objective.head.modalities),
            window=min(int(self.prepared.epochs[nights].max()), _LONGEST_NIGHT if per_night else config.window),
            batch_size=tuning.batch_size,
            nights=nights,
            live_fraction=0 if per_night else config.live_fraction,
            seed=seed,
            pin_memory=self.device.type == "cuda",
        )
        train(objective, sampler, replace(tuning, seed=seed), self.device, **options)

    def _probe_of(self, network: Recipe, head: Head) -> LinearProbe:
        return frozen_probe(
            replace(self.model, network=network),
            self.probe.labelled,
            self.prepared.read,
            head.modalities,
            fusion=head.fusion.kind,
            lookahead=self.probe.test_view.lookahead,
            folder=self.prepared.folder,
        )

    @torch.no_grad()
    def _loss(self, objective: Supervised, nights: np.ndarray) -> float:
        """The loss on whole nights, by the same path that scores them."""
        head = copy.deepcopy(objective.head).cpu()
        probe = self._probe_of(objective.network, head)
        probe.prepare([Split(nights[:0], nights)])
        total = count = 0.0
        for night in nights.tolist():
            features, present, rows = probe.store.read(night, probe.test_view, head.modalities)
            if len(rows):
                labels = torch.tensor(probe.labelled.labels[night][rows])
                total += len(rows) * float(head.loss(features.transpose(0, 1), present.T, labels))
                count += len(rows)
        return total / max(1, count)


def _best_step(losses: dict[int, float]) -> int:
    """The start wins unless something is clearly better."""
    best = min(losses, key=losses.__getitem__)
    return best if losses[best] < (1 - _LEAST_GAIN) * losses[0] else 0
