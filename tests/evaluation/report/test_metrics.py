import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics as reference

from pysleep.evaluation.report.metrics import measure
from pysleep.evaluation.report.outcome import Outcome
from pysleep.evaluation.report.score import resampling
from pysleep.models.heads import Output
from tests.evaluation.synthetic import STAGING, labelled


def guesses(classes, rows=3000, people=6, decimals=8):
    rng = np.random.default_rng(classes)
    truth, person = rng.integers(classes, size=rows), rng.integers(people, size=rows)
    logits = rng.standard_normal((rows, classes)) + np.eye(classes)[truth] * (person[:, None] / 2)
    return Output("x", tuple("abcde"[:classes])), truth, softmax(logits, 1).round(decimals), person


def expected(truth, predicted):
    chosen, classes = predicted.argmax(1), range(predicted.shape[1])
    ranked = [1] if len(classes) == 2 else classes
    return {
        "accuracy": reference.accuracy_score(truth, chosen),
        "kappa": reference.cohen_kappa_score(truth, chosen),
        "macro_f1": reference.f1_score(truth, chosen, average="macro"),
        "f1_b": reference.f1_score(truth, chosen, average=None)[1],
        "auroc": np.mean([reference.roc_auc_score(truth == each, predicted[:, each]) for each in ranked]),
        "auprc": np.mean([reference.average_precision_score(truth == each, predicted[:, each]) for each in ranked]),
    }


@pytest.mark.parametrize(("classes", "decimals"), [(2, 8), (2, 1), (5, 8), (5, 1)])
def test_classification_equals_scikit_learn_pooled_and_within_people(classes, decimals):
    output, truth, predicted, person = guesses(classes, decimals=decimals)
    scores = measure(output, truth, predicted, person, resampling(6), per_epoch=True)
    own = [expected(truth[person == who], predicted[person == who]) for who in range(6)]
    for name, value in expected(truth, predicted).items():
        assert scores[name].value == pytest.approx(value, abs=1e-12)
        assert scores[f"{name}_within_person"].value == pytest.approx(np.mean([each[name] for each in own]), abs=1e-12)


def test_a_resample_equals_scoring_the_people_drawn():
    output, truth, predicted, person = guesses(5)
    weights = resampling(6)
    scores = measure(output, truth, predicted, person, weights, per_epoch=True)
    rows = np.arange(len(truth)).repeat(weights[7].astype(int)[person])
    for name, value in expected(truth[rows], predicted[rows]).items():
        assert scores[name].values[7] == pytest.approx(value, abs=1e-3)
    low, high = scores["accuracy"].interval
    assert low < scores["accuracy"].value < high
    assert high - low > 0.2  # people differ; resampling epochs would give 0.04


def test_regression_equals_scikit_learn():
    truth, guess = np.random.default_rng(0).normal(50, 10, (2, 40))
    scores = measure(Output("age"), truth, guess[:, None], np.arange(40), resampling(40), per_epoch=False)
    assert scores["mae"].value == pytest.approx(reference.mean_absolute_error(truth, guess))
    assert scores["rmse"].value == pytest.approx(reference.root_mean_squared_error(truth, guess))
    assert scores["r2"].value == pytest.approx(reference.r2_score(truth, guess))


def test_calibration_error_is_the_gap_between_confidence_and_accuracy():
    predicted = np.array([[0.05, 0.95]] * 4 + [[0.55, 0.45]] * 4)
    truth = np.array([1, 1, 1, 0, 0, 0, 0, 0])
    scores = measure(Output("x", ("a", "b")), truth, predicted, np.zeros(8, int), resampling(1), per_epoch=False)
    assert scores["calibration_error"].value == pytest.approx((0.2 + 0.45) / 2)


@pytest.mark.parametrize("rows", [0, 30])
def test_what_is_undefined_is_nan_and_few_people_give_no_interval(rows):
    zeros = np.zeros(rows, int)
    scores = measure(Output("x", ("a", "b")), zeros, np.tile([0.9, 0.1], (rows, 1)), zeros, resampling(2), True)
    assert np.isnan([scores[name].value for name in ("auroc", "auprc", "kappa", "auroc_within_person")]).all()
    assert scores["accuracy"].interval is None


def test_trimming_drops_only_wake_far_from_sleep():
    stages = [0] * 10 + [2, 0, 0, 0, 0, 0, 0, 4] + [0] * 10
    predictions = {0: {"stage": np.full((len(stages), 5), 0.2)}}
    (pairs,) = Outcome(labelled(STAGING, [stages]), predictions, trim_wake=1).pairs
    assert pairs.row.tolist() == list(range(8, 20))
