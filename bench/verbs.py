"""Every verb through both interfaces, on a simulated cohort and on one ten times the size: python -m bench.verbs

Python's times are in a process that has already imported pysleep; the command's include starting one. Training is
cut to a fixed number of steps, so its growth is that of the work around the steps. The model is `tiny`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import chdir
from pathlib import Path

import pandas as pd

import pysleep
from pysleep.inference.batch import embed_files, score_files
from pysleep.inference.replay import replay
from pysleep.progress import console

STEPS = 10


def jobs(night):
    """Each verb's call and command. They run in this order in the cohort's folder, the call first."""
    sides = {"data": "train.csv", "test": "test.csv"}

    def stager():
        return pysleep.load("stager")

    return {
        "scan": (lambda: pysleep.scan("psg"), "psg"),
        "split": (lambda: pysleep.split("psg", 0.25), "psg --test-size 0.25"),
        "prepare": (lambda: pysleep.prepare("psg", cache="other-cache"), "psg"),
        "pretrain": (
            lambda: pysleep.pretrain("train.csv", size="tiny", steps=STEPS),
            f"train.csv --size tiny --steps {STEPS} --out run",
        ),
        "probe": (
            lambda: pysleep.probe(pysleep.load("run"), **sides),
            "run train.csv --test test.csv --save-model stager",
        ),
        "finetune": (
            lambda: pysleep.finetune(pysleep.load("run"), **sides, steps=STEPS, baselines=False),
            f"run train.csv --test test.csv --steps {STEPS} --baselines none",
        ),
        "score": (lambda: score_files(stager(), "psg", "scored"), "stager psg"),
        "embed": (lambda: embed_files(stager(), "psg", "embedded"), "stager psg"),
        "stream": (lambda: list(replay(stager(), night)), f"stager {night}"),
    }


def run_command(words):
    """Its seconds, and its peak memory in GB."""
    started = time.perf_counter()
    with Path("command.log").open("w") as log:
        child = subprocess.Popen([sys.executable, "-m", "pysleep", *words], stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise RuntimeError(Path("command.log").read_text())
    return time.perf_counter() - started, usage.ru_maxrss / 1e6


def measure(people, hours, night_hours):
    pysleep.simulate("psg", people=people, hours=hours, seed=11)
    pysleep.simulate("one", people=1, hours=night_hours, seed=12)
    rows = {}
    for verb, (call, arguments) in jobs("one/sim001-night1.edf").items():
        started = time.perf_counter()
        call()
        python = time.perf_counter() - started
        rows[verb] = dict(
            zip(["Python, s", "command, s", "GB"], [python, *run_command([verb, *arguments.split()])], strict=True)
        )
    return pd.DataFrame(rows).T


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--people", type=int, default=4)
    parser.add_argument("--hours", type=float, default=1.0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", pysleep.InputWarning)
    console.quiet = True
    for name in pysleep.__all__:
        getattr(pysleep, name)

    tables = {}
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            os.environ["PYSLEEP_CACHE"] = str(Path("cache").resolve())
            people = scale * options.people
            tables[f"{people} nights"] = measure(people, options.hours, scale * options.hours)
    print(pd.concat(tables, axis=1).round(2).to_string())


if __name__ == "__main__":
    main()
