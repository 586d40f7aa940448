import copy

import numpy as np
import pytest
import torch

import pysleep
from pysleep.evaluation.fitting import tuning
from pysleep.inference.model import Model
from pysleep.training.loop import train
from tests.recipes.batches import tiny_network

QUICK = {"steps": 6, "validations": 2, "batch_size": 2, "precision": "fp32", "baselines": False}


def same_weights(first, second):
    return all(torch.equal(a, b) for a, b in zip(first.parameters(), second.parameters(), strict=True))


def test_it_fits_labels_that_the_frozen_encoder_cannot(model, nights, tmp_path):
    common, settings = {"test": nights[4:5], "modalities": "eeg"}, QUICK | {"steps": 40, "batch_size": 4}
    report = pysleep.finetune(model, nights[:4], early_stopping=False, **common, **settings)
    frozen = pysleep.probe(model, nights[:4], baselines=False, **common).model
    truth = np.array([pysleep.read_hypnogram(path).stages for path in nights.hypnogram[:4]])
    before, after = (
        np.mean([each.predict(path).stages for path in nights.path[:4]] == truth) for each in (frozen, report.model)
    )
    assert after > before + 0.05
    assert same_weights(model.network, model.untrained().network)  # the caller's model is as it was
    report.model.save(tmp_path)
    assert same_weights(pysleep.load(tmp_path).network, report.model.network)
    assert not same_weights(model.network, report.model.network)


def test_training_that_does_harm_stops_early_and_leaves_the_probe(model, nights):
    common = {"test": nights[4:5], "modalities": "eeg"}
    report = pysleep.finetune(
        model, nights[:4], **common, **QUICK | {"learning_rate": 1, "steps": 10**4, "validations": 5000}
    )
    assert report.metrics["kappa"] == pysleep.probe(model, nights[:4], baselines=False, **common).metrics["kappa"]
    assert "the probe was kept" in str(report)


def test_the_head_alone_from_one_subject(model, nights):
    common = {"test": nights[4:5], "label_fraction": 0.05}
    report = pysleep.finetune(model, nights[:4], train_encoder=False, early_stopping=False, **common, **QUICK)
    assert report.model.seen(nights.subject) == 1
    assert same_weights(model.network, report.model.network)
    assert not same_weights(pysleep.probe(model, nights[:4], baselines=False, **common).model.head, report.model.head)


def test_per_night_targets_with_a_fifth_set_aside(model, nights):
    report = pysleep.finetune(model, nights, ["osa", "age"], modalities="resp", early_stopping=False, **QUICK)
    assert (report.setup["train_subjects"], report.setup["test_subjects"]) == (7, 2)
    assert report.model.seen(report.predictions.subject.unique()) == 0
    assert not same_weights(model.network, report.model.network)
    assert report.metrics["age/mae"] < 40


def test_with_nobody_to_hold_out_the_probe_is_kept(model, nights):
    report = pysleep.finetune(model, nights[:1], test=nights[1:2], modalities="emg", **QUICK)
    assert same_weights(model.network, report.model.network)
    assert "early_stopping=False" in str(report)


@pytest.mark.parametrize("everyone_again", [True, False])
def test_the_weights_kept_are_those_of_the_best_step(model, nights, monkeypatch, everyone_again):
    losses, weights, schedules, trained = iter([1.0, 0.9, 0.5, 0.7]), [], [], []

    def scripted_losses(self, probe, heads, held_out):
        weights.append(copy.deepcopy(trained[-1].network if trained else model.network))
        return [next(losses)]

    def recorded_train(objective, sampler, config, *arguments, **options):
        schedules.append(config.steps)
        trained.append(objective)
        return train(objective, sampler, config, *arguments, **options)

    monkeypatch.setattr(tuning, "train", recorded_train)
    monkeypatch.setattr(tuning.FineTuner, "_losses", scripted_losses)
    monkeypatch.setattr(tuning, "_PEOPLE_TO_SPARE", 40 if everyone_again else 0)
    common = {"test": nights[3:4], "modalities": "emg", **QUICK, "validations": 3}
    report = pysleep.finetune(model, nights[:3], **common)
    assert "Fine-tuning to step 4 took the loss on held-out subjects from 1.000 to 0.500" in str(report)
    assert [same_weights(each, report.model.network) for each in weights] == [False, False, not everyone_again, False]
    assert schedules == ([6, 4] if everyone_again else [6])


def test_the_default_length_follows_from_the_labels(model, nights, monkeypatch):
    lengths = []
    monkeypatch.setattr(tuning, "train", lambda objective, sampler, config, *_, **__: lengths.append(config.steps))
    monkeypatch.setattr(tuning, "_FEWEST_STEPS", 1)
    for count in (2, 4):
        pysleep.finetune(
            model,
            nights[:count],
            test=nights[4:5],
            modalities="emg",
            early_stopping=False,
            baselines=False,
            batch_size=5,
        )
    assert lengths == [20 * count * 90 // (5 * model.config.window) for count in (2, 4)]


def test_a_hybrid_head_blends_the_trained_features_with_a_probe_of_the_summaries(nights):
    hybrid = Model(tiny_network("hybrid", ["eeg"]))
    common = {"test": nights[3:4], **QUICK, "steps": 2}
    tuned = pysleep.finetune(hybrid, nights[:3], early_stopping=False, **common).model.head
    cohort = {"test": nights[3:4], "baselines": "summaries"}
    report = pysleep.probe(hybrid, nights[:3], **cohort)
    learned = hybrid.config.features
    tuned.fusion.weight.data[..., :learned] = 0  # what is left is half of the summaries' votes
    votes = report.model.with_head(tuned).predict(nights.iloc[3]).probabilities
    ((_, _, expected, *_),) = report.outcomes["summaries"].pairs
    found, expected = (np.log(each) - np.log(each).mean(0) for each in (votes, expected))
    found, expected = (each - each.mean(1, keepdims=True) for each in (found, expected))
    assert np.polyfit(expected.ravel(), found.ravel(), 1)[0] == pytest.approx(0.5, abs=0.1)
