import math

import pytest
import torch

from pysleep import InputError
from pysleep.ops import backend, check, masked_l1
from tests.ops.comparing import DEVICE, needs_kernels, random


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
    check.require_correct_kernels(DEVICE)
    monkeypatch.setattr(kernels, "backward", lambda *args: backward(*args) * factor)
    with pytest.raises(RuntimeError, match=r"disagree.*masked_l1"):
        check.require_correct_kernels(DEVICE)


def test_a_plain_cpu_has_no_kernels_to_check_or_run(monkeypatch):
    monkeypatch.setattr(backend, "INTERPRETED", False)
    check.require_correct_kernels("cpu")
    with pytest.raises(InputError, match="cannot check the kernels on cpu"):
        check.check_kernels(device="cpu")
    x = random(2, 4).cpu()
    with pytest.raises(InputError, match="backend='triton' cannot be used"):
        masked_l1(x, x, x[:, 0] > 0, backend="triton")
