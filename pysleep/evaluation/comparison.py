"""Running a head's fitter, its baselines and its curves over a cohort's splits, to make a report."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from pysleep.cohort.folds import evenly_spaced
from pysleep.evaluation.arguments import Compared
from pysleep.evaluation.compared import compared_predictor
from pysleep.evaluation.curves import Point, run_key, run_points, shared_points, size_points
from pysleep.evaluation.fitting.predictors import Fitted, HeadFitter, Predictions, Predictor, Result
from pysleep.evaluation.labelled_cohort import LabelledCohort
from pysleep.evaluation.report.notes import rare_class_notes
from pysleep.evaluation.report.outcome import Outcome, headline_metrics
from pysleep.evaluation.report.report import Report
from pysleep.evaluation.report.verdicts import CHANCE
from pysleep.evaluation.splits import Split
from pysleep.inference.model import Model
from pysleep.inference.provenance import Provenance
from pysleep.progress import progress_bar

_NIGHTS_DESCRIBED = 32  # for how a head's features are spread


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
    compared = {name: compared_predictor(name, other, cohort) for name, other in cohort.compared.items()}
    methods = {"model": fitter, **compared, **baselines}
    points = [*shared_points(cohort, {"model": fitter, **baselines}), *points, *size_points(cohort, model, methods)]
    runs = [(point, point.splits(cohort)) for point in points]
    for method in (*compared.values(), *methods.values()):  # a user's function first, as the likeliest to fail
        method.prepare(splits)
    results = {name: _run(name, method, splits, modalities, given.seed) for name, method in methods.items()}
    ours = cohort.outcome(results["model"].predictions)
    outcomes = {"model": ours} | {
        name: cohort.outcome(results[name].predictions).within(ours) for name in [*methods][1:]
    }

    trained_on, fitted = splits[-1].train, results["model"].fitted
    if len(planned) > 1 or fitted is None:
        trained_on = cohort.labelled.draw(np.arange(len(cohort.nights)), given.label_fraction, given.seed)
        with progress_bar("Fitting on everyone", 1) as advance:
            fitted = fitter.fit(trained_on, modalities, given.seed)
            advance()
        fitted = fitted._replace(note=fitted.note and f"The last fit, on everyone: {fitted.note}")

    known = {run_key(methods[name], modalities, given.label_fraction, given.seed): outcomes[name] for name in methods}
    tested = np.concatenate([split.test for split in splits])
    models = {"model": model} | cohort.compared
    seen = {name: cohort.seen_by(each, tested) for name, each in models.items() if isinstance(each, Model)}
    setup = {
        "method": verb,
        "target": [output.name for output in cohort.task.outputs],
        "classes": {output.name: list(output.classes) for output in cohort.task.outputs if output.classes},
        "covariates": [covariate.name for covariate in cohort.task.covariates],
        "recipe": model.network.name,
        "parameters": model.parameters,
        "modalities": list(fitted.head.modalities),
        "fusion": fitted.head.fusion.kind,
        "penalties": fitted.penalties,
        "protocol": f"{len(planned)} folds by {'site' if given.folds == 'site' else 'subject'}"
        if len(planned) > 1
        else "a test set",
        "train_subjects": round(np.mean([cohort.people(split.train) for split in splits])),
        "test_subjects": cohort.people(tested),
        "test_nights": len(tested),
        "seen_test_subjects": seen["model"],
        "seen_by_compared": {name: seen.get(name) for name in compared},
        **{name: getattr(given, name) for name in ("label_fraction", "lookahead", "trim_wake", "seed")},
    }
    remarks = [
        *_seen_notes(models, seen, cohort.people(tested)),
        *cohort.notes,
        *rare_class_notes(cohort.labelled, tested, "test"),
        *(rare_class_notes(cohort.labelled, trained_on, "training") if set(trained_on) != set(tested) else ()),
        *filter(None, [fitted.note]),
    ]
    headed = model.with_head(fitted.head, cohort.nights.iloc[trained_on], fitted.network)
    return Report(
        model=replace(headed, provenance=_provenance(cohort, model, fitter, fitted, trained_on, ours)),
        setup=setup,
        outcomes=outcomes,
        shows_chance=CHANCE in cohort.baselines,
        curves=run_points(cohort, runs, known),
        subjects=cohort.nights["subject"].tolist(),
        places=cohort.nights["_place"].to_numpy(),
        remarks=remarks,
    )


def _provenance(
    cohort: LabelledCohort, model: Model, fitter: HeadFitter, fitted: Fitted, nights: np.ndarray, tested: Outcome
) -> Provenance:
    inputs = model.network.inputs_of(fitted.head.modalities)
    usable = np.max([cohort.prepared.usable_epochs(each)[nights] for each in inputs], axis=0)
    score = {name: tested.scores[name].value for name in headline_metrics(cohort.task) if name in tested.scores}
    some = evenly_spaced(nights, min(len(nights), _NIGHTS_DESCRIBED))
    features = {} if cohort.task.kind == "night" else fitter.features(fitted, some)
    if trends := model.network.trends:  # a night has too few independent values of them to tell what is usual
        features = {name: rows[:, : -trends.far_reaching] for name, rows in features.items()}
    return Provenance.of(cohort.nights.iloc[nights], inputs, score, int(np.median(usable)), features)


def _run(name: str, method: Predictor, splits: Sequence[Split], modalities: Sequence[str], seed: int) -> Result:
    predictions: Predictions = {}
    with progress_bar(f"Fitting {name}", len(splits)) as advance:
        for split in splits:
            result = method.run([split], modalities, seed)
            predictions |= result.predictions
            advance()
    return result._replace(predictions=predictions)


def _seen_notes(models: Mapping[str, Compared], seen: Mapping[str, int], people: int) -> Iterator[str]:
    for name, each in models.items():
        if not isinstance(each, Model):
            yield f"Whether {name} had seen any test subject before cannot be checked."
            continue
        doubt = ", going by their ids alone, as it keeps no trace of some recordings" * each.subjects.has_ids_only
        who = "The model" if name == "model" else name
        yield f"{who} had seen {seen[name]} of the {people} test subjects before{doubt}."
