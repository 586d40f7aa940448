"""Mend Triton's interpreter where it differs from a GPU."""

import sys
from importlib.metadata import version

import pytest
import torch

from pysleep.ops.backend import HAS_TRITON, INTERPRETED


@pytest.fixture(autouse=True, scope="module")
def mended_interpreter():
    with pytest.MonkeyPatch.context() as patch:
        if HAS_TRITON and INTERPRETED:
            mend_bfloat16(patch)
            if version("triton").startswith(("3.6.", "3.7.0")):
                mend_loop_bounds(patch)
        yield


def mend_bfloat16(patch):
    """The interpreter multiplies the bits of bfloat16 as integers, and truncates where a GPU rounds."""
    import triton.language as tl
    from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

    cast, dot = InterpreterBuilder.cast_impl, InterpreterBuilder.create_dot

    def rounding_cast(builder, source, dtype):
        if (source.dtype.scalar, dtype.scalar) != (tl.float32, tl.bfloat16):
            return cast(builder, source, dtype)
        return TensorHandle(torch.tensor(source.data).bfloat16().view(torch.uint16).numpy(), tl.bfloat16)

    def widened_dot(builder, left, right, *others):
        return dot(builder, cast(builder, left, tl.float32), cast(builder, right, tl.float32), *others)

    patch.setattr(InterpreterBuilder, "cast_impl", rounding_cast)
    patch.setattr(InterpreterBuilder, "create_dot", widened_dot)
    patch.setattr(sys.modules["pysleep.ops.rotary_attention"], "INTERPRETED", False)  # or it refuses bfloat16


def mend_loop_bounds(patch):
    """Before 3.7.1 the interpreter takes a loop bound by int() of a one-element array, which NumPy now refuses."""
    from triton.runtime import interpreter

    original = interpreter._patch_lang_tensor

    def mended(tensor, scope):
        original(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: self.handle.data.item())

    patch.setattr(interpreter, "_patch_lang_tensor", mended)
