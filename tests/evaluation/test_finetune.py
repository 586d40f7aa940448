import torch

import pysleep

QUICK = {"steps": 6, "validations": 2, "batch_size": 2, "precision": "fp32", "baselines": False}


def same_weights(first, second):
    return all(torch.equal(a, b) for a, b in zip(first.parameters(), second.parameters(), strict=True))


def test_it_learns_what_the_frozen_encoder_misses(model, nights, tmp_path):
    scored = nights.assign(event_file=nights.path)
    settings = {"steps": 60, "learning_rate": 2e-3, "validations": 3, "precision": "fp32", "baselines": "band_power"}
    report = pysleep.finetune(model, scored[:6], "event:Apnea", test=scored[6:], modalities="resp", **settings)
    assert report.metrics["auroc"] > report.baselines["probe"]["auroc"]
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
