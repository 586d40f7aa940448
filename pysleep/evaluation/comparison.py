"""Running a fitter, its baselines and its curves over a cohort's splits, to make a report."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from pysleep.evaluation.curves import Point, run_key, run_points, shared_points
from pysleep.evaluation.fitting.predictors import HeadFitter, Predictions, Predictor, Result
from pysleep.evaluation.labelled_cohort import LabelledCohort
from pysleep.evaluation.report.outcome import Outcome
from pysleep.evaluation.report.report import Report
from pysleep.evaluation.splits import Split
from pysleep.inference.model import Model
from pysleep.progress import progress_bar


def compare_predictors(
    cohort: LabelledCohort,
    model: Model,
    fitter: HeadFitter,
    baselines: Mapping[str, Predictor],
    verb: str,
    points: Iterable[Point] = (),
) -> Report:
    given, modalities = cohort.given, cohort.modalities
    planned = cohort.splits(given.seed, given.label_fraction)
    splits = cohort.scorable(planned, modalities)
    cohort.tell_of_unscorable(planned, splits)
    methods = {"model": fitter, **baselines}
    runs = [(point, point.splits(cohort)) for point in (*shared_points(cohort, methods), *points)]
    for method in methods.values():
        method.prepare(splits)
    results = {name: _run(name, method, splits, modalities, given.seed) for name, method in methods.items()}
    outcomes = {name: Outcome(cohort.labelled, each.predictions, given.trim_wake) for name, each in results.items()}

    trained_on, fitted = splits[-1].train, results["model"].fitted
    if len(planned) > 1 or fitted is None:
        trained_on = cohort.labelled.draw(np.arange(len(cohort.nights)), given.label_fraction, given.seed)
        with progress_bar("Fitting on everyone", 1) as advance:
            fitted = fitter.fit(trained_on, modalities, given.seed)
            advance()
        fitted = fitted._replace(note=fitted.note and f"The last fit, on everyone: {fitted.note}")

    known = {
        run_key(method, modalities, given.label_fraction, given.seed): outcomes[name].scores
        for name, method in methods.items()
    }
    tested = np.concatenate([split.test for split in splits])
    by = "site" if given.folds == "site" else "subject"
    setup = {
        "method": verb,
        "target": [output.name for output in cohort.task.outputs],
        "classes": {output.name: list(output.classes) for output in cohort.task.outputs if output.classes},
        "recipe": model.network.name,
        "parameters": model.parameters,
        "modalities": list(fitted.head.modalities),
        "fusion": fitted.head.fusion.kind,
        "protocol": "a test set" if len(planned) == 1 else f"{len(planned)} folds by {by}",
        "train_subjects": round(np.mean([cohort.people(split.train) for split in splits])),
        "test_subjects": cohort.people(tested),
        "seen_test_subjects": cohort.seen_by(model, tested),
        **{name: getattr(given, name) for name in ("label_fraction", "lookahead", "trim_wake", "seed")},
    }
    return Report(
        model=model.with_head(fitted.head, cohort.nights.iloc[trained_on], fitted.network),
        setup=setup,
        outcome=outcomes["model"],
        scores={name: outcome.scores for name, outcome in outcomes.items()},
        curves=run_points(cohort, runs, known),
        subjects=cohort.nights["subject"].tolist(),
        places=cohort.nights["_place"].to_numpy(),
        remarks=[*cohort.notes, *filter(None, [fitted.note])],
    )


def _run(name: str, method: Predictor, splits: Sequence[Split], modalities: Sequence[str], seed: int) -> Result:
    predictions: Predictions = {}
    with progress_bar(f"Fitting {name}", len(splits)) as advance:
        for split in splits:
            result = method.run([split], modalities, seed)
            predictions |= result.predictions
            advance()
    return result._replace(predictions=predictions)
