import pytest
import torch
from torch.profiler import profile

pytest.importorskip("triton")


def test_the_logits_are_never_stored(monkeypatch):
    """What the launchers allocate for 4,096 rows, gradients aside, is under a tenth of one bfloat16 logit matrix."""
    from pysleep.kernels.weighted_info_nce import backward, forward, preparation

    for module, name in [(preparation, "launch"), (forward, "launch"), (forward, "reduce"), (backward, "launch")]:
        monkeypatch.setattr(module, name, lambda *args, **kwargs: None)
    a = torch.empty(4096, 1, 128, dtype=torch.bfloat16)
    with profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True, acc_events=True) as trace:
        loss, saved = forward.forward(a, a, None, None, None, 0.1, 0, False, True)
        backward.backward(loss, saved, a, a, 0.1, 0, False)
    allocated = sum(max(event.self_cpu_memory_usage, 0) for event in trace.events())
    assert 2 * a.nbytes < allocated < 4096**2 * 2 / 10
