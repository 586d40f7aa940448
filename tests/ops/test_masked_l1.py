import math
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pysleep import InputError
from pysleep.ops import masked_l1
from tests.ops import stock
from tests.ops.comparing import (
    BACKENDS,
    DTYPES,
    assert_as_accurate_as_stock,
    assert_same,
    differentiate,
    random,
    random_mask,
    strided,
)

pytestmark = pytest.mark.parametrize("backend", BACKENDS)


@given(
    leading=st.lists(st.integers(1, 4), max_size=3),
    width=st.sampled_from([1, 7, 256, 1100]),
    dtype=st.sampled_from(DTYPES),
    seed=st.integers(0, 99),
)
def test_any_shape_matches_float64(backend, leading, width, dtype, seed):
    mask = random_mask(*leading, seed=seed)
    assert_as_accurate_as_stock(
        partial(masked_l1, mask=mask, backend=backend),
        partial(stock.masked_l1, mask=mask),
        random(*leading, width, dtype=dtype, seed=seed),
        random(*leading, width, dtype=dtype, seed=seed + 1),
    )


def test_a_worked_example(backend):
    prediction = random(3, 2).new_tensor([[1, 5], [math.nan, math.inf], [2, 2]])
    target = prediction.new_tensor([[2, 2], [math.nan, 0], [2, 0]])
    mask = target.new_tensor([True, False, True], dtype=torch.bool)
    loss, grad_prediction, grad_target = differentiate(
        partial(masked_l1, mask=mask, backend=backend), prediction, target
    )
    assert loss == (1 + 3 + 0 + 2) / 4
    assert (grad_prediction / 16).tolist() == (-grad_target / 16).tolist() == [[-1, 1], [0, 0], [0, 1]]
    assert masked_l1(prediction, target, mask, backend, reduction="sum") == 2 + 1


@pytest.mark.parametrize("rows", [0, 5])
def test_nothing_masked_gives_zeros(backend, rows):
    loss = partial(masked_l1, mask=random_mask(rows, share=0), backend=backend)
    assert not any(x.any() for x in differentiate(loss, random(rows, 8), random(rows, 8, seed=1)))


def test_nan_in_a_masked_position_shows(backend):
    assert masked_l1(random(2, 8) * math.nan, random(2, 8), random_mask(2, share=1), backend).isnan()


def test_mixed_dtypes_and_strides(backend):
    prediction, target, mask = random(3, 4, 8, dtype=torch.bfloat16), random(3, 4, 8, seed=1), random_mask(3, 4)
    loss, *gradients = differentiate(
        partial(masked_l1, mask=strided(mask), backend=backend), strided(prediction), strided(target)
    )
    expected, *expected_gradients = differentiate(partial(stock.masked_l1, mask=mask), prediction, target)
    torch.testing.assert_close([loss, *gradients], [expected, *expected_gradients])
    assert_same([x.sign() for x in gradients], [x.sign() for x in expected_gradients])


def test_nothing_is_broadcast(backend):
    with pytest.raises(InputError, match=r"mask has shape \(4,\); expected \(3, 4\)"):
        masked_l1(random(3, 4, 8), random(3, 4, 8), random_mask(4), backend)
    with pytest.raises(InputError, match=r"target has shape \(4, 8\)"):
        masked_l1(random(3, 4, 8), random(4, 8), random_mask(3, 4), backend)
