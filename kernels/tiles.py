"""What the kernels share on the device: constants, the matrix product, and two hints to the compiler."""

import triton
import triton.language as tl

INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)
LOG2_E = tl.constexpr(1.4426950408889634)  # exponentials are taken in base 2, which is one instruction
LOWEST = tl.constexpr(-1e30)  # where a running maximum starts: from -inf, a fully masked row would give NaN


@triton.jit
def dot(left: tl.tensor, right: tl.tensor, accumulator: tl.tensor = None) -> tl.tensor:
    """For float32, Triton's default keeps 10 bits of each operand; three such products restore the rest."""
    return tl.dot(left, right, accumulator, input_precision="tf32x3")


@triton.jit
def load_once(vector: tl.tensor) -> tl.tensor:
    """Changes no value. The compiler would repeat a small load in every thread, but does not look past a reduction."""
    return tl.sum(vector[:, None], 1)


@triton.jit
def compute_once(tile: tl.tensor) -> tl.tensor:
    """Changes no float32 value. The compiler would redo the elementwise work behind an operand in every warp that
    multiplies by it, and spill, but it does not move an instruction that may have side effects."""
    if not INTERPRETED:
        tile = tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [tile], tl.float32, is_pure=False, pack=1)
    return tile
