"""Linear probing of a frozen model."""

from collections.abc import Sequence
from dataclasses import dataclass

from pysleep.evaluation.arguments import Arguments, takes
from pysleep.evaluation.baselines import make_baselines
from pysleep.evaluation.comparison import compare_predictors
from pysleep.evaluation.curves import subset_points
from pysleep.evaluation.labelled_cohort import LabelledCohort
from pysleep.evaluation.report.report import Report


@dataclass(frozen=True, kw_only=True)
class ProbeArguments(Arguments):
    """
    covariates: columns, such as "age", that the head of a per-night target also reads. Alone, they are a baseline.
    leave_one_out: also score without each modality in turn.
    modality_curve: also score subsets of each size.
    """

    covariates: str | Sequence[str] | None = None
    leave_one_out: bool = False
    modality_curve: bool = False


@takes(ProbeArguments)
def probe(given: ProbeArguments) -> Report:
    """Fit a linear head to the frozen model's features, and score it on people that the head never saw.

    Without `test` or `folds`, it takes five folds.
    """
    model = given.opened(given.model)
    cohort = LabelledCohort(model, given, covariates=given.covariates)
    fitter = cohort.probe_of(model, cohort.every_modality, "Embedding")
    points = subset_points(cohort, fitter, given.leave_one_out, given.modality_curve)
    return compare_predictors(cohort, model, fitter, make_baselines(cohort, model), "probe", points)
