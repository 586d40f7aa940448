"""Gathers every benchmark of a run into one table, one JSON file and one plot. See bench/report.py for the fields."""

import time
from pathlib import Path

import pytest

from bench.report import Measurement, Report

REPORT = pytest.StashKey[Report]()


def pytest_addoption(parser):
    parser.addoption(
        "--results", type=Path, help="the folder for the JSON and the plot (default: a new one in bench/results)"
    )
    parser.addoption("--compile-seconds", type=float, help="give up on baselines that have not compiled by then")


def pytest_configure(config):
    default = Path(__file__).parent / "results" / time.strftime("%Y%m%d-%H%M%S")
    config.stash[REPORT] = Report(config.getoption("--results", None) or default)


@pytest.fixture
def report(request):
    return request.config.stash[REPORT]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield  # a benchmark that fails its own checks raises here, and is not reported
    benchmark = getattr(item, "funcargs", {}).get("benchmark")
    if benchmark is not None and benchmark.stats is not None:
        info = {"candidate": item.name, **benchmark.extra_info}
        seconds = benchmark.stats.stats.median / info.pop("calls", 1)
        item.config.stash[REPORT].add(Measurement.from_info(benchmark.group or item.originalname, seconds, info))
    return result


def pytest_benchmark_group_stats(config):
    """Leave out pytest-benchmark's table for each group, unless the user is comparing saved runs."""
    return None if config.getoption("benchmark_compare") else []


def pytest_terminal_summary(terminalreporter, config):
    report = config.stash[REPORT]
    for skip in terminalreporter.stats.get("skipped", []):
        report.skipped[skip.longrepr[2].removeprefix("Skipped: ")] += 1
    if report.measurements or report.skipped:
        terminalreporter.section("benchmarks")
        terminalreporter.write_line(report.finish())
