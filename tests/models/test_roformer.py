import pytest
import torch
from torch.testing import assert_close

from pysleep.models.roformer import add_with_dropout


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_drops_its_share_everywhere_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    update = torch.ones(20_001, 4, requires_grad=True)
    added = add_with_dropout(torch.full_like(update, 5), update, rate) - 5
    assert (added == 0).float().mean(0).tolist() == pytest.approx([rate] * 4, abs=0.01)
    assert added.unique().tolist() == pytest.approx([0, 1 / (1 - rate)], rel=1e-3)
    assert_close(torch.autograd.grad(added.sum(), update)[0], added)
