"""What the launchers share: launch tables, and the launch itself."""

from dataclasses import dataclass
from typing import Any

import torch
import triton
from torch import Tensor


@dataclass(frozen=True)
class Tiling:
    """A program owns `own` rows of one side and walks over the other side `step` rows at a time."""

    own: int
    step: int
    warps: int
    stages: int = 1


@dataclass(frozen=True)
class Launch:
    """An entry of a launch table. The first that fits is taken."""

    itemsize: int
    most_rows: float  # positions of a sequence, or keys
    widest: int  # head or embedding size
    forward: Tiling
    backward: Tiling
    hopper_only: bool = False  # other cards feed their products from registers, and would spill


def choose_launch(table: list[Launch], tensor: Tensor, rows: int) -> Launch:
    """A static table stands in for autotuning, which would slow every start and make results vary."""
    return next(
        entry
        for entry in table
        if entry.itemsize == tensor.itemsize and rows <= entry.most_rows and tensor.shape[-1] <= entry.widest
        if not entry.hopper_only or _on_hopper(tensor)
    )


def _on_hopper(tensor: Tensor) -> bool:
    with torch.cuda.device_of(tensor):
        return triton.knobs.runtime.interpret or triton.runtime.driver.active.get_current_target().arch == 90


def padded_width(width: int) -> int:
    """The smallest tile side that holds `width` and that the tensor cores take."""
    return max(16, 1 << (int(width) - 1).bit_length())


def launch(kernel: triton.JITFunction, grid: tuple[int, ...], first: Tensor, *args: Any, **kwargs: Any) -> None:
    """Run on the device of the first tensor, which need not be the current one."""
    with torch.cuda.device_of(first):
        # Triton fuses multiplies with adds by default only up to 3.9, which warns of the change.
        kernel[grid](first, *args, enable_fp_fusion=True, **kwargs)
