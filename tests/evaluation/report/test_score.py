import numpy as np
import pytest

from pysleep.evaluation.report.metrics import measure
from pysleep.evaluation.report.outcome import Outcome
from pysleep.evaluation.report.score import Score, resampling
from pysleep.evaluation.report.verdicts import verdict
from pysleep.models.heads import Output, Task
from tests.evaluation.report import simulation
from tests.evaluation.synthetic import YES_OR_NO, labelled


@pytest.mark.parametrize(
    ("scenario", "people", "options", "metric"),
    [
        ("diagnosis", 10, {}, "auroc"),
        ("diagnosis", 50, {"share": 0.1, "separation": 2.5}, "auroc"),
        ("grades", 25, {}, "auroc"),
        ("number", 10, {"skew": 0.7}, "mae"),
        ("survival", 20, {}, "c_index"),
        ("stages", 5, {"epochs": 60}, "kappa"),
        ("events", 16, {"epochs": 60}, "auroc"),
    ],
)
def test_with_the_fewest_people_intervals_cover_and_equal_models_are_called_equal(scenario, people, options, metric):
    runs, coverage, false_verdicts = simulation.simulate(getattr(simulation, scenario), people, 200, **options)[metric]
    assert runs > 150 and coverage >= 0.9 and false_verdicts <= 0.07


@pytest.mark.parametrize("ill", [1, 2, 4])
def test_a_few_positive_people_give_no_interval_however_many_the_others(ill):
    output, truth, guesses, person = simulation.diagnosis(np.random.default_rng(0), 100, ill / 100)
    one, other = (measure(output, truth, each, person, resampling(100), False) for each in guesses)
    assert [one[name].interval for name in ("auroc", "auprc", "kappa", "macro_f1", "f1_yes")] == [None] * 5
    assert verdict("auroc", "other", one["auroc"], other["auroc"], other["auroc"]).startswith("Too few people")


def test_someone_with_nearly_all_the_events_counts_as_one_person():
    person, epoch = np.divmod(np.arange(2000), 100)
    truth = np.where(person == 0, epoch < 90, epoch < 1)
    guess = np.random.default_rng(0).dirichlet([1, 1], 2000)
    assert measure(YES_OR_NO, truth, guess, person, resampling(20), True)["auroc"].interval is None


def test_each_of_several_targets_has_its_own_people_and_their_mean_the_fewest():
    labels = np.stack([np.arange(40) % 2, np.arange(40) < 2], -1)
    guesses = np.random.default_rng(0).dirichlet([1, 1], (40, 1))
    task = Task("night", (YES_OR_NO, Output("rare", ("no", "yes"))))
    predictions = {night: {"ill": each, "rare": each} for night, each in enumerate(guesses)}
    scores = Outcome(labelled(task, labels), predictions).scores
    assert [scores[name].interval is None for name in ("ill/auroc", "rare/auroc", "auroc")] == [False, True, True]
    lacking = resampling(40)[:, :2].sum(1) == 0
    assert lacking.any() and np.isnan(scores["auroc"].values[lacking]).all()


def test_chance_is_the_best_constant_guess_for_each_metric():
    values = np.array([1, 1, 2, 3, 33.0])
    task = Task("night", (YES_OR_NO, Output("ahi")))
    predictions = {night: {"ill": np.array([[0.5, 0.5]]), "ahi": np.zeros((1, 1))} for night in range(5)}
    chance = Outcome(labelled(task, np.stack([values > 2, values], -1)), predictions).chance
    wanted = {"ill/auroc": 0.5, "ill/kappa": 0, "ill/accuracy": 0.6, "ahi/mae": 6.8, "ahi/r2": 0}
    assert {name: chance[name].value for name in wanted} == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("metric", "ours", "theirs", "chance", "words"),
    [
        ("auroc", 0.8, 0.6, 0.5, "Better than rival"),
        ("auroc", 0.6, 0.8, 0.5, "WORSE than rival"),
        ("auroc", 0.25, 0.1, 0.5, "NO verdict on rival"),
        ("auroc", 0.7002, 0.7, 0.5, "NOT clearly different"),
        ("ahi/mae", 0.3, 0.5, 0.9, "Better than rival"),
    ],
)
def test_a_verdict_needs_a_winner_that_beats_chance(metric, ours, theirs, chance, words):
    scores = (Score(np.full(1001, value), 20, 5) for value in (ours, theirs, chance))
    assert verdict(metric, "rival", *scores).startswith(words)


def test_the_interval_of_a_difference_stays_within_what_is_possible():
    ours, theirs = (Score(np.r_[0.5, np.tile(values, 500)], 5, 5) for values in ([0, 1], [1, 0]))
    assert verdict("auroc", "rival", ours, theirs, theirs).endswith("[-1.000, +1.000].")
