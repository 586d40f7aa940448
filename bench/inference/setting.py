"""What the inference benchmarks share."""

import time

import torch

from bench import figures
from pysleep.hypnogram import STAGES
from pysleep.inference.model import Model
from pysleep.models.heads import Head, Output, Task
from pysleep.recipes import configure


def untrained_stager(recipe, size, device="cpu"):
    """Speed does not depend on the weights."""
    method, config = configure(recipe, size, {})
    model = Model(method.untrained(config).to(device))
    task = Task("stage", (Output("stage", STAGES),))
    return model.with_head(Head(task, model.modalities, model.network.feature_width, config.fusion))


def timed(work, clock=time.perf_counter):
    began = clock()
    work()
    return clock() - began


def verdict(recipe, met, target):
    """The targets are set for Omni-Sleep. The other recipes are reported beside it."""
    return f"{target} {figures.verdict(met)}" if recipe == "omnisleep" else ""


def add_clock_option(parser):
    parser.add_argument(
        "--cpu-time",
        dest="clock",
        action="store_const",
        const=time.process_time,
        default=time.perf_counter,
        help="count CPU time, for a busy machine; use it with OMP_NUM_THREADS=1",
    )


def machine():
    return f"torch {torch.__version__}, {torch.get_num_threads()} threads"
