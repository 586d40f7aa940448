import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pysleep.evaluation.fitting import linear, store
from pysleep.evaluation.splits import Split
from pysleep.models.heads import Output, Task
from tests.evaluation.synthetic import STAGING, YES_OR_NO, cross_validated, estimates, labelled, probe_on, staged_nights

TRAIN, TEST = np.arange(6), np.arange(6, 9)


def test_it_finds_the_optimum_that_scikit_learn_finds(monkeypatch):
    monkeypatch.setattr(linear, "PENALTIES", np.array([0.01]))
    nights, features = staged_nights({"eeg": 2})
    probe = probe_on(nights, features)
    ours = probe.predict(probe.fit(TRAIN, ["eeg"], 0), TEST)[6]["stage"]
    x, y = np.vstack([night["eeg"] for night in features[:6]]), np.concatenate(nights.labels[:6])[:, 0]
    weights = np.full(len(y), 1 / (0.01 * len(y)))  # beside scikit-learn's default penalty of 1, that makes ours
    reference = LogisticRegression(tol=1e-8).fit((x - x.mean(0)) / x.std(0), y, weights)
    assert ours == pytest.approx(reference.predict_proba((features[6]["eeg"] - x.mean(0)) / x.std(0)), abs=0.01)


@pytest.mark.parametrize("people", [1, 9, 100])
def test_it_is_no_worse_than_scikit_learn_with_its_default_penalty(people):
    """Each person shifts every feature, so that the penalty matters."""
    rng = np.random.default_rng(0)
    means, stages = 0.3 * rng.standard_normal((5, 40)), rng.integers(5, size=(people + 30, 120))
    x = means[stages] + rng.standard_normal((len(stages), 120, 40)) + 0.5 * rng.standard_normal((len(stages), 1, 40))
    probe = probe_on(labelled(STAGING, stages), [{"eeg": night} for night in x])
    fitted, test = probe.fit(np.arange(people), ["eeg"], 0), np.arange(people, len(stages))
    ours = np.mean([each["stage"].argmax(1) == stages[night] for night, each in probe.predict(fitted, test).items()])
    peer = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))
    peer.fit(x[:people].reshape(-1, 40), stages[:people].ravel())
    assert ours > peer.score(x[test].reshape(-1, 40), stages[test].ravel()) - 0.01
    assert fitted.penalties["stage"] in linear.PENALTIES


def test_shuffled_labels_give_chance():
    nights, features = staged_nights({"eeg": 1})
    assert cross_validated(probe_on(nights, features))["kappa"] > 0.8
    shuffled = labelled(STAGING, [np.random.default_rng(1).permutation(each) for each in nights.labels])
    scores = cross_validated(probe_on(shuffled, features))
    assert abs(scores["kappa"]) < 0.05
    assert scores["calibration_error"] < 0.05


def test_a_label_that_is_only_who_the_person_is_cannot_be_learned_across_folds():
    rng = np.random.default_rng(0)
    person = np.arange(60).repeat(3)
    fingerprints, ill = rng.standard_normal((60, 80)), rng.permutation(60) % 2
    features = [{"eeg": fingerprints[[who]] + 0.05 * rng.standard_normal((1, 80))} for who in person]
    task = Task("night", (YES_OR_NO,))
    assert cross_validated(probe_on(labelled(task, ill[person], person), features))["auroc"] < 0.65
    # The same data, split by night, does leak: so the check above could fail.
    assert cross_validated(probe_on(labelled(task, ill[person]), features))["auroc"] > 0.9


def test_nothing_about_the_test_side_reaches_the_head():
    nights, features = staged_nights({"eeg": 2, "ecg": 3})
    first = probe_on(nights, features).run([Split(TRAIN, TEST)], ["eeg", "ecg"], 0).fitted.head
    for night in TEST:
        features[night] = {name: 100 * values for name, values in features[night].items()}
        nights.labels[night][:] = 0
    second = probe_on(nights, features).run([Split(TRAIN, TEST)], ["eeg", "ecg"], 0).fitted.head
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


def test_a_head_survives_the_loss_of_its_best_sensor():
    nights, features = staged_nights({"eeg": 0.7, "ecg": 2})
    for night in TEST:
        del features[night]["eeg"]
    probe = probe_on(nights, features)
    both, alone = (
        estimates(probe, probe.run([Split(TRAIN, TEST)], names, 0).predictions) for names in (["eeg", "ecg"], ["ecg"])
    )
    assert both["kappa"] > alone["kappa"] - 0.03 > 0.4
    assert both["calibration_error"] < 0.08


def test_the_gate_turns_a_useless_sensor_down_and_the_mean_cannot():
    probes = {kind: probe_on(*staged_nights({"eeg": 1.2, "ecg": 100}), fusion=kind) for kind in ("gated", "mean")}
    eeg, ecg = probes["gated"].fit(TRAIN, ["eeg", "ecg"], 0).head.fusion.gate.tolist()
    assert eeg > ecg + 1
    assert cross_validated(probes["gated"])["kappa"] > cross_validated(probes["mean"])["kappa"] + 0.1


def test_a_sensor_that_training_never_had_is_not_listened_to():
    nights, features = staged_nights({"eeg": 1, "ecg": 1})
    for night in TRAIN:
        del features[night]["ecg"]
    assert probe_on(nights, features).fit(TRAIN, ["eeg", "ecg"], 0).head.modalities == ("eeg",)


def test_one_training_subject_is_enough():
    probe = probe_on(*staged_nights({"eeg": 1}, people=2))
    assert cross_validated(probe, [Split(np.array([0]), np.array([1]))])["kappa"] > 0.75


def test_each_output_uses_its_own_known_labels_and_units():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((120, 1, 6))
    labels = np.stack([x[:, 0, 0] > 0, 1000 + 50 * x[:, 0, 1]], -1)
    labels[np.flatnonzero(labels[:, 0])[::2], 0] = np.nan  # taken as "no", these would spoil the accuracy
    nights = labelled(Task("night", (YES_OR_NO, Output("weight"))), labels)
    scores = cross_validated(probe_on(nights, [{"eeg": each} for each in x]))
    assert scores["ill/accuracy"] > 0.9
    assert scores["weight/mae"] < 1


@pytest.mark.parametrize("memory", [0, 2**30])
def test_a_cohort_beyond_the_sample_is_fitted_on_every_row(monkeypatch, memory):
    nights, features = staged_nights({"eeg": 4, "ecg": 5}, epochs=400, width=30)
    whole = cross_validated(probe_on(nights, features), [Split(TRAIN, TEST)])["kappa"]
    monkeypatch.setattr(linear, "SAMPLE_ROWS", 120)  # alone, so few rows would score far lower
    monkeypatch.setattr(linear, "_MEMORY_BYTES", memory)
    monkeypatch.setattr(store, "_SINGLE_PRECISION_BYTES", memory)
    assert cross_validated(probe_on(nights, features), [Split(TRAIN, TEST)])["kappa"] == pytest.approx(whole, abs=0.02)
