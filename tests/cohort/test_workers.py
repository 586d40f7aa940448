import os

from pysleep.cohort.workers import in_workers


def test_an_item_that_kills_its_worker_costs_no_other():
    def halve(number):
        return os._exit(1) if number == 3 else number / 2

    results = list(in_workers(halve, {key: key for key in range(7)}, 2, crashed="crashed"))
    assert sorted(results) == [(key, "crashed" if key == 3 else key / 2) for key in range(7)]
