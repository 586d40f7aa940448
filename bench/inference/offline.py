"""An 8-hour EDF to a hypnogram on the CPU, warm, against MNE + YASA on the same EEG, EOG and EMG.

python -m bench.inference.offline [--sizes small base] [--recipes omnisleep]
"""

import argparse
import tempfile
import warnings
from functools import partial
from pathlib import Path

import mne
import yasa

import pysleep
from bench.inference.setting import add_clock_option, machine, timed, untrained_stager, verdict
from pysleep.recipes import RECIPES

CHANNELS = {"eeg": "C4-M1", "eog": "E1-M2", "emg": "Chin"}
TARGETS = {"small": 4, "base": 1}
SLOW_SECONDS = 8  # anything slower runs once


def with_yasa(path, channels):
    with warnings.catch_warnings(action="ignore"):  # its classifier was pickled by another scikit-learn
        raw = mne.io.read_raw_edf(path, include=list(channels.values()), preload=True, verbose="error")
        return yasa.SleepStaging(raw, **{f"{name}_name": label for name, label in channels.items()}).predict()


def best_of_three(work, clock):
    """The first run warms up, and so is the best only where it is the only one."""
    first = timed(work, clock)
    return first if first > SLOW_SECONDS else min(timed(work, clock) for _ in range(2))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipes", nargs="+", default=list(RECIPES))
    parser.add_argument("--sizes", nargs="+", default=list(TARGETS), choices=list(TARGETS))
    add_clock_option(parser)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        pysleep.simulate(folder, people=1, hours=8, sites=1)
        (path,) = Path(folder).glob("*.edf")
        montages = {"EEG+EOG+EMG": CHANNELS, "EEG": {"eeg": CHANNELS["eeg"]}}
        with_yasa(path, montages["EEG"])  # compiles its features
        peer = {name: best_of_three(partial(with_yasa, path, each), options.clock) for name, each in montages.items()}
        print(f"A simulated 8-hour night at 128 Hz; {machine()}")
        print(f"{'recipe':10}{'size':6}{'channels':12}{'seconds':>8}{'MNE+YASA':>10}{'speed-up':>10}  target")
        for size in options.sizes:
            for recipe in options.recipes:
                model = untrained_stager(recipe, size)
                for name, channels in montages.items():
                    seconds = best_of_three(partial(model.predict, path, list(channels)), options.clock)
                    ratio = peer[name] / seconds
                    target = verdict(recipe, ratio >= TARGETS[size], f"{TARGETS[size]}x")
                    print(f"{recipe:10}{size:6}{name:12}{seconds:8.3f}{peer[name]:10.3f}{ratio:9.2f}x  {target}")


if __name__ == "__main__":
    main()
