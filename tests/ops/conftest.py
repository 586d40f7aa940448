from importlib.metadata import version

import pytest

from pysleep.ops.backend import HAS_TRITON, INTERPRETED


@pytest.fixture(autouse=True, scope="module")
def run_time_loop_bounds():
    """Before 3.7.1 the interpreter takes a loop bound by int() of a one-element array, which NumPy now refuses."""
    with pytest.MonkeyPatch.context() as patch:
        if HAS_TRITON and INTERPRETED and version("triton").startswith(("3.6.", "3.7.0")):
            from triton.runtime import interpreter

            original = interpreter._patch_lang_tensor

            def mended(tensor, scope):
                original(tensor, scope)
                scope.set_attr(tensor, "__index__", lambda self: self.handle.data.item())

            patch.setattr(interpreter, "_patch_lang_tensor", mended)
        yield
