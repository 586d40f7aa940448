"""Fine-tuning from a probe's head, kept only where held-out data show that it helps."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pysleep.data.cache import Prepared
from pysleep.data.windows import WindowSampler
from pysleep.evaluation.fitting.linear_probe import LinearProbe, frozen_probe
from pysleep.evaluation.fitting.predictors import Fitted, HeadFitter, Predictions
from pysleep.evaluation.fitting.supervised import Supervised, TuningConfig, features_set_aside
from pysleep.evaluation.splits import Split
from pysleep.inference.model import Model
from pysleep.models.heads import Head
from pysleep.recipes.recipe import Recipe
from pysleep.training.loop import train

_HELD_OUT_FOLDS = 4
_MOST_HELD_OUT_NIGHTS = {"stage": 24, "event": 24, "night": 200}
# With fewer people, those held out are worth having back: the run is repeated on everyone, for as long as was best.
_PEOPLE_TO_SPARE = 40
_LONGEST_NIGHT = 1536
_LEAST_GAIN = 0.01
_SHARES = (0.25, 0.5, 0.75, 1.0)
_PASSES, _FEWEST_STEPS, _MOST_STEPS = 20, 200, 3000


class _Outcome(NamedTuple):
    """On the people held out."""

    loss: float
    share: float  # of the trained head, beside one on the fixed features


@dataclass(frozen=True)
class FineTuner(HeadFitter):
    model: Model
    probe: LinearProbe  # on the model as it came
    prepared: Prepared
    config: TuningConfig
    device: torch.device
    steps: int | None  # by default they follow from the labels

    def prepare(self, splits: Sequence[Split]) -> None:
        self.probe.prepare(splits)

    def fit(self, nights: np.ndarray, modalities: Sequence[str], seed: int) -> Fitted:
        labelled = self.probe.labelled
        if not self.config.early_stopping:
            return self._train(nights, modalities, seed, 1.0, 0.5, "Fine-tuning")
        folds = max(_HELD_OUT_FOLDS, len(nights) // _MOST_HELD_OUT_NIGHTS[labelled.task.kind])
        is_held_out = labelled.deal(nights, folds, seed) == 1
        # Other hours of the same person are no guide: they favour training that does harm on new people.
        if not is_held_out.any() or labelled.constant_outputs(nights[~is_held_out]):
            note = "No training subject could be held out, so the probe was kept. early_stopping=False trains anyway."
            return self.probe.fit(nights, modalities, seed)._replace(note=note)

        fitted, outcomes = self._train_while_it_helps(nights[~is_held_out], nights[is_held_out], modalities, seed)
        steps = _best_step(outcomes)
        if steps == 0:
            note = "Fine-tuning did not lower the loss on held-out subjects, so the probe was kept."
            return self.probe.fit(nights, modalities, seed)._replace(note=note)
        if len(set(labelled.person[nights])) < _PEOPLE_TO_SPARE:
            length, share = steps / self._steps(nights[~is_held_out]), outcomes[steps].share
            fitted = self._train(nights, modalities, seed, length, share, "Fine-tuning on all training subjects")
        change = f"from {outcomes[0].loss:.3f} to {outcomes[steps].loss:.3f}"
        return fitted._replace(note=f"Fine-tuning to step {steps} took the loss on held-out subjects {change}.")

    def predict(self, fitted: Fitted, nights: np.ndarray) -> Predictions:
        return self._probe_for(fitted).predict(fitted, nights)

    def features(self, fitted: Fitted, nights: np.ndarray) -> dict[str, Tensor]:
        return self._probe_for(fitted).features(fitted, nights)

    def _probe_for(self, fitted: Fitted) -> LinearProbe:
        return self.probe if fitted.network is None else self._probe_of(fitted.network, fitted.head)

    def _steps(self, nights: np.ndarray) -> int:
        if self.steps is not None:
            return self.steps
        labelled = self.probe.labelled
        rows = sum(int(np.isfinite(labelled.labels[night]).any(-1).sum()) for night in nights)
        each_step = self.config.batch_size * self.config.accumulation
        each_step *= 1 if labelled.task.kind == "night" else self.model.config.window
        return min(max(_PASSES * rows // each_step, _FEWEST_STEPS), _MOST_STEPS)

    def _train(
        self, nights: np.ndarray, modalities: Sequence[str], seed: int, length: float, share: float, title: str
    ) -> Fitted:
        """For the part `length` of the steps that these nights would get."""
        start, fixed = self._heads(nights, modalities, seed)
        objective = self._objective(start)
        self._run(objective, nights, seed, replace(self.config, steps=round(length * self._steps(nights))), title=title)
        return Fitted(_blend(objective.head, fixed, share), objective.network.to(self.model.device))

    def _train_while_it_helps(
        self, nights: np.ndarray, held_out: np.ndarray, modalities: Sequence[str], seed: int
    ) -> tuple[Fitted, dict[int, _Outcome]]:
        """The best model on the way, and the outcome after each number of steps."""
        start, fixed = self._heads(nights, modalities, seed)
        objective, shares = self._objective(start), _SHARES if fixed else (1.0,)
        outcomes = {0: _Outcome(self._losses(self.probe, [start], held_out)[0], 1.0)}
        best = copy.deepcopy(objective.state_dict())

        def validate() -> dict[str, float]:
            heads = [_blend(objective.head, fixed, share) for share in shares]
            losses = self._losses(self._probe_of(objective.network, start), heads, held_out)
            outcomes[objective.steps_taken] = min(map(_Outcome, losses, shares))
            if _best_step(outcomes) == objective.steps_taken:
                best.update(copy.deepcopy(objective.state_dict()))
            return {}

        def stop() -> bool:
            return sum(step > _best_step(outcomes) for step in outcomes) >= self.config.patience

        config = replace(self.config, steps=self._steps(nights))
        self._run(objective, nights, seed, config, validate=validate, stop=stop, title="Fine-tuning while it helps")
        objective.load_state_dict(best)
        head = _blend(objective.head, fixed, outcomes[_best_step(outcomes)].share)
        return Fitted(head, objective.network.to(self.model.device)), outcomes

    def _heads(self, nights: np.ndarray, modalities: Sequence[str], seed: int) -> tuple[Head, Head | None]:
        """The probe's head, and one on the features that training sets aside, if it does."""
        head, network = self.probe.fit(nights, modalities, seed).head, self.model.network
        if not (aside := features_set_aside(network, head)):
            return head, None
        return head, self.probe.fit(nights, modalities, seed, hidden=network.feature_width - aside).head

    def _objective(self, head: Head) -> Supervised:
        network, head = copy.deepcopy((self.model.network, head))
        return Supervised(network, head, self.probe.labelled.labels, self.config).to(self.device).eval()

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
    def _losses(self, probe: LinearProbe, heads: Sequence[Head], nights: np.ndarray) -> list[float]:
        """Each head's loss on whole nights, by the same path that scores them."""
        probe.prepare([Split(nights[:0], nights)])
        totals, count = np.zeros(len(heads)), 0
        for night in nights.tolist():
            features, present, rows = probe.store.read(night, probe.test_view, heads[0].modalities)
            if len(rows):
                given = features.transpose(0, 1), present.T, torch.tensor(probe.labelled.labels[night][rows])
                totals += [len(rows) * float(head.loss(*given)) for head in heads]
                count += len(rows)
        return (totals / max(1, count)).tolist()


@torch.no_grad()
def _blend(trained: Head, fixed: Head | None, share: float) -> Head:
    """A head on the CPU that averages the two. They weigh different features, and err in different ways."""
    head = copy.deepcopy(trained).cpu()
    for own, other in zip(head.parameters(), (fixed or head).parameters(), strict=True):
        own.lerp_(other, 1 - share)
    return head


def _best_step(outcomes: dict[int, _Outcome]) -> int:
    """The start wins unless something is clearly better."""
    best = min(outcomes, key=outcomes.__getitem__)
    return best if outcomes[best].loss < (1 - _LEAST_GAIN) * outcomes[0].loss else 0
