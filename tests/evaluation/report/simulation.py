"""Test sets drawn again and again from a known population, to see how often intervals and verdicts are right.

Each scenario gives (output, truth, the predictions of two equally good models, each row's person).
"""

from collections import defaultdict

import numpy as np
from scipy.special import expit, softmax

from pysleep.evaluation.report.metrics import measure
from pysleep.evaluation.report.score import resampling
from pysleep.models.heads import Output

YES_OR_NO = Output("ill", ("no", "yes"))


def _two_columns(logits):
    return expit(np.stack([-logits, logits], -1))


def diagnosis(rng, people, share=0.5, separation=1.0):
    ill = np.arange(people) < round(share * people)
    noise = 0.6 * rng.standard_normal(people) + 0.8 * rng.standard_normal((2, people))
    return YES_OR_NO, ill, _two_columns(separation * (ill - 0.5) + noise), np.arange(people)


def grades(rng, people, separation=1.0):
    grade = np.array([0, 0, 1, 1, 2])[np.arange(people) % 5]
    logits = separation * np.eye(3)[grade] + rng.standard_normal((2, people, 3))
    return Output("grade", tuple("abc")), grade, softmax(logits, -1), np.arange(people)


def number(rng, people, skew=0.0):
    """With `skew`, the values and the errors have a long tail, as those of the AHI do."""
    size = np.exp(skew * rng.standard_normal(people))
    truth = size if skew else rng.standard_normal(people)
    guesses = 0.7 * truth + 0.5 * size**0.5 * rng.standard_normal((2, people))
    return Output("value"), truth, guesses[..., None], np.arange(people)


def survival(rng, people, strength=1.0):
    risk = rng.standard_normal(people)
    event, end = rng.exponential(np.exp(-strength * risk)), rng.exponential(0.6, people)
    guesses = risk + 0.6 * rng.standard_normal((2, people))
    return Output("died", time="years"), np.where(event < end, event, -end), guesses[..., None], np.arange(people)


def stages(rng, people, epochs=120):
    """People differ in their stages and in how well each model reads them. Some have no N3."""
    shares = rng.dirichlet([3, 2, 8, 0.7, 3], people)
    truth = (rng.random((people, epochs, 1)) > shares.cumsum(1)[:, None, :-1]).sum(-1)
    skill = 2 + 0.5 * rng.standard_normal(people) + 0.3 * rng.standard_normal((2, people))
    logits = skill[..., None, None] * np.eye(5)[truth] + rng.standard_normal((2, people, epochs, 5))
    output = Output("stage", ("W", "N1", "N2", "N3", "REM"))
    return output, truth.ravel(), softmax(logits, -1).reshape(2, -1, 5), np.arange(people).repeat(epochs)


def events(rng, people, epochs=120):
    """A few people have most of the events."""
    truth = rng.random((people, epochs)) < rng.beta(0.5, 1.5, (people, 1))
    skill, lean = 2 + 0.5 * rng.standard_normal((2, people, 1)), 0.5 * rng.standard_normal((2, people, 1))
    logits = skill * (truth - 0.5) + lean + rng.standard_normal((2, people, epochs))
    return YES_OR_NO, truth.ravel(), _two_columns(logits).reshape(2, -1, 2), np.arange(people).repeat(epochs)


def simulate(scenario, people, runs, resamples=200, **options):
    """Per metric: how many runs gave an interval, and the shares of those with the truth and a false verdict."""
    rng, per_epoch = np.random.default_rng(0), scenario in (stages, events)

    def scores(count, weights):
        output, truth, guesses, person = scenario(rng, count, **options)
        return [measure(output, truth, each, person, weights, per_epoch) for each in guesses]

    large = 1500 if per_epoch else 4000 if scenario is survival else 50_000
    population, weights = scores(large, np.ones((1, large))), resampling(people)[: 1 + resamples]
    outcomes = defaultdict(list)
    for _ in range(runs):
        one, other = scores(people, weights)
        for name, score in one.items():
            if (bounds := score.interval) and (difference := (score - other[name]).interval):
                truth = (population[0][name].value + population[1][name].value) / 2
                outcomes[name].append((bounds[0] <= truth <= bounds[1], difference[0] > 0 or difference[1] < 0))
    return {name: (len(each), *np.mean(each, 0)) for name, each in outcomes.items()}
