import pytest
import torch

from tests.ops.comparing import needs_kernels, random

reduction = pytest.importorskip("pysleep.kernels.reduction")


@needs_kernels
@pytest.mark.parametrize("programs", [1, 17, 2 * reduction.MAX_BLOCK + 1])
@pytest.mark.parametrize("mean", [False, True])
def test_every_program_counts(programs, mean):
    partials = random(2, programs).abs().ceil()
    loss, share = partials.new_empty(2)
    reduction.reduce(partials, loss, share, mean)
    total, count = partials.sum(1)
    torch.testing.assert_close(loss, total / count if mean else total)
    torch.testing.assert_close(share * total, loss)
