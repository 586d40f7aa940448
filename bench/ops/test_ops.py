"""Each op beside its baselines: pytest bench/ops [-k training]"""

from importlib.metadata import version

import pytest
import torch

from bench.ops.cases import IN_TRAINING, ON_CPU, OTHERS
from bench.ops.race import race_all
from pysleep.ops.backend import INTERPRETED

GROUPS = {"training": IN_TRAINING, "others": OTHERS, "cpu": ON_CPU}


@pytest.mark.parametrize("group", GROUPS)
def test_ops(group, report, request):
    cases = GROUPS[group]
    if cases[0].device == "cuda":
        if INTERPRETED or not torch.cuda.is_available():
            pytest.skip("the Triton kernels and their baselines need a CUDA GPU; the interpreter is never timed")
        report.machine.update(gpu=torch.cuda.get_device_name(), triton=version("triton"), cuda=torch.version.cuda)
    failures = {}
    for case, outcome in race_all(cases, seconds=request.config.getoption("--compile-seconds")):
        if isinstance(outcome, BaseException):
            failures[str(case)] = outcome
        else:
            report.add(*outcome)
    assert not failures
