"""Linear probing of a frozen model."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pysleep.errors import InputError
from pysleep.evaluation.arguments import Arguments, takes
from pysleep.evaluation.baselines import make_baselines
from pysleep.evaluation.comparison import compare_predictors
from pysleep.evaluation.curves import Point, subset_points
from pysleep.evaluation.labelled_cohort import LabelledCohort
from pysleep.evaluation.report.report import Report
from pysleep.inference.model import Model


@dataclass(frozen=True, kw_only=True)
class ProbeArguments(Arguments):
    """
    leave_one_out: also score without each modality in turn.
    modality_curve: also score subsets of each size.
    compare: also score these models, by name, for the curve of score against size.
    """

    leave_one_out: bool = False
    modality_curve: bool = False
    compare: Mapping[str, Model | str | Path] | None = None


@takes(ProbeArguments)
def probe(given: ProbeArguments) -> Report:
    """Fit a linear head to the frozen model's features, and score it on people that the head never saw.

    Without `test` or `folds`, it takes five folds.
    """
    if not isinstance(given.compare, Mapping | None):
        raise InputError("compare must give each model a name, as in compare={'large': model}.")
    model = given.opened(given.model)
    others = {name: given.opened(other, f"compare[{name!r}]") for name, other in (given.compare or {}).items()}
    for other in others.values():
        other.select(given.modalities)
        other.check_lookahead(given.lookahead)
    cohort = LabelledCohort(model, given)
    fitter = cohort.probe_of(model, cohort.every_modality, "Embedding")

    points = list(subset_points(cohort, fitter, given.leave_one_out, given.modality_curve))
    if others:
        runs = [("model", model, fitter, cohort.modalities)]
        for name, other in others.items():
            chosen = other.select(given.modalities)
            runs.append((name, other, cohort.probe_of(other, chosen, f"Embedding with {name}"), chosen))
        for name, each, runner, chosen in runs:
            points.append(
                Point("model_size", name, each.parameters, "model", runner, chosen, given.label_fraction, given.seed)
            )
    return compare_predictors(cohort, model, fitter, make_baselines(cohort, model), "probe", points)
