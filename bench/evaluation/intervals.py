"""How often intervals hold the truth, and equal models are called different: `python -m bench.evaluation.intervals`.

Each line gives the worst metric of a simulated population, among those that got an interval in a tenth of the runs or
more. The last lines fit real heads to noise in five folds, where the truth is chance.
"""

import argparse

import numpy as np

from pysleep.evaluation.report.outcome import Outcome
from pysleep.evaluation.report.score import RESAMPLES
from pysleep.evaluation.report.verdicts import CHANCE, verdict
from pysleep.models.heads import Task
from tests.evaluation.report.simulation import diagnosis, events, grades, number, simulate, stages, survival
from tests.evaluation.synthetic import YES_OR_NO, labelled, probe_on

CASES = [
    *(
        (diagnosis, people, {"share": share, "separation": apart})
        for people, share in ((10, 0.5), (50, 0.1), (60, 0.5))
        for apart in (0, 1.5, 3)
    ),
    (grades, 25, {}),
    *((number, people, {"skew": skew}) for people in (10, 100) for skew in (0, 0.7)),
    *((survival, people, {}) for people in (15, 60)),
    *((stages, people, {}) for people in (5, 8, 20)),
    *((events, people, {}) for people in (5, 8, 20)),
]


def noise_in_folds(people, runs):
    rng, rows = np.random.default_rng(0), []
    for _ in range(runs):
        nights = labelled(Task("night", (YES_OR_NO,)), np.arange(people) < 0.4 * people)
        probes = [
            probe_on(nights, [{"x": row} for row in rng.standard_normal((people, 1, width))]) for width in (20, 2)
        ]
        one, other = (
            Outcome(nights, each.run(nights.folds(5, 0), ["x"], 0).predictions, from_folds=True) for each in probes
        )
        ours, chance = one.scores["auroc"], one.chance["auroc"]
        rivals = ((CHANCE, chance), ("other", other.scores["auroc"]))
        said = [verdict("auroc", name, ours, theirs, chance).startswith(("Better", "WORSE")) for name, theirs in rivals]
        rows.append([ours.interval[0] <= 0.5 <= ours.interval[1], *said])
    return np.mean(rows, 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs = parser.parse_args().runs
    print("Targets: coverage of at least 90%, and at most 7% false verdicts")
    for scenario, people, options in CASES:
        found = {
            name: each
            for name, each in simulate(scenario, people, runs, RESAMPLES, **options).items()
            if each[0] >= runs / 10
        }
        low, high = min(found, key=lambda name: found[name][1]), max(found, key=lambda name: found[name][2])
        print(
            f"{scenario.__name__} {people} {options}: {found[low][1]:.1%} ({low}), {found[high][2]:.1%} ({high})",
            flush=True,
        )
    for people in (20, 60):
        print(
            "noise in folds {}: {:.1%}, {:.1%} against chance, {:.1%} against another".format(
                people, *noise_in_folds(people, runs // 10)
            ),
            flush=True,
        )
