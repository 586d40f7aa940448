"""What a reader must know to judge a report's figures. No note names a subject or a recording."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pysleep.evaluation.report.metrics import PEOPLE_IN_CLASS
from pysleep.evaluation.report.outcome import Outcome, headline_metrics
from pysleep.evaluation.report.score import effective_people
from pysleep.evaluation.splits import Labelled
from pysleep.inference.targets import class_names


def setup_notes(setup: dict[str, Any]) -> Iterator[str]:
    if setup["covariates"]:
        yield f"Every head on signals also reads the covariates: {', '.join(setup['covariates'])}."
    if setup["label_fraction"] < 1:
        yield f"Labels came from {100 * setup['label_fraction']:g}% of the training subjects, rounded."
    if setup["trim_wake"] is not None:
        yield f"The metrics leave out wake more than {setup['trim_wake']:g} minutes before or after sleep."
    if setup["lookahead"] is not None:
        yield f"Scored as a live stream, with lookahead {setup['lookahead']}."


def outcome_notes(outcome: Outcome) -> Iterator[str]:
    task = outcome.labelled.task
    if lacking := [name for name in headline_metrics(task) if outcome.scores[name].has_too_few]:
        yield f"There are too few people for an interval of {', '.join(lacking)}."
    for pairs in outcome.pairs:
        output, total = pairs.output, pairs.unscored + len(pairs.truth)
        if output.width == 2 and task.kind == "night":
            yield f"The positive class of {output.name} is {output.classes[1]}."
        if output.classes:
            missed = np.setdiff1d(pairs.truth, pairs.predicted.argmax(1)).astype(int)
            if len(missed):
                yield f"The model never predicts {' or '.join(class_names(output, task.kind)[at] for at in missed)}."
        if output.time:
            yield f"{output.name}: the event followed {(pairs.truth > 0).sum()} of {len(pairs.truth)} test nights."
        if pairs.unscored:
            yield f"{pairs.unscored:,} of {total:,} labels of {output.name} had no usable signal to score."


def rare_class_notes(labelled: Labelled, nights: np.ndarray, side: str) -> Iterator[str]:
    """Someone who has nearly all of a class's labels counts as its only source."""
    labels = [labelled.labels[night] for night in nights]
    person = np.repeat(labelled.person[nights], [len(each) for each in labels])
    for output, column in zip(labelled.task.outputs, np.concatenate(labels).T, strict=True):
        counts = {
            name: effective_people(np.bincount(person[column == code]))
            for code, name in enumerate(class_names(output, labelled.task.kind))
        }
        if rare := [f"{name} from {count:.0f}" for name, count in counts.items() if count < PEOPLE_IN_CLASS]:
            yield f"Labels come from very few {side} people: in effect, {'; '.join(rare)}."
