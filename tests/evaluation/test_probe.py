import copy
import json
import pydoc
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import cohen_kappa_score

import pysleep
from pysleep.errors import InputError, InputWarning, SkippedNightWarning
from pysleep.evaluation import labelled_cohort
from pysleep.inference.model import Model
from pysleep.recipes import configure


@pytest.fixture(scope="module")
def report(model, nights):
    return pysleep.probe(model, nights[:4], test=nights[4:])


def test_stages_are_learned_and_stand_beside_the_baselines(report, nights):
    assert 0.25 < report.metrics["kappa"] < 0.85
    assert report.baselines["band_power"]["kappa"] > 0.3
    # This model is untrained, so that baseline must come out the same.
    assert report.baselines["untrained"]["kappa"] == pytest.approx(report.metrics["kappa"])
    assert "NOT clearly different from untrained" in str(report)
    table = report.predictions
    assert nights[4:].subject.iloc[table.night].tolist() == table.subject.tolist()
    assert report.metrics["kappa"] == pytest.approx(cohen_kappa_score(table.truth, table.predicted))


@pytest.mark.parametrize("lookahead", [None, 0])
def test_the_saved_model_says_what_was_scored(model, nights, tmp_path, lookahead):
    report = pysleep.probe(model, nights[:3], test=nights[3:4], lookahead=lookahead, baselines=False)
    report.model.save(tmp_path)
    said = pysleep.load(tmp_path).predict(nights.path[3], lookahead=lookahead).probabilities
    assert said == pytest.approx(report.predictions.filter(like="p_").to_numpy(), abs=5e-3)


def test_the_untrained_baseline_has_the_initial_weights_and_not_the_models(report, model, nights):
    trained = copy.deepcopy(model)
    with torch.no_grad():
        for tensor in trained.network.parameters():
            tensor.mul_(1.5)
    again = pysleep.probe(trained, nights[:4], test=nights[4:], baselines="untrained")
    assert again.baselines["untrained"]["auroc"] == report.metrics["auroc"] != again.metrics["auroc"]


@pytest.mark.parametrize("verb", [pysleep.probe, pysleep.finetune])
def test_help_shows_and_explains_the_shared_arguments(verb):
    shown = pydoc.render_doc(verb, renderer=pydoc.plaintext)
    assert all(text in shown for text in ("label_fraction: float = 1.0", "trim_wake: minutes of wake"))
    assert ("patience" in shown, "leave_one_out" in shown) == (verb is pysleep.finetune, verb is pysleep.probe)


def test_a_folder_serves_as_the_model_and_progress_can_be_hidden(model, nights, tmp_path, capsys):
    model.save(tmp_path)
    report = pysleep.probe(tmp_path, nights[:2], modalities="emg", baselines=False, progress=False)
    assert not capsys.readouterr().err
    assert (
        report.metrics["kappa"] == pysleep.probe(model, nights[:2], modalities="emg", baselines=False).metrics["kappa"]
    )
    assert "Embedding" in capsys.readouterr().err


def test_the_report_counts_test_subjects_that_the_model_has_seen(report, nights):
    assert report.setup["seen_test_subjects"] == 0
    again = pysleep.probe(report.model, nights[5:7], test=nights[2:5], modalities="resp", baselines=False)
    assert "had seen 2 of the 3 test subjects" in str(again)


def test_a_subject_is_recognised_with_or_without_the_site_before_the_id(report, model, nights):
    qualified = nights.assign(subject=nights.site + ":" + nights.subject)
    for known, data in ((nights, qualified), (qualified, nights)):
        trained = model.with_head(report.model.head, known[2:3])
        again = pysleep.probe(trained, data[:2], test=data[2:4], modalities="resp", baselines=False)
        assert again.setup["seen_test_subjects"] == 1


def test_nights_that_trained_a_model_are_counted_under_new_ids_and_for_compared_models(report, model, nights, tmp_path):
    report.model.save(tmp_path)
    renamed = nights.assign(subject=list("abcdefghi"))
    options = {"test": renamed[2:5], "modalities": "resp", "baselines": False}
    assert pysleep.probe(tmp_path, renamed[5:7], **options).setup["seen_test_subjects"] == 2


def test_features_in_bfloat16_give_nearly_the_same_result(report, model, nights):
    rough = pysleep.probe(model, nights[:4], test=nights[4:], precision="bf16", baselines=False)
    assert 0 < abs(rough.metrics["auroc"] - report.metrics["auroc"]) < 0.02


def test_trimming_changes_the_metric_and_not_the_head(report, model, nights):
    trimmed = pysleep.probe(model, nights[:4], test=nights[4:], trim_wake=0, baselines=False)
    assert trimmed.model.head.fusion.weight.equal(report.model.head.fusion.weight)
    assert len(trimmed.predictions) < len(report.predictions)
    assert "wake more than 0 minutes" in str(trimmed)


def test_every_curve_comes_from_one_embedding_of_each_night(model, nights, monkeypatch, tmp_path):
    calls, encode = [], Model.encode
    monkeypatch.setattr(Model, "encode", lambda self, *a, **k: calls.append(self) or encode(self, *a, **k))
    recipe, config = configure("sleep2vec", "tiny", {})
    other = Model(recipe.untrained(config, ["eeg"]))
    report = pysleep.probe(
        model,
        nights[:4],
        test=nights[4:6],
        baselines=False,
        modality_sets=["EEG", "ANS"],
        leave_one_out=True,
        modality_curve=True,
        label_fractions=[0.02, 0.5],
        repeats=2,
        compare={"other": other},
    )
    assert calls.count(model) == 4 + 2
    curves = dict(list(report.curves.groupby("curve")))
    assert curves["modality_count"].x.tolist() == [1, 1, 1, 2, 2, 2, 3]
    assert curves["leave_one_out"].setting.tolist() == ["all", "without eeg", "without emg", "without resp"]
    assert curves["label_fraction"].train_subjects.tolist() == [1, 1, 2, 2]
    assert curves["model_size"].x.tolist() == [model.parameters, other.parameters]
    assert curves["modality_sets"].kappa.is_monotonic_decreasing
    assert report.save(tmp_path).read_text().count("<img") == 3 + 5 + 1 + 2


def test_events_with_one_site_left_out_at_a_time(model, nights):
    scored = nights.assign(event_file=nights.path)
    report = pysleep.probe(model, scored, "event:Apnea", folds="site", modalities="resp", baselines="band_power")
    assert report.setup["protocol"] == "3 folds by site"
    assert report.baselines["band_power"]["auroc"] > 0.75
    assert report.predictions.subject.nunique() == report.model.seen(nights.subject) == 9


def test_nights_with_no_label_are_left_out_and_counted(model, nights):
    table = nights.assign(osa=nights.osa.where(nights.index > 1))
    with pytest.warns(InputWarning, match="2 of 9 nights have no usable label"):
        report = pysleep.probe(model, table, "osa", folds=2, modalities="resp", baselines=False)
    assert set(report.predictions.subject) == set(nights.subject[2:])
    assert report.predictions.night.tolist() == list(range(2, 9))


def test_a_broken_recording_is_skipped_with_its_cause(model, nights, tmp_path):
    (tmp_path / "broken.edf").write_text("not a recording")
    table = nights[["path", "hypnogram", "subject"]][:3].copy()
    table.loc[0, "path"] = str(tmp_path / "broken.edf")
    with pytest.warns(InputWarning) as caught:
        report = pysleep.probe(model, table, modalities="emg", baselines=False)
    assert any(each.category is SkippedNightWarning and "broken.edf" in str(each.message) for each in caught)
    assert report.setup["test_subjects"] == 2


def test_users_text_stays_text_and_subjects_stay_out(model, nights, tmp_path):
    name = "=<script>$\\x$</script>"
    table = nights.assign(**{name: np.where(nights.osa, "<b>病", "@no")})
    report = pysleep.probe(model, table, [name, "age"], folds=2, modalities="resp", baselines=False)
    page = report.save(tmp_path).read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert not re.search(r"<script|<b>|src=\"(?!data:)", page)
    assert not pd.read_csv(tmp_path / "metrics.csv").metric.str.startswith("=").any()
    saved = json.loads((tmp_path / "report.json").read_text(), parse_constant=pytest.fail)
    assert saved["metrics"]["age/mae"] == report.metrics["age/mae"]
    assert not any(re.search(r"sim00\d[\"',<-]", path.read_text(encoding="utf-8")) for path in tmp_path.iterdir())
    with pytest.raises(InputError, match="exists"):
        report.save(tmp_path)


@pytest.mark.parametrize("verb", ["probe", "finetune"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda n: {"data": n[:1]}, "Too few subjects"),
        (lambda n: {"folds": np.int64(10)}, "Too few subjects"),
        (lambda n: {"target": None}, "must be a name"),
        (lambda n: {"target": ["age", "Age"]}, "one column twice"),
        (lambda n: {"baselines": None}, "baselines=None"),
        (lambda n: {"data": n.assign(osa=1), "target": "osa"}, "fewer than two different values"),
        (lambda n: {"data": n.assign(osa=n.index == 0), "target": "osa", "folds": 3}, "on the training side"),
        (lambda n: {"target": "ossa"}, "Did you mean 'osa'"),
        (lambda n: {"target": "event:Snore"}, "annotations found: 'Apnea'"),
        (lambda n: {"target": ["stage", "osa"]}, "only per-night columns"),
        (lambda n: {"modalities": ["spo2"]}, "no modality 'spo2'"),
        (lambda n: {"data": n[:5], "test": n[4:]}, "'sim005', are in the training data too"),
        (lambda n: {"data": n.assign(site="one"), "folds": "site"}, "at least two sites"),
        (lambda n: {"lable_fraction": 1}, "Did you mean 'label_fraction'"),
        (lambda n: {"label_fraction": 5}, "label_fraction=5"),
        (lambda n: {"baselines": "demographics"}, "no baseline"),
        (lambda n: {"target": "osa", "lookahead": 0}, "lookahead applies"),
    ],
)
def test_bad_requests_fail_before_any_long_work(model, nights, monkeypatch, verb, change, message):
    monkeypatch.setattr(labelled_cohort, "prepare_cache", pytest.fail)
    with pytest.raises(InputError, match=message):
        getattr(pysleep, verb)(model, **{"data": nights} | change(nights))


@pytest.mark.parametrize(
    ("verb", "options", "split"),
    [
        ("probe", {"modality_sets": ["eeg"]}, "the fold that tests site 'site1'"),
        ("finetune", {"modality_sets": ["eeg"]}, "the fold that tests site 'site1'"),
        ("probe", {"modality_curve": True}, "the fold that tests site 'site1'"),
        ("probe", {"modalities": ["eeg", "emg"], "leave_one_out": True, "folds": 3}, "a split"),
    ],
)
def test_a_modality_that_a_training_side_lacks_fails_before_embedding(model, nights, monkeypatch, verb, options, split):
    monkeypatch.setattr(Model, "encode", lambda *_: pytest.fail("embedded"))
    one_with_eeg = nights[:3].assign(eeg=[nights.eeg[0], "none", "none"])
    with pytest.raises(InputError, match=f"No training night of {split} has eeg"):
        getattr(pysleep, verb)(model, one_with_eeg, **{"folds": "site"} | options)


@pytest.mark.parametrize(("verb", "options"), [("probe", {}), ("finetune", {"steps": 1, "early_stopping": False})])
def test_a_site_with_other_sensors_than_the_rest_is_not_counted_as_tested(model, nights, verb, options):
    apart = nights.site == "site3"
    table = nights.assign(eeg=nights.eeg.mask(apart, "none"), emg=nights.emg.where(apart, "none"))
    shared = {"modalities": ["eeg", "emg"], "baselines": "demographics"} | options
    with pytest.warns(SkippedNightWarning, match="3 of 9 test nights share no modality"):
        report = getattr(pysleep, verb)(model, table, "age", folds="site", **shared)
    assert set(report.predictions.subject) == set(nights.subject[~apart])
    assert (report.setup["test_subjects"], report.model.seen(nights.subject)) == (6, 9)
    assert "3 of 9 test nights" in str(report)
    with pytest.raises(InputError, match="No test night has any of eeg, emg in common"):
        getattr(pysleep, verb)(model, table[~apart], "age", test=table[apart], **shared)


def test_a_sensor_that_the_test_site_lacks_leaves_a_gap_in_the_curve(model, nights, tmp_path):
    test = nights[3:5].assign(emg="none")
    report = pysleep.probe(model, nights[:3], test=test, modality_sets=["eeg", "emg"], baselines=False)
    assert report.curves.kappa.isna().tolist() == [False, True]
    assert report.save(tmp_path).exists()


def test_both_sides_of_a_split_given_as_data_are_refused_without_being_printed(model, nights):
    with pytest.raises(InputError, match=r"not a DataFrame$"):
        pysleep.probe(model, pysleep.split(nights))


def test_models_to_compare_need_names(model, nights):
    with pytest.raises(InputError, match="give each model a name"):
        pysleep.probe(model, nights, compare=[model])


def test_a_copy_of_a_training_night_cannot_be_tested_on(model, nights, tmp_path, monkeypatch):
    copy = nights[:1].assign(path=shutil.copy(nights.path[0], str(tmp_path / "copy.edf")), subject="another")
    with pytest.raises(InputError, match="in the training data too"):
        pysleep.probe(model, nights[:2], test=copy)
    monkeypatch.setattr("pysleep.cohort.ties._require_separate", lambda *_: None)  # as if the scan had missed it
    with pytest.raises(InputError, match=r"signals of the test night .*copy\.edf"):
        pysleep.probe(model, nights[:2], test=copy)


@pytest.mark.filterwarnings("ignore::pysleep.errors.InputWarning")
def test_the_band_power_baseline_is_strong_on_real_eeg(model, real_data):
    nights = pysleep.scan(real_data / "cohorts" / "ucddb" / "nights.csv")
    report = pysleep.probe(model, nights[nights.subject.isin(["018", "022"])], baselines="band_power")
    assert report.baselines["band_power"]["kappa_within_person"] > 0.7
