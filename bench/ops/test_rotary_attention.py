import math
from functools import partial

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import flex_attention
from torch.nn.functional import scaled_dot_product_attention

from bench.ops.timing import Work, random_inputs
from bench.report import OURS
from pysleep.ops import rotary_attention
from tests.ops import stock

pytestmark = pytest.mark.filterwarnings("ignore")  # the compiler's advice and deprecations

# (B, T, H, D), whether some keys are masked, and the speed-up wanted
SHORT = [((4320, 10, 8, 32), False, 2), ((4320, 30, 8, 32), False, 2), ((1024, 60, 16, 64), False, 2)]
MEDIUM = [((320, 121, 16, 48), False, 1.5), ((320, 121, 16, 48), True, 1.5), ((24, 180, 8, 32), True, 1.5)]
LONG = [((48, 256, 16, 48), True, 1), ((12, 1536, 16, 48), False, 1), ((12, 1536, 16, 48), True, 1)]
ON_CPU = [((720, 10, 4, 16), False, None), ((360, 29, 8, 32), False, None), ((8, 180, 8, 32), True, None)]


def sdpa(q, k, v, key_valid):
    return scaled_dot_product_attention(q, k, v, None if key_valid is None else key_valid[:, None, None])


def sdpa_on(backend):
    def attend(q, k, v, key_valid):
        with sdpa_kernel(backend):
            return sdpa(q, k, v, key_valid)

    return attend


def flex(q, k, v, key_valid):
    def shut_out(score, sequence, head, query, key):
        return torch.where(key_valid[sequence, key], score, -torch.inf)

    return flex_attention(q, k, v, None if key_valid is None else shut_out)


BASELINES = {
    "cuda": {
        "compiled plain": stock.plain_attention,
        "compiled flash SDPA": sdpa_on(SDPBackend.FLASH_ATTENTION),
        "compiled efficient SDPA": sdpa_on(SDPBackend.EFFICIENT_ATTENTION),
        "compiled cuDNN SDPA": sdpa_on(SDPBackend.CUDNN_ATTENTION),
        "compiled FlexAttention": flex,
    },
    "cpu": {"eager plain": stock.plain_attention, "eager SDPA": sdpa},
}


@pytest.mark.parametrize(
    ("device", "shape", "masked", "target", "candidate"),
    [
        pytest.param(device, *case, candidate, id=f"{name}-{case[0]}-{'masked' if case[1] else 'full'}-{candidate}")
        for name, device, cases in [
            ("short", "cuda", SHORT),
            ("medium", "cuda", MEDIUM),
            ("long", "cuda", LONG),
            ("cpu", "cpu", ON_CPU),
        ]
        for case in cases
        for candidate in (OURS, *BASELINES[device])
    ],
)
def test_rotary_attention(measure, device, shape, masked, target, candidate):
    batch, length, heads, size = shape
    (qkv,) = random_inputs(device, (batch, length, 3, heads, size))
    key_valid = torch.rand(batch, length, device=device) > 0.1 if masked else None
    if candidate == OURS:
        attend = partial(rotary_attention, key_valid=key_valid)
    else:
        table = stock.angles(length, size, qkv.dtype, device)
        attend = partial(stock.rotary_attention, key_valid=key_valid, attend=BASELINES[device][candidate], table=table)

    def function(qkv):
        return attend(qkv).flatten(2)  # as the output projection takes it

    expected = rotary_attention(qkv.detach().float(), key_valid, backend="torch").flatten(2)
    work = Work(bytes=11 * qkv.nbytes / 3, flops=12 * math.prod(shape) * length)
    measure(f"attention {shape}{' masked' if masked else ''}", candidate, function, [qkv], expected, work, target)
