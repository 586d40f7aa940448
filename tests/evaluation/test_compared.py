"""Other tools, covariates and times to events, beside our model."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import cohen_kappa_score

import pysleep
from pysleep import Hypnogram, InputError, read_hypnogram
from pysleep.evaluation.report.metrics import measure
from pysleep.inference.columns import read_column
from pysleep.models.heads import Output, Task
from tests.evaluation.synthetic import YES_OR_NO, cross_validated, labelled, probe_on

QUICK = {"modalities": "resp", "baselines": False}


def half_scored(row):
    stages = read_hypnogram(row).stages
    return Hypnogram(np.where(np.arange(len(stages)) % 2, stages, -1))


@pytest.fixture(scope="module")
def report(model, nights):
    compare = {
        "oracle": read_hypnogram,
        "half": half_scored,
        "features": lambda row: np.eye(5)[read_hypnogram(row).stages][:-1],
        "twin": model,
    }
    return pysleep.probe(model, nights[:3], "stage3", test=nights[3:], compare=compare, **QUICK)


def test_hypnograms_are_scored_as_they_are_and_features_get_a_head(report):
    assert [report.baselines[name]["kappa"] for name in ("oracle", "half", "features")] == [1, 1, 1]
    assert np.isnan(report.baselines["oracle"]["auroc"]) and report.baselines["features"]["auroc"] == 1
    assert report.baselines["twin"]["kappa"] == report.metrics["kappa"]
    starts = ["WORSE than oracle", "WORSE than half", "WORSE than features", "NOT clearly different from twin"]
    assert [line.partition(":")[0] for line in report.verdicts] == starts
    assert "Whether oracle had seen any test subject" in str(report)


def test_a_verdict_is_over_the_epochs_that_both_scored(report):
    odd = report.predictions.query("epoch % 2 == 1")
    kappa = cohen_kappa_score(odd.truth, odd.predicted)
    assert f"kappa {kappa - 1:+.3f}" in report.verdicts[1]
    assert "half left 270 of the model's 540 predictions out" in str(report)


def test_a_compared_model_is_checked_for_the_test_subjects(report, model, nights):
    renamed = nights.assign(subject=list("abcdefghi"))
    again = pysleep.probe(model, renamed[5:7], test=renamed[1:5], compare={"stager": report.model}, **QUICK)
    assert "stager had seen 2 of the 4 test subjects" in str(again) and again.setup["seen_test_subjects"] == 0


def test_figures_are_objects_and_files_and_two_models_are_two_dots(report, tmp_path):
    legend = [text.get_text() for text in report.figures["roc"].axes[0].get_legend().get_texts()]
    assert [text.split()[0] for text in legend] == ["model", "features", "twin", "chance"] and "1.000" in legend[1]
    report.save(tmp_path, figures="svg")
    assert {path.stem for path in tmp_path.glob("*.svg")} == set(report.figures)
    assert ">NREM: ROC<" in (tmp_path / "roc.svg").read_text()
    dots = [line for line in report.figures["model_size"].axes[0].lines if line.get_marker() == "o"]
    assert len({line.get_transform().transform(line.get_xydata())[0, 0] for line in dots}) == 2


def test_agreement_is_bland_and_altmans(report):
    asleep = (report.predictions[["truth", "predicted"]] != "W").groupby(report.predictions.night).sum() / 2
    difference = asleep.predicted - asleep.truth
    wanted = [6, asleep.truth.mean(), *(difference.mean() + np.array([0, -1.96, 1.96]) * difference.std())]
    assert report.agreement.loc["TST (min)"].tolist() == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"compare": {"x": lambda row: np.zeros((45, 3))}}, "45 epochs, where the recording has 90"),
        ({"compare": {"x": lambda row: "W"}}, "a str, and neither"),
        ({"compare": {"x": lambda row: Hypnogram([0] * 90, classes=("W", "Sleep"))}}, "no hypnogram of W, N1"),
        ({"compare": {"x": read_hypnogram}, "target": "age"}, "only against stages"),
        ({"compare": {"chance": read_hypnogram}}, "cannot use 'chance'"),
        ({"covariates": "age"}, "not to stages"),
        ({"covariates": np.array(["age", "sex"])}, "not to stages"),
        ({"covariates": ["sex", "Age"], "target": "age"}, "both a target and a covariate"),
        ({"target": "survival:age"}, "a column of times and one of events"),
        ({"target": "survival:age,sex"}, "Give 1 where the event happened"),
    ],
)
def test_bad_requests_are_explained_before_the_embedding(model, nights, monkeypatch, options, message):
    monkeypatch.setattr(pysleep.Model, "encode", lambda *_: pytest.fail("embedded"))
    with pytest.raises(InputError, match=message):
        pysleep.probe(model, nights[:4], test=nights[4:5], **QUICK | options)


def test_a_saved_model_reads_its_covariates_from_the_row(model, nights, tmp_path):
    table = nights.assign(years=100.0 - nights.age, died=np.arange(9) != 3, bmi=[None, *range(21, 29)])
    options = {"covariates": ["age", "sex", "bmi"], "compare": {"own": lambda row: [row.age, 1]}}
    report = pysleep.probe(model, table[:6], "survival:years,died", test=table[6:], **options, **QUICK)
    assert report.baselines["covariates"]["c_index"] == report.baselines["own"]["c_index"] == 1
    assert "bmi is unknown in 1 of 9 nights" in str(report) and "survival" in report.figures
    report.model.save(tmp_path)
    loaded = pysleep.load(tmp_path)
    said = [loaded.predict(row)["died_log_hazard"] for row in table[6:].itertuples()]
    assert said == pytest.approx(report.predictions.predicted.tolist(), abs=1e-4)
    with pytest.raises(InputError, match="also reads age, sex, bmi"):
        loaded.predict(table.path[0])
    with pytest.raises(InputError, match="'sex' is 'other'"):
        loaded.predict(table.assign(sex="other").iloc[0])


def test_a_cohort_without_demographics_has_chance_to_beat_and_rare_classes_are_named(model, nights):
    table = nights.assign(age=None, sex=None, site="one", osa=np.arange(9) < 3)
    report = pysleep.probe(model, table, "osa", folds=2, modalities="resp", baselines=["demographics", "chance"])
    assert list(report.baselines) == ["chance"] and report.verdicts[0].startswith("Too few people")
    assert re.search("no demographics baseline.*very few test people: in effect, osa = True from 3", str(report), re.S)
    assert [label.get_text() for label in report.figures["confusion"].axes[0].get_xticklabels()][1] == "osa = True"


def test_many_useless_features_do_not_drown_a_covariate():
    rng = np.random.default_rng(0)
    age = rng.normal(60, 10, (150, 1))
    ill = age[:, 0] + rng.normal(0, 5, 150) > 60
    nights = labelled(Task("night", (YES_OR_NO,), (Output("age"),)), ill, covariates=age)
    noisy, alone = ([{"eeg": scale * rng.standard_normal((1, 100))} for _ in ill] for scale in (1, 0))
    both, alone = (cross_validated(probe_on(nights, features))["auroc"] for features in (noisy, alone))
    assert both > alone - 0.02 > 0.85


@pytest.fixture
def followed():
    """Times in whole years, so that many are tied."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((400, 2))
    event, end = rng.exponential(4 * np.exp(-x @ [0.8, -0.4])), rng.exponential(8, 400)
    return pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "years": np.minimum(event, end).round(), "died": event < end})


# What lifelines gives for these people: the coefficients, the log partial likelihood there, and the concordance.
LIFELINES = (0.844872, -0.351075, -1209.016965, 0.730878)


def test_cox_and_the_c_index_agree_with_lifelines(followed):
    *slopes, likelihood, concordance = LIFELINES
    output, labels = read_column(followed, "survival:years,died")
    x = followed[["a", "b"]].to_numpy()
    risk = x @ slopes
    assert -output.errors(torch.tensor(risk[None]), torch.tensor(labels)).sum() == pytest.approx(likelihood)
    scores = measure(output, labels, risk[:, None], np.arange(400), np.ones((1, 400)), False)
    assert scores["c_index"].value == pytest.approx(concordance, abs=1e-6)

    nights = labelled(Task("night", (output,), (Output("a"), Output("b"))), labels, covariates=x)
    head = probe_on(nights, [{"eeg": np.zeros((1, 1))}] * 400).fit(np.arange(400), ["eeg"], 0).head
    assert (head.slopes[0][0] / head.covariate_spread).tolist() == pytest.approx(slopes, abs=0.01)
    from_features = probe_on(labelled(Task("night", (output,)), labels), [{"eeg": each[None]} for each in x])
    assert cross_validated(from_features)["c_index"] == pytest.approx(concordance, abs=0.02)


def test_those_are_the_values_of_lifelines(followed):
    with warnings.catch_warnings(action="ignore"):
        fitted = pytest.importorskip("lifelines").CoxPHFitter().fit(followed, "years", "died")
        found = (*fitted.params_, fitted.log_likelihood_, fitted.concordance_index_)
    assert found == pytest.approx(LIFELINES, abs=1e-5)
