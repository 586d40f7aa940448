"""Try other tilings at the models' shapes on this GPU: python -m bench.ops.tune

Each line times forward plus backward with one half of the launch-table entry changed. Copy winners into the tables in
kernels/, then run the tests and `python -m tests.kernels.budgets --all`.
"""

import sys
from dataclasses import replace
from functools import partial
from unittest import mock

import torch
from triton.runtime.errors import OutOfResources

from bench.ops.timing import median_seconds, random_inputs, repeatable
from pysleep import ops
from pysleep.kernels import rotary_attention
from pysleep.kernels.launching import Tiling, choose_launch
from pysleep.kernels.weighted_info_nce import layout
from pysleep.ops.backend import INTERPRETED

LOOPED = [Tiling(*tile, stages) for tile in [(64, 32, 4), (64, 64, 4), (128, 32, 4), (128, 64, 8)] for stages in (2, 3)]


def sweep(name, kernels, rows, function, inputs, tilings):
    entry = choose_launch(kernels.LAUNCHES, inputs[0], rows)
    changes = [{}] + [{half: tiling} for half in ("forward", "backward") for tiling in tilings]
    for change in changes:
        with mock.patch.object(kernels, "LAUNCHES", [replace(entry, **change)]):
            try:
                run, calls = repeatable(function, inputs)
                result = f"{median_seconds(run) / calls * 1e6:8.1f} us"
            except OutOfResources:
                result = "  too large"
        print(f"{name:32} {result}  {change or entry}", flush=True)


def main():
    if INTERPRETED or not torch.cuda.is_available():
        sys.exit("Tuning needs a CUDA GPU.")
    for shape, tilings in [
        ((4320, 10, 3, 8, 32), [Tiling(16, 16, 2)]),
        ((4320, 30, 3, 8, 32), [Tiling(32, 32, 1), Tiling(32, 32, 4)]),
        ((320, 121, 3, 16, 48), LOOPED),
        ((24, 180, 3, 8, 32), LOOPED),
    ]:
        attend = partial(ops.rotary_attention, backend="triton")
        sweep(f"attention {shape}", rotary_attention, shape[1], attend, random_inputs("cuda", shape), tilings)
    for shape, weighted in [((4320, 1, 128), False), ((320, 120, 128), True)]:
        log_weight = torch.randn(shape[0], shape[0], device="cuda") if weighted else None
        loss = partial(ops.weighted_info_nce, temperature=0.1, log_weight=log_weight, symmetric=weighted)
        sweep(f"InfoNCE {shape}", layout, shape[0], loss, random_inputs("cuda", shape, shape), LOOPED)


if __name__ == "__main__":
    main()
