from importlib.metadata import version

import pytest
import torch

from bench.ops import timing
from bench.report import OURS
from pysleep.ops.backend import INTERPRETED


def pytest_runtest_setup(item):
    if item.callspec.params["device"] == "cuda" and (INTERPRETED or not torch.cuda.is_available()):
        pytest.skip("the Triton kernels and their baselines need a CUDA GPU; the interpreter is never timed")


@pytest.fixture
def measure(benchmark, report):
    """Check a candidate against `expected`, then time it and put it in the table."""

    def run(case, candidate, function, inputs, expected, work, target):
        device = inputs[0].device.type
        if device == "cuda" and candidate != OURS:
            torch.compiler.reset()
            function = torch.compile(function, fullgraph=True, dynamic=False)
        try:
            output = function(*inputs)
            repeat, calls = timing.repeatable(function, inputs)
        except RuntimeError as error:
            if candidate == OURS:
                raise
            pytest.skip(f"{candidate} cannot run {case}: {str(error).strip().splitlines()[0][:120]}")
        assert (output.float() - expected).norm() < 0.03 * expected.norm()

        benchmark.group = f"{case}, {'GPU' if device == 'cuda' else 'CPU'}"
        benchmark.pedantic(repeat, rounds=timing.ROUNDS if device == "cuda" else 5, warmup_rounds=1)
        if benchmark.disabled:
            return
        bandwidth, rate = timing.peaks(device)
        floor, bound = max((work.bytes / bandwidth, "bandwidth"), (work.flops / rate, "matrix"))
        share = floor * calls / benchmark.stats.stats.median
        benchmark.extra_info.update(candidate=candidate, calls=calls, peak_share=share, bound=bound, target=target)
        report.machine[f"{device} peaks"] = f"{bandwidth / 1e9:.0f} GB/s and {rate / 1e12:.3g} TFLOP/s"
        if device == "cuda":
            benchmark.extra_info["peak_bytes"] = timing.peak_bytes(function, inputs)
            report.machine.update(gpu=torch.cuda.get_device_name(), triton=version("triton"), cuda=torch.version.cuda)

    torch.manual_seed(0)
    return run
