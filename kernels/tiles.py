"""What the kernels share: tile sizes, constants and the matrix product."""

from dataclasses import dataclass

import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)  # exponentials are taken in base 2, which is one instruction
LOWEST = tl.constexpr(-1e30)  # where a running maximum starts: from -inf, a fully masked row would give NaN


@dataclass(frozen=True)
class Tiling:
    """A program owns `own` rows of one side and walks over the other side `step` rows at a time."""

    own: int
    step: int
    warps: int
    stages: int = 1


@dataclass(frozen=True)
class Launch:
    """An entry of a launch table."""

    forward: Tiling
    backward: Tiling


def padded_width(width: int) -> int:
    """The smallest tile side that holds `width` and that the tensor cores take."""
    return max(16, 1 << (int(width) - 1).bit_length())


@triton.jit
def dot(left: tl.tensor, right: tl.tensor, accumulator: tl.tensor = None) -> tl.tensor:
    """For float32, Triton's default keeps 10 bits of each operand; three such products restore the rest."""
    return tl.dot(left, right, accumulator, input_precision="tf32x3")
