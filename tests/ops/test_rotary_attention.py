import math
from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pysleep import InputError
from pysleep.ops import blocked_attention, rotary_attention
from pysleep.ops.rotary_attention import reference, rotate_then_attend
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

PATHS = [
    pytest.param(reference, id="reference"),
    pytest.param(partial(rotary_attention, backend="torch"), id="torch"),
    pytest.param(partial(rotary_attention, backend="triton"), id="fused", marks=needs_kernels),
    pytest.param(rotate_then_attend, id="rotation kernel", marks=needs_kernels),
]


def compare(attend, shape, dtype, masked, seed=0):
    batch, length, heads, size = shape
    key_valid = None
    if masked:
        key_valid = random_mask(batch, length, seed=seed)
        key_valid[:, seed % length] = True  # stock has no answer for an empty sequence
    assert_as_accurate_as_stock(
        partial(attend, key_valid=key_valid),
        partial(stock.rotary_attention, key_valid=key_valid),
        random(batch, length, 3, heads, size, dtype=dtype, seed=seed),
    )


@pytest.mark.parametrize("attend", PATHS)
@settings(max_examples=12 if DEVICE == "cpu" else 25)
@given(
    shape=st.tuples(st.integers(1, 2), st.integers(1, 70), st.integers(1, 3), st.sampled_from([2, 16, 20, 32, 48, 80])),
    dtype=st.sampled_from(DTYPES),
    masked=st.booleans(),
    seed=st.integers(0, 99),
)
def test_any_shape_matches_float64(attend, shape, dtype, masked, seed):
    compare(attend, shape, dtype, masked, seed)


@needs_kernels
@pytest.mark.parametrize("dtype", DTYPES[1:], ids=str)
@pytest.mark.parametrize(
    ("length", "size"),
    [(1, 16), (16, 64), (17, 32), (32, 128), (33, 48), (64, 128), (121, 48), (129, 32), (193, 48), (65, 128)],
)
def test_each_half_precision_launch_matches_float64(length, size, dtype):
    compare(partial(rotary_attention, backend="triton"), (1, length, 2, size), dtype, masked=True)


@needs_gpu
@pytest.mark.parametrize("backend", ["triton", "auto"])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(70_000, 5, 1, 16), (2, 1536, 16, 48), (1, 4096, 2, 128)], ids=str)
def test_large_inputs_match_float64(shape, dtype, backend):
    compare(partial(rotary_attention, backend=backend), shape, dtype, masked=True)


@needs_gpu
def test_offsets_beyond_32_bits():
    one = random(1, 32, 3, 8, 32, dtype=torch.bfloat16)
    if torch.cuda.mem_get_info()[0] < 16e9:
        pytest.skip("needs 16 GB of GPU memory")
    qkv = one.repeat(2**31 // one.numel() + 2, 1, 1, 1, 1).requires_grad_()
    out = rotary_attention(qkv, backend="triton")
    (gradient,) = torch.autograd.grad(out, qkv, out.detach())
    assert_same([out[-1], gradient[-1]], [out[0], gradient[0]])


@pytest.mark.parametrize("attend", PATHS)
@pytest.mark.parametrize("length", [9, 70])
def test_masked_keys_may_hold_anything_and_no_valid_key_gives_zeros(attend, length):
    qkv, key_valid = random(2, length, 3, 1, 16), random_mask(2, length)
    key_valid[0, : length // 2] = False  # a whole tile with no valid key comes first
    key_valid[1] = False
    spoiled = qkv.clone()
    spoiled[:, :, 1][~key_valid] = math.nan
    spoiled[:, :, 2][~key_valid] = math.inf
    out, gradient = differentiate(partial(attend, key_valid=key_valid), spoiled)

    assert not out[1].any() and not gradient[1].any() and not gradient[:, :, 1:][~key_valid].any()
    expected = differentiate(partial(stock.rotary_attention, key_valid=key_valid), qkv)
    torch.testing.assert_close([out[0], gradient[0]], [x[0] for x in expected])


@pytest.mark.parametrize("attend", PATHS)
def test_strided_inputs_and_gradients_give_the_same(attend):
    qkv, key_valid = random(2, 7, 3, 2, 16), random_mask(2, 7)
    expected = differentiate(lambda x: attend(x, key_valid).sum(1), qkv)  # the gradient of a sum has stride 0
    torch.testing.assert_close(differentiate(lambda x: attend(x, strided(key_valid)).sum(1), strided(qkv)), expected)
    torch.testing.assert_close(differentiate(lambda x: reference(x, key_valid).sum(1), qkv), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_batch_of_several_uneven_blocks(monkeypatch, dtype):
    monkeypatch.setattr(blocked_attention, "ELEMENTS_PER_THREAD", 3 * 8 * 2 * 16 // torch.get_num_threads())
    compare(partial(rotary_attention, backend="torch"), (8, 8, 2, 16), dtype, masked=True)


@pytest.mark.parametrize("backend", BACKENDS)
def test_only_relative_positions_matter(backend):
    qkv = random(1, 6, 3, 1, 16)
    shifted = torch.cat([random(1, 5, 3, 1, 16, seed=1), qkv], 1)
    key_valid = torch.arange(11, device=DEVICE)[None] >= 5
    expected = rotary_attention(qkv, backend=backend)
    torch.testing.assert_close(rotary_attention(shifted, key_valid, backend)[:, 5:], expected)


@pytest.mark.parametrize("backend", BACKENDS)
def test_large_scores_do_not_overflow(backend):
    assert_as_accurate_as_stock(
        partial(rotary_attention, backend=backend),
        stock.rotary_attention,
        6 * random(2, 40, 3, 2, 16, dtype=torch.half),
    )


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("shape", [(0, 5, 3, 2, 16), (2, 0, 3, 2, 16)], ids=str)
def test_empty_inputs(backend, shape):
    key_valid = random_mask(*shape[:2])
    out, gradient = differentiate(partial(rotary_attention, key_valid=key_valid, backend=backend), random(*shape))
    assert (out.shape, gradient.shape) == ((*shape[:2], 2, 16), shape)


@pytest.mark.parametrize("backend", BACKENDS)
def test_autocast_sets_the_dtype(backend):
    qkv = random(1, 5, 3, 1, 16)
    with torch.autocast(DEVICE, torch.float16):
        out = rotary_attention(qkv, backend=backend)
    assert torch.equal(out, rotary_attention(qkv.half(), backend=backend))


@pytest.mark.parametrize("backend", BACKENDS)
def test_training_can_follow_inference(backend):
    qkv = random(1, 3, 3, 1, 22)  # a head size whose table nothing else has cached
    with torch.inference_mode():
        expected = rotary_attention(qkv, backend=backend)
    for attend in (reference, partial(rotary_attention, backend=backend)):
        torch.testing.assert_close(differentiate(attend, qkv)[0], expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((random(2, 5, 2, 16),), r"shape \(2, 5, 2, 16\)"),
        ((random(2, 5, 3, 1, 15),), "D even"),
        ((random(2, 5, 3, 1, 16), random_mask(1, 5)), r"key_valid has shape \(1, 5\); expected \(2, 5\)"),
        ((random(2, 5, 3, 1, 16), random(2, 5)), "key_valid has dtype torch.float32"),
        ((random(2, 5, 3, 1, 16), None, "cuda"), "backend is 'cuda'"),
        ((random(2, 5, 3, 1, 256), None, "triton"), "head size is 256"),
        ((random(2, 5, 3, 1, 16).double(), None, "triton"), "dtype is torch.float64"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        rotary_attention(*arguments)


def test_auto_takes_the_reference_where_the_kernel_does_not_fit():
    compare(rotary_attention, (1, 5, 1, 256), torch.float32, masked=False)
