"""Every verb through both interfaces, on simulated cohorts of several sizes: python -m bench.verbs [NIGHTSxHOURS ...]

Python's times are in a process that has already imported everything; the command's include starting one. The model
is the default. Training is cut to a fixed number of steps, so its growth is that of the work around the steps.
`stream` replays one recording, which lasts as long as a tenth of the cohort.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

import pysleep

STEPS = 10
NIGHT = "one/sim001-night1.edf"
# In this order, in the cohort's folder. Later verbs read what earlier commands wrote.
COMMANDS = {
    "scan": "psg",
    "split": "psg --test-size 0.25",
    "prepare": "psg",
    "pretrain": f"train.csv --steps {STEPS} --validations 1 --out run",
    "probe": "run train.csv --test test.csv --save-model stager",
    "finetune": f"run train.csv --test test.csv --steps {STEPS} --validations 1 --baselines none",
    "score": "stager psg",
    "embed": "stager psg",
    "stream": f"stager {NIGHT}",
}


def time_call(verb):
    from pysleep.inference.batch import embed_files, score_files
    from pysleep.inference.replay import replay

    sides, training = {"data": "train.csv", "test": "test.csv"}, {"steps": STEPS, "validations": 1}
    calls = {
        "scan": lambda: pysleep.scan("psg"),
        "split": lambda: pysleep.split("psg", 0.25),
        "prepare": lambda: pysleep.prepare("psg", cache="other-cache"),
        "pretrain": lambda: pysleep.pretrain("train.csv", out="other-run", **training),
        "probe": lambda: pysleep.probe(pysleep.load("run"), **sides),
        "finetune": lambda: pysleep.finetune(pysleep.load("run"), **sides, **training, baselines=False),
        "score": lambda: score_files(pysleep.load("stager"), "psg", "scored"),
        "embed": lambda: embed_files(pysleep.load("stager"), "psg", "embedded"),
        "stream": lambda: list(replay(pysleep.load("stager"), NIGHT)),
    }
    started = time.perf_counter()
    calls[verb]()
    return time.perf_counter() - started


def import_everything():
    warnings.simplefilter("ignore", pysleep.InputWarning)
    import_module("pysleep.progress").console.quiet = True
    for name in pysleep.__all__:
        getattr(pysleep, name)
    for module in ("torch._dynamo", "scipy.signal", "sleepecg", "matplotlib.figure"):
        import_module(module)


def time_command(line):
    """Its seconds, and its peak memory in GB. That counts its parent's too, so this process imports nothing large."""
    started = time.perf_counter()
    with Path("command.log").open("w") as log:
        child = subprocess.Popen([sys.executable, "-m", "pysleep", *line.split()], stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise RuntimeError(Path("command.log").read_text())
    return time.perf_counter() - started, usage.ru_maxrss / 1e6


def measure(nights, hours):
    time_command(f"simulate psg --people {nights} --hours {hours} --seed 11")
    time_command(f"simulate one --people 1 --hours {nights * hours / 10} --seed 12")
    print(f"\n{nights} nights of {hours:g} hours\n{'':10}{'Python, s':>12}{'command, s':>12}{'GB':>6}")
    with ProcessPoolExecutor(1, get_context("spawn"), import_everything) as python:
        for verb, arguments in COMMANDS.items():
            called = python.submit(time_call, verb).result()
            seconds, gigabytes = time_command(f"{verb} {arguments}")
            print(f"{verb:10}{called:12.2f}{seconds:12.2f}{gigabytes:6.2f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cohorts", nargs="*", default=["4x1.25", "10x7.5", "100x7.5"], metavar="NIGHTSxHOURS")
    for cohort in parser.parse_args().cohorts:
        nights, hours = cohort.split("x")
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            os.environ["PYSLEEP_CACHE"] = str(Path("cache").resolve())
            measure(int(nights), float(hours))


if __name__ == "__main__":
    main()
