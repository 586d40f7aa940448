"""Linear probing of a frozen model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pysleep.errors import InputError
from pysleep.evaluation.baselines import make_baselines
from pysleep.evaluation.curves import Point, subset_points
from pysleep.evaluation.experiment import evaluate
from pysleep.evaluation.report import Report
from pysleep.evaluation.study import Protocol, Study
from pysleep.inference.model import Modalities, Model


def probe(
    model: Model,
    data: Any,
    target: str | Sequence[str] = "stage",
    *,
    test: Any = None,
    folds: int | str | None = None,
    modalities: Modalities = None,
    fusion: str | None = None,
    label_fraction: float = 1.0,
    lookahead: int | None = None,
    trim_wake: float | None = None,
    baselines: bool | str | Sequence[str] = True,
    modality_sets: Sequence[Modalities] = (),
    leave_one_out: bool = False,
    modality_curve: bool = False,
    label_fractions: Sequence[float] = (),
    repeats: int = 3,
    compare: Mapping[str, Model] | None = None,
    seed: int = 0,
    cache: str | Path | None = None,
) -> Report:
    """Fit a linear head to the frozen model's features, and score it on people that the head never saw.

    Args:
        target: "stage", "stage4", "stage3", "event:NAME", or one or several per-night columns.
        test: the nights to score. Without it, `data` is split into `folds` by subject (5), or by "site".
        modalities: names, or the sets "EEG", "CNS", "ANS" and "all".
        fusion: "gated", "mean" or "concat"; by default the recipe's.
        label_fraction: the share of training subjects whose labels are used.
        lookahead: score what a live stream would say, this many epochs late.
        trim_wake: minutes of wake at either end of a night that the metrics keep; by default all.
        baselines: True, False, or some of "untrained", "band_power" and "demographics".
        modality_sets: also score each of these choices of modalities.
        leave_one_out: also score without each modality in turn.
        modality_curve: also score subsets of each size.
        label_fractions: also score at each of these, over `repeats` seeds.
        compare: also score these models, by name, for the curve of score against size.
    """
    protocol = Protocol.from_arguments(locals())
    if not isinstance(compare, Mapping | None):
        raise InputError("compare must give each model a name, as in compare={'large': model}.")
    for name, other in (compare or {}).items():
        if not isinstance(other, Model):
            raise InputError(f"compare[{name!r}] must come from `pretrain` or `load`, and is a {type(other).__name__}.")
        other.select(modalities)
        other.check_lookahead(lookahead)
    study = Study(model, data, test, target, protocol)
    learner = study.probe_of(model, study.every_modality, "Embedding")

    points = list(subset_points(study, learner, leave_one_out, modality_curve))
    if compare:
        runs = [("model", model, learner, study.modalities)]
        for name, other in compare.items():
            chosen = other.select(modalities)
            runs.append((name, other, study.probe_of(other, chosen, f"Embedding with {name}"), chosen))
        for name, each, runner, chosen in runs:
            points.append(Point("model_size", name, each.parameters, "model", runner, chosen, label_fraction, seed))
    return evaluate(study, model, learner, make_baselines(study, model), "probe", points)
