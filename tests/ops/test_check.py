import math
from itertools import islice

import pytest
import torch

from pysleep import InputError
from pysleep.ops import backend, check, masked_l1
from tests.ops.comparing import DEVICE, needs_kernels, random

require_afresh = check.require_correct_kernels.__wrapped__  # past its cache


@needs_kernels
def test_the_kernels_pass_and_the_random_state_is_untouched():
    state = torch.get_rng_state()
    with torch.no_grad():
        rows = check.check_kernels(quick=DEVICE == "cpu", device=DEVICE)
    assert {row.op for row in rows} == {"rotary_attention", "weighted_info_nce", "masked_l1"}
    assert "float32" in {row.dtype for row in rows}  # which validation and scoring run in
    assert [row for row in rows if not row.passed] == []
    assert torch.equal(torch.get_rng_state(), state)


@needs_kernels
@pytest.mark.parametrize("factor", [1.05, math.nan])
def test_a_wrong_gradient_stops_training(monkeypatch, factor):
    from pysleep.kernels import masked_l1 as kernels

    cases, backward = check._cases, kernels.backward
    monkeypatch.setattr(check, "_cases", lambda *args: (case for case in cases(*args) if case.op == "masked_l1"))
    require_afresh(DEVICE)
    monkeypatch.setattr(kernels, "backward", lambda *args: backward(*args) * factor)
    with pytest.raises(RuntimeError, match=r"disagree.*masked_l1"):
        require_afresh(DEVICE)


@needs_kernels
def test_scoring_checks_the_forward_pass_of_attention_alone(monkeypatch):
    from pysleep.kernels import rotary_attention as kernels

    cases, forward = check._cases, kernels.forward
    monkeypatch.setattr(check, "_cases", lambda *args: islice(cases(*args), 0, None, 5))  # attention, then InfoNCE
    monkeypatch.delattr(kernels, "backward")
    assert {row.op for row in check.check_kernels(True, DEVICE, scoring=True)} == {"rotary_attention"}
    require_afresh(DEVICE, scoring=True)
    monkeypatch.setattr(kernels, "forward", lambda *args: tuple(1.05 * x for x in forward(*args)))
    with pytest.raises(RuntimeError, match=r"disagree.*rotary_attention.*device='cpu'"):
        require_afresh(DEVICE, scoring=True)


def test_a_plain_cpu_has_no_kernels_to_check_or_run(monkeypatch):
    monkeypatch.setattr(backend, "INTERPRETED", False)
    require_afresh("cpu")
    with pytest.raises(InputError, match="cannot check the kernels on cpu"):
        check.check_kernels(device="cpu")
    x = random(2, 4).cpu()
    with pytest.raises(InputError, match="backend='triton' cannot be used"):
        masked_l1(x, x, x[:, 0] > 0, backend="triton")
