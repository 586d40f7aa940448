"""The loader alone, on one core, from a warm cache of 40,000 nights: python -m bench.training.loader

The index lists eight simulated nights 5,000 times each, under other subjects. Scanning has its own benchmark.
"""

import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import torch

import pysleep
from bench.figures import verdict
from pysleep.data.cache import prepare_cache
from pysleep.progress import console
from pysleep.recipes import RECIPES, configure
from pysleep.recipes.pretraining import Pretraining

NIGHTS = 40_000
TARGET = 50_000
BATCHES = 12


def start_up(nights, recipe, cache):
    """What `pretrain` does between scanning and the first step, with a tiny network and the batch of `base`."""
    base = configure(recipe, "base", {})[1]
    given = {"batch_size": base.batch_size, "window": base.window}
    method, config = configure(recipe, "tiny", given)
    run = Pretraining(
        prepare_cache(nights, method.describe(config), cache), method, config, given, torch.device("cpu"), None
    )
    run.cohort_digest()
    return run.sampler(~run.held_out, run.subsets, config.batch_size)


def epochs_per_second(sampler):
    rounds = []
    for first in range(0, 3 * BATCHES, BATCHES):
        start = time.process_time()
        for step in range(first, first + BATCHES):
            sampler(step)
        rounds.append(time.process_time() - start)
    return BATCHES * sampler.batch_size * sampler.window / np.median(rounds)


def main():
    torch.set_num_threads(1)
    console.quiet = True
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        few = pysleep.scan(pysleep.simulate(folder / "nights", people=8, hours=8))
        nights = few.iloc[np.arange(NIGHTS) % len(few)].reset_index(drop=True)
        nights["subject"] = [f"person{row}" for row in range(NIGHTS)]

        print(f"{'recipe':11}{'start-up s':>11}{'start-up MB':>13}{'epochs/s':>10}  target {TARGET:,}")
        for recipe in RECIPES:
            pysleep.prepare(few, recipe, cache=folder)
            start = time.process_time()
            sampler = start_up(nights, recipe, folder)
            seconds = time.process_time() - start
            speed = epochs_per_second(sampler)
            tracemalloc.start()
            start_up(nights, recipe, folder)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(f"{recipe:11}{seconds:11.1f}{peak / 1e6:13.0f}{speed:10,.0f}  {verdict(speed >= TARGET)}")


if __name__ == "__main__":
    main()
