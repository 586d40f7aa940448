"""Compare an op with stock PyTorch in float64: on a GPU where there is one, else in Triton's interpreter."""

import math
from contextlib import contextmanager
from unittest import mock

import pytest
import torch

from pysleep.ops.backend import HAS_TRITON, INTERPRETED

DEVICE = "cuda" if torch.cuda.is_available() and not INTERPRETED else "cpu"
DTYPES = [torch.float32, torch.float16, torch.bfloat16]
GUARD = 256  # elements on either side of a tensor

needs_kernels = pytest.mark.skipif(
    not HAS_TRITON or (DEVICE == "cpu" and not INTERPRETED), reason="needs Triton, and a GPU or TRITON_INTERPRET=1"
)
needs_gpu = pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")
BACKENDS = ["torch", pytest.param("triton", marks=needs_kernels)]


def random(*shape, dtype=torch.float32, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(DEVICE, dtype)


def random_mask(*shape, share=0.7, seed=0):
    return (torch.rand(shape, generator=torch.Generator().manual_seed(seed)) < share).to(DEVICE)


def strided(x):
    """The same values, with no dimension contiguous."""
    return torch.stack([x, x], -1)[..., 0]


@contextmanager
def guard_bands():
    """Inside, what the launchers allocate starts as NaN (127 for integers), and a store just outside it fails."""
    bands, unguarded = [], torch.Tensor.new_empty

    def new_empty(self, *shape, dtype=None, device=None):
        if device:  # the interpreter's own
            return unguarded(self, *shape, device=device)
        shape = shape if isinstance(shape[0], int) else tuple(shape[0])
        dtype = dtype or self.dtype
        poison = math.nan if dtype.is_floating_point else 127
        memory = self.new_full((math.prod(shape) + 2 * GUARD,), poison, dtype=dtype)
        bands.extend([memory[:GUARD], memory[-GUARD:]])
        return memory[GUARD:-GUARD].view(shape).detach()

    with mock.patch.object(torch.Tensor, "new_empty", new_empty):
        yield
    for band in bands:
        assert (band.isnan() if band.is_floating_point() else band == 127).all(), "a store went out of bounds"


def differentiate(function, *inputs):
    """The output, then the gradient of each input. A loss is scaled up, as float16 training does."""
    inputs = [x.detach().requires_grad_() for x in inputs]
    output = function(*inputs)
    seed = random(*output.shape, dtype=torch.bfloat16, seed=9) if output.ndim else torch.tensor(64.0)
    return output.detach(), *torch.autograd.grad(output, inputs, seed.to(output))


def assert_as_accurate_as_stock(ours, stock, *inputs, logit_range=10):
    """The output and gradients err at most twice as much as stock PyTorch's in the same dtype, against float64.

    Stock may be exact by luck on tiny inputs, so one rounding is always allowed. In float32, where nothing is widened,
    that is the rounding of a logit, from which the backward pass recomputes each probability.
    """
    with guard_bands():
        results = differentiate(ours, *inputs)
    exact = differentiate(stock, *(x.double() for x in inputs))
    rounding = max(torch.finfo(inputs[0].dtype).eps, logit_range * (2e-7 if DEVICE == "cpu" else 1e-6))
    for result, plain, right in zip(results, differentiate(stock, *inputs), exact, strict=True):
        assert result.shape == right.shape
        assert (result - right).norm() <= max(2 * (plain - right).norm(), rounding * right.norm(), 1e-9)


def assert_same(results, others):
    for result, other in zip(results, others, strict=True):
        assert torch.equal(result, other)
