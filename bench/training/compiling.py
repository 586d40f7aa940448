"""What compiling costs, from empty caches: python -m bench.training.compiling

It counts this process's CPU seconds in a first compiled step, less those of a later one. That is tracing and generating
code. Triton's compiler, or on a CPU the C++ compiler, runs in other processes.
"""

import os
import tempfile
import time

import torch

from bench.figures import verdict
from bench.processes import in_processes
from pysleep.devices import pick_device
from pysleep.progress import console
from pysleep.recipes import RECIPES, configure
from pysleep.training.step import Stepper
from tests.recipes.batches import random_batch

TARGET_SECONDS = 20


def cost(recipe, _):
    console.quiet, device = True, pick_device()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
        method, config = configure(recipe, "base", {"steps": 4, "compile": "never"})
        network = method.untrained(config)
        batch = random_batch(network, 2, 16).map(lambda tensor: tensor.to(device))
        stepper, seconds = Stepper(network, config, device), []
        for compiled in (False, True, True):  # the first loads everything else
            stepper.blocks.compiled, began = compiled, time.process_time()
            for step in (0, 3):  # every stage
                stepper(step, iter([batch]))["loss"].item()
            seconds.append(time.process_time() - began)
    return seconds[1] - seconds[2]


def main():
    for recipe, seconds in in_processes(cost, list(RECIPES), at_once=1):
        if isinstance(seconds, BaseException):
            raise seconds
        print(f"{recipe} base: {seconds:.1f} s; {TARGET_SECONDS} s: {verdict(seconds < TARGET_SECONDS)}", flush=True)


if __name__ == "__main__":
    main()
