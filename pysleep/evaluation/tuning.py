"""Fine-tuning from a probe's head, kept only where held-out data show that it helps."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pysleep.data.batch import Batch
from pysleep.data.cache import Prepared
from pysleep.data.windows import WindowSampler
from pysleep.evaluation.methods import Fitted, Learner, LinearProbe, Predictions, frozen_probe
from pysleep.evaluation.splits import Split
from pysleep.inference.model import Model
from pysleep.models.heads import Head
from pysleep.recipes.config import Count, Positive, Rate, TrainingConfig, Whole
from pysleep.recipes.recipe import Objective, Recipe
from pysleep.training.loop import train

_HELD_OUT_FOLDS = 4
_MOST_HELD_OUT_NIGHTS = {"stage": 24, "event": 24, "night": 200}
# With fewer people, those held out are worth having back: the run is repeated on everyone, for as long as was best.
_PEOPLE_TO_SPARE = 40
_LONGEST_NIGHT = 1536


@dataclass(frozen=True, kw_only=True)
class TuningConfig(TrainingConfig):
    steps: Whole = 300
    learning_rate: Positive = 3e-4
    lr_warmup_fraction: Rate = 0.1
    train_encoder: bool = True
    modality_dropout: Rate = 0.3
    patience: Count = 3


class Supervised(Objective):
    """The head's loss on windows, with all the sensors and again with some of them dropped."""

    labels: Tensor
    offsets: Tensor

    def __init__(self, network: Recipe, head: Head, labels: Sequence[np.ndarray], config: TuningConfig) -> None:
        super().__init__()
        self.network, self.head, self.config = network.requires_grad_(config.train_encoder), head, config
        self.register_buffer("labels", torch.from_numpy(np.concatenate(labels)), persistent=False)
        self.register_buffer("offsets", torch.tensor(np.cumsum([0, *map(len, labels)])), persistent=False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.network.train(mode and self.config.train_encoder)
        return self

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        per_night, encoded = self.head.task.kind == "night", self.network.encode_batch(batch)
        describe = self.network.summarise if per_night else self.network.in_context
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
class FineTuner(Learner):
    model: Model
    probe: LinearProbe  # on the model as it came
    prepared: Prepared
    config: TuningConfig
    device: torch.device

    def prepare(self, splits: Sequence[Split]) -> None:
        self.probe.prepare(splits)

    def fit(self, nights: np.ndarray, modalities: Sequence[str], seed: int) -> Fitted:
        fitting, held_out = self._hold_out(nights, seed)
        fit_nights, check_nights = (_labelled(nights, labels) for labels in (fitting, held_out))
        if len(check_nights) == 0 or self.probe.with_labels(fitting).labelled.constant_outputs(fit_nights):
            note = "There were too few labels to hold some out, so the probe was kept."
            return self.probe.fit(nights, modalities, seed)._replace(note=note)

        start = self.probe.with_labels(fitting).fit(fit_nights, modalities, seed).head
        objective = self._objective(start, fitting)
        losses = [self._loss(objective, held_out, check_nights)]
        best = copy.deepcopy(objective.state_dict())

        def validate() -> dict[str, float]:
            losses.append(self._loss(objective, held_out, check_nights))
            if losses[-1] < min(losses[:-1]):
                best.update(copy.deepcopy(objective.state_dict()))
            return {"held_out_loss": losses[-1]}

        def stop() -> bool:
            return len(losses) - 1 - int(np.nanargmin(losses)) >= self.config.patience

        config, sampler = replace(self.config, seed=seed), self._sampler(start, fit_nights, seed)
        log = train(objective, sampler, config, self.device, validate=validate, stop=stop, title="Fine-tuning")
        turn = int(np.nanargmin(losses))
        if turn == 0:
            note = "Fine-tuning did not lower the held-out loss, so the probe was kept."
            return self.probe.fit(nights, modalities, seed)._replace(note=note)
        steps = int([record["step"] for record in log if "held_out_loss" in record][turn - 1])
        note = f"Fine-tuning took the held-out loss from {losses[0]:.3f} to {losses[turn]:.3f} in {steps} steps."

        objective.load_state_dict(best)
        if len(set(self.probe.labelled.person[nights])) < _PEOPLE_TO_SPARE:
            objective = self._objective(self.probe.fit(nights, modalities, seed).head, self.probe.labelled.labels)
            turns = iter(range(turn - 1, -1, -1))
            sampler = self._sampler(objective.head, nights, seed)
            train(
                objective,
                sampler,
                config,
                self.device,
                validate=dict,
                stop=lambda: next(turns) == 0,
                title="On everyone",
            )
        return Fitted(objective.head.cpu(), objective.network.requires_grad_().to(self.model.device), note)

    def predict(self, fitted: Fitted, nights: np.ndarray) -> Predictions:
        if fitted.network is None:
            return self.probe.predict(fitted, nights)
        probe = self._probe_of(fitted, self.probe.labelled.labels, self.probe.test_view.lookahead)
        return probe.predict(fitted, nights)

    def _hold_out(self, nights: np.ndarray, seed: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The training labels in two parts: by subject, or by blocks of time where there are one or two."""
        labelled = self.probe.labelled
        fitting, held_out = ([np.full_like(each, np.nan) for each in labelled.labels] for _ in range(2))
        count = max(_HELD_OUT_FOLDS, len(nights) // _MOST_HELD_OUT_NIGHTS[labelled.task.kind])
        for night, fold in labelled.inner_folds(nights, count, seed).items():
            for labels, rows in ((fitting, fold != 1), (held_out, fold == 1)):
                labels[night][rows] = labelled.labels[night][rows]
        return fitting, held_out

    def _objective(self, head: Head, labels: Sequence[np.ndarray]) -> Supervised:
        return Supervised(copy.deepcopy(self.model.network), head, labels, self.config).to(self.device).eval()

    def _sampler(self, head: Head, nights: np.ndarray, seed: int) -> WindowSampler:
        config, longest = self.model.config, int(self.prepared.epochs[nights].max())
        per_night = head.task.kind == "night"
        return WindowSampler(
            self.prepared,
            self.model.network.samples_per_epoch(head.modalities),
            window=min(longest, _LONGEST_NIGHT if per_night else config.window),
            batch_size=self.config.batch_size,
            nights=nights,
            live_fraction=0 if per_night else config.live_fraction,
            seed=seed,
            pin_memory=self.device.type == "cuda",
        )

    def _probe_of(self, fitted: Fitted, labels: Sequence[np.ndarray], lookahead: int | None) -> LinearProbe:
        model = replace(self.model, network=fitted.network or self.model.network)
        labelled, head = replace(self.probe.labelled, labels=labels), fitted.head
        return frozen_probe(
            model,
            labelled,
            self.prepared.open,
            head.modalities,
            fusion=head.fusion.kind,
            lookahead=lookahead,
            folder=self.prepared.folder,
        )

    @torch.no_grad()
    def _loss(self, objective: Supervised, labels: Sequence[np.ndarray], nights: np.ndarray) -> float:
        """The loss on whole nights, by the same path that scores them."""
        head = copy.deepcopy(objective.head).cpu()
        probe = self._probe_of(Fitted(head, objective.network), labels, None)
        probe.prepare([Split(nights[:0], nights)])
        total = count = 0.0
        for night in nights.tolist():
            features, present, rows = probe.store.read(night, probe.test_view, head.modalities)
            if len(rows):
                total += len(rows) * float(
                    head.loss(features.transpose(0, 1), present.T, torch.tensor(labels[night][rows]))
                )
                count += len(rows)
        return total / max(1, count)


def _labelled(nights: np.ndarray, labels: Sequence[np.ndarray]) -> np.ndarray:
    return nights[[bool(np.isfinite(labels[night]).any()) for night in nights]]
