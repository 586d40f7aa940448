"""Try other tilings at the models' shapes on this GPU: python -m bench.ops.tune

Each line times forward plus backward with one half of the launch-table entry changed. Copy winners into the tables in
kernels/, then run the tests and `python -m tests.kernels.budgets --all`.
"""

import sys
from dataclasses import replace
from functools import partial
from unittest import mock

import torch

from bench.ops.cases import IN_TRAINING, Attention, InfoNCE
from bench.ops.race import race_all
from pysleep.kernels import rotary_attention
from pysleep.kernels.launching import Tiling, choose_launch, padded_width
from pysleep.kernels.weighted_info_nce import layout
from pysleep.ops.backend import INTERPRETED

TILES = [(64, 32, 4), (64, 64, 4), (64, 128, 4), (128, 32, 4), (128, 64, 4), (128, 64, 8), (128, 128, 8)]
LOOPED = [Tiling(*tile, stages) for tile in TILES for stages in (2, 3)]


def other_tilings(case, setup):
    is_attention = isinstance(case, Attention)
    kernels, rows = (rotary_attention, case.shape[1]) if is_attention else (layout, case.shape[0])
    entry, whole = choose_launch(kernels.LAUNCHES, setup.inputs[0], rows), padded_width(rows)
    tilings = [Tiling(whole, whole, warps) for warps in (1, 2, 4, 8) if whole <= min(128, 32 * warps)]

    def run(change, *inputs):
        patch.stop()
        patch.new = [replace(entry, **change)]
        patch.start()  # and left on, for the backward pass
        return setup.ours(*inputs, backend="triton")

    patch = mock.patch.object(kernels, "LAUNCHES", [entry])
    changes = [{half: tiling} for tiling in tilings + LOOPED * (whole > 64) for half in ("forward", "backward")]
    return {str(change): partial(run, change) for change in changes}


def main():
    if INTERPRETED or not torch.cuda.is_available():
        sys.exit("Tuning needs a CUDA GPU.")
    cases = [case for case in IN_TRAINING if isinstance(case, Attention | InfoNCE)]
    for case, outcome in race_all(cases, other_tilings):
        print(case)
        if isinstance(outcome, BaseException):
            print(f"  failed: {outcome!r}")
            continue
        for each in sorted(outcome, key=lambda each: each.seconds or torch.inf):
            print(f"  {f'{each.seconds * 1e6:8.1f} us' if each.seconds else each.note}  {each.candidate}", flush=True)


if __name__ == "__main__":
    main()
