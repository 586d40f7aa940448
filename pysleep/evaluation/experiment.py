"""Running a learner, its baselines and its curves over a study's splits, to make a report."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from pysleep.evaluation.curves import Point, run_key, run_points, shared_points
from pysleep.evaluation.methods import Learner, Method, Predictions, Result
from pysleep.evaluation.outcome import Outcome
from pysleep.evaluation.report import Report
from pysleep.evaluation.splits import Split
from pysleep.evaluation.study import Study
from pysleep.inference.model import Model
from pysleep.progress import progress_bar


def evaluate(
    study: Study,
    model: Model,
    learner: Learner,
    baselines: Mapping[str, Method],
    verb: str,
    points: Iterable[Point] = (),
) -> Report:
    protocol, modalities = study.protocol, study.modalities
    planned = study.splits(protocol.seed, protocol.label_fraction)
    splits = study.scorable(planned, modalities)
    study.tell_of_unscorable(planned, splits)
    methods = {"model": learner, **baselines}
    runs = [(point, point.splits(study)) for point in (*shared_points(study, methods), *points)]
    for method in methods.values():
        method.prepare(splits)
    results = {name: _run(name, method, splits, modalities, protocol.seed) for name, method in methods.items()}
    outcomes = {name: Outcome(study.labelled, each.predictions, protocol.trim_wake) for name, each in results.items()}

    trained_on, fitted = splits[-1].train, results["model"].fitted
    if len(planned) > 1 or fitted is None:
        trained_on = study.labelled.draw(np.arange(len(study.nights)), protocol.label_fraction, protocol.seed)
        with progress_bar("Fitting on everyone", 1) as advance:
            fitted = learner.fit(trained_on, modalities, protocol.seed)
            advance()
        fitted = fitted._replace(note=fitted.note and f"The last fit, on everyone: {fitted.note}")

    known = {
        run_key(method, modalities, protocol.label_fraction, protocol.seed): outcomes[name].scores
        for name, method in methods.items()
    }
    tested = np.concatenate([split.test for split in splits])
    by = "site" if protocol.folds == "site" else "subject"
    setup = {
        "method": verb,
        "target": [output.name for output in study.task.outputs],
        "classes": {output.name: list(output.classes) for output in study.task.outputs if output.classes},
        "recipe": model.network.name,
        "parameters": model.parameters,
        "modalities": list(fitted.head.modalities),
        "fusion": fitted.head.fusion.kind,
        "protocol": "a test set" if len(planned) == 1 else f"{len(planned)} folds by {by}",
        "train_subjects": round(np.mean([len(study.subjects(split.train)) for split in splits])),
        "test_subjects": len(study.subjects(tested)),
        "seen_test_subjects": study.seen_by(model, tested),
        **{name: getattr(protocol, name) for name in ("label_fraction", "lookahead", "trim_wake", "seed")},
    }
    return Report(
        model=model.with_head(fitted.head, study.subjects(trained_on), fitted.network),
        setup=setup,
        outcome=outcomes["model"],
        scores={name: outcome.scores for name, outcome in outcomes.items()},
        curves=run_points(study, runs, known),
        subjects=study.nights["subject"].tolist(),
        places=study.nights["_place"].to_numpy(),
        remarks=[*study.notes, *filter(None, [fitted.note])],
    )


def _run(name: str, method: Method, splits: Sequence[Split], modalities: Sequence[str], seed: int) -> Result:
    predictions: Predictions = {}
    with progress_bar(f"Fitting {name}", len(splits)) as advance:
        for split in splits:
            result = method.run([split], modalities, seed)
            predictions |= result.predictions
            advance()
    return result._replace(predictions=predictions)
