import math
from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pysleep import InputError
from pysleep.ops import weighted_info_nce
from tests.ops import stock
from tests.ops.comparing import (
    BACKENDS,
    DEVICE,
    DTYPES,
    assert_as_accurate_as_stock,
    assert_same,
    differentiate,
    needs_gpu,
    needs_kernels,
    random,
    random_mask,
    strided,
)


def compare(backend, shape, dtype, temperature=0.1, weighted=True, masked=True, offset=0, symmetric=False, seed=0):
    rows, keys, length, size = shape
    options = {"temperature": temperature, "offset": offset, "symmetric": symmetric}
    if weighted:
        options["log_weight"] = random(rows, keys, seed=seed + 2)
    if masked:
        options["valid"] = random_mask(rows, length, seed=seed)
        options["key_valid"] = random_mask(keys, length, seed=seed + 1)
    assert_as_accurate_as_stock(
        partial(weighted_info_nce, backend=backend, **options),
        partial(stock.weighted_info_nce, **options),
        random(rows, length, size, dtype=dtype, seed=seed),
        random(keys, length, size, dtype=dtype, seed=seed + 1),
        logit_range=max(10, 1 / temperature),
    )


def reference_views():
    i, t, d = torch.meshgrid(*(torch.arange(n, dtype=torch.float64) for n in (4, 3, 8)), indexing="ij")
    a = torch.sin(1 + 1.3 * i + 0.7 * t + 0.9 * d + 0.2 * i * d)
    b = a + 0.5 * torch.cos(2 + 0.5 * i + 1.1 * t + 1.7 * d)
    return a.to(DEVICE, torch.float32), b.to(DEVICE, torch.float32)


def dash_log_weight(delete_same_person):
    """sleep2vec's weights and margin at temperature 0.2, for four rows of which the first two are one person."""

    def same(labels):
        return torch.tensor([[x == y for y in labels] for x in labels])

    age = torch.tensor([30.0, 30, 50, 70])
    weight = (-(age[:, None] - age).abs() / 20).exp() * torch.where(same("FFMF"), 1, 0.8)
    weight = weight * torch.where(same("AAAB"), 1.3, 0.8) + 1e-6
    others = ~same("ppqr")
    if delete_same_person:
        weight = weight.where(others, 1e-6)
    weight /= (weight * others).sum(1, keepdim=True) / others.sum(1, keepdim=True)
    return (weight.log() - 0.1 / 0.2 * ~others).fill_diagonal_(0).to(DEVICE)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("log_weight", "expected"),
    [(None, 0.0716768), (dash_log_weight(True), 0.0448607), (dash_log_weight(False), 0.0470785)],
    ids=["plain", "DASH as in the authors' code", "DASH as in the paper"],
)
def test_sleep2vec_reference_losses(backend, log_weight, expected):
    loss = weighted_info_nce(*reference_views(), 0.2, log_weight, symmetric=True, backend=backend)
    assert loss.item() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("backend", BACKENDS)
def test_omnisleep_reference_loss(backend):
    a, b = (x.reshape(12, 1, 8) for x in reference_views())
    assert weighted_info_nce(a, b, 0.1, backend=backend).item() == pytest.approx(0.3530285, abs=1e-6)


@pytest.mark.parametrize("backend", BACKENDS)
@settings(max_examples=15 if DEVICE == "cpu" else 25)
@given(
    data=st.data(),
    rows=st.integers(1, 70),
    length=st.integers(1, 2),
    size=st.sampled_from([5, 16, 48, 128]),
    dtype=st.sampled_from(DTYPES),
    symmetric=st.booleans(),
    options=st.fixed_dictionaries(
        {
            "temperature": st.sampled_from([0.02, 0.2, 1.0]),
            "weighted": st.booleans(),
            "masked": st.booleans(),
            "seed": st.integers(0, 99),
        }
    ),
)
def test_any_shape_matches_float64(backend, data, rows, length, size, dtype, symmetric, options):
    extra = 0 if symmetric else data.draw(st.integers(0, 80))
    offset = data.draw(st.integers(0, extra))
    compare(backend, (rows, rows + extra, length, size), dtype, offset=offset, symmetric=symmetric, **options)


@needs_kernels
@pytest.mark.parametrize(
    ("shape", "dtype", "offset"),
    [
        ((130, 130, 2, 128), torch.bfloat16, 0),
        ((20, 1030, 1, 32), torch.float16, 1010),  # the last split runs past the padding
        ((33, 33, 1, 200), torch.float16, 0),
        ((20, 40, 1, 256), torch.float32, 7),
    ],
    ids=str,
)
def test_each_launch_matches_float64(shape, dtype, offset):
    compare("triton", shape, dtype, offset=offset, symmetric=shape[0] == shape[1])


@needs_gpu
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(4320, 4320, 1, 128), (320, 320, 120, 128), (8, 70_000, 1, 16), (3, 3, 70_000, 16)])
def test_large_inputs_match_float64(shape, dtype):
    compare("triton", shape, dtype, symmetric=shape[0] == shape[1])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_very_low_temperature(backend, dtype):
    compare(backend, (40, 40, 1, 32), dtype, temperature=0.005, symmetric=True)


@needs_kernels
def test_a_loss_near_zero_keeps_its_digits():
    a = random(20, 1, 64)
    b = a + 0.3 * random(20, 1, 64, seed=1)
    results = differentiate(partial(weighted_info_nce, temperature=0.04, backend="triton"), a, b)
    exact = differentiate(partial(stock.weighted_info_nce, temperature=0.04), a.double(), b.double())
    assert 0 < exact[0] < 1e-6
    for result, right in zip(results, exact, strict=True):
        assert (result - right).norm() < 1e-4 * right.norm()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("symmetric", [False, True])
def test_invalid_rows_may_hold_anything_and_count_as_absent(backend, symmetric):
    a, b, valid = random(9, 1, 16), random(9, 1, 16, seed=1), random_mask(9, 1)
    kept = valid[:, 0]
    a[~kept], b[~kept] = math.nan, math.inf
    loss = partial(weighted_info_nce, temperature=0.1, symmetric=symmetric, backend=backend)
    value, grad_a, grad_b = differentiate(partial(loss, valid=valid), a, b)
    torch.testing.assert_close((value, grad_a[kept], grad_b[kept]), differentiate(loss, a[kept], b[kept]))
    assert not kept.all() and not grad_a[~kept].any() and not grad_b[~kept].any()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("rows", [0, 4])
def test_no_valid_anchor_gives_zero(backend, rows):
    a, valid = random(rows, 2, 16), random_mask(rows, 2, share=0)
    loss = partial(weighted_info_nce, temperature=0.1, valid=valid, symmetric=True, backend=backend)
    assert not any(x.any() for x in differentiate(loss, a, a))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_minus_infinity_deletes_a_negative(backend, dtype):
    a, b = random(3, 1, 16, dtype=dtype), random(5, 1, 16, dtype=dtype, seed=1)
    log_weight = torch.zeros(3, 5, device=DEVICE)
    log_weight[:, 4] = -math.inf
    loss = partial(weighted_info_nce, temperature=0.1, backend=backend)
    value, grad_a, grad_b = differentiate(partial(loss, log_weight=log_weight), a, b)
    torch.testing.assert_close((value, grad_a, grad_b[:4]), differentiate(loss, a, b[:4]))
    assert not grad_b[4].any()


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_sums_of_ranks_make_the_whole_loss(backend):
    a, b, valid = random(10, 2, 16), random(10, 2, 16, seed=1), random_mask(10, 2)
    loss = partial(weighted_info_nce, temperature=0.1, key_valid=valid, backend=backend)

    def by_rank(a, b):
        sums = [loss(a[at : at + 5], b, valid=valid[at : at + 5], offset=at, reduction="sum") for at in (0, 5)]
        return sum(sums) / valid.sum()

    torch.testing.assert_close(differentiate(by_rank, a, b), differentiate(partial(loss, valid=valid), a, b))


def test_without_key_valid_a_positive_follows_its_anchor():
    a, b, valid = random(4, 2, 16), random(9, 2, 16, seed=1), random_mask(4, 2, share=0.5)
    key_valid = random_mask(9, 2, share=1)
    key_valid[3:7] = valid
    loss = partial(weighted_info_nce, a, b, 0.1, valid=valid, offset=3)
    assert loss() == loss(key_valid=key_valid) != loss(key_valid=torch.ones_like(key_valid))


@pytest.mark.parametrize("backend", BACKENDS)
def test_strides_change_nothing_and_autocast_only_the_kernels_dtype(backend):
    tensors = random(6, 2, 16), random(6, 2, 16, seed=1), random(6, 6), random_mask(6, 2)

    def run(a, b, log_weight, valid):
        return differentiate(lambda a, b: weighted_info_nce(a, b, 0.1, log_weight, valid, backend=backend), a, b)

    expected = run(*tensors)
    torch.testing.assert_close(run(*map(strided, tensors)), expected)
    with torch.autocast(DEVICE, torch.float16):
        loss = weighted_info_nce(*tensors[:2], 0.1, *tensors[2:], backend=backend)
    if backend == "triton":
        expected = run(tensors[0].half(), tensors[1].half(), *tensors[2:])
    assert_same([loss], expected[:1])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"a": random(4, 16)}, r"shape \(4, 16\)"),
        ({"b": random(6, 3, 16)}, r"b has shape \(6, 3, 16\); expected \(6, 2, 16\)"),
        ({"temperature": 0}, "temperature is 0"),
        ({"temperature": torch.tensor(0.1)}, "a plain number"),
        ({"offset": 3}, "offset is 3"),
        ({"symmetric": True}, "there are 6 and 4"),
        ({"log_weight": random(4, 4)}, r"log_weight has shape \(4, 4\)"),
        ({"reduction": "none"}, "reduction is 'none'"),
        ({"a": random(4, 2, 300), "b": random(6, 2, 300), "backend": "triton"}, "embedding size is 300"),
        ({"b": random(1, 2, 16).expand(2_000_001, -1, -1), "backend": "triton"}, "there are 2000001 keys"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        weighted_info_nce(**{"a": random(4, 2, 16), "b": random(6, 2, 16), "temperature": 0.1} | changes)
