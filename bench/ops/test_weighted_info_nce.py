from functools import partial

import pytest
import torch

from bench.ops.timing import Work, random_inputs
from bench.report import OURS
from pysleep.ops import weighted_info_nce
from pysleep.ops.weighted_info_nce import reference
from tests.ops import stock

pytestmark = pytest.mark.filterwarnings("ignore")  # the compiler's advice and deprecations

# device, (B, K, T), weighted and symmetric or not, and the speed-up wanted
CASES = [
    ("cuda", (4320, 4320, 1), False, 2),
    ("cuda", (320, 320, 120), True, 2),
    ("cuda", (4096, 4096, 1), False, 2),  # the memory target: a tenth of the baselines'
    ("cuda", (4320, 17280, 1), False, None),
    ("cpu", (1440, 1440, 1), False, None),
    ("cpu", (64, 64, 120), True, None),
]
BASELINES = {"cuda": ["compiled stock", "compiled reference"], "cpu": ["eager stock"]}


@pytest.mark.parametrize(
    ("device", "shape", "weighted", "target", "candidate"),
    [(*case, candidate) for case in CASES for candidate in (OURS, *BASELINES[case[0]])],
    ids=str,
)
def test_weighted_info_nce(measure, device, shape, weighted, target, candidate):
    rows, keys, length = shape
    a, b = random_inputs(device, (rows, length, 128), (keys, length, 128))
    key_valid = torch.rand(keys, length, device=device) > 0.1
    log_weight = torch.randn(rows, keys, device=device) if weighted else None
    settings = {"temperature": 0.1, "log_weight": log_weight, "valid": key_valid[:rows], "key_valid": key_valid}
    settings |= {"offset": 0, "symmetric": weighted}

    def reference_in_bfloat16(a, b):
        with torch.autocast(device, torch.bfloat16):
            return reference(a, b, mean=True, **settings)

    if candidate == "compiled reference":
        function = reference_in_bfloat16
    else:
        function = partial(weighted_info_nce if candidate == OURS else stock.weighted_info_nce, **settings)
    expected = weighted_info_nce(a.detach(), b.detach(), backend="torch", **settings)
    work = Work(bytes=3 * (a.nbytes + b.nbytes), flops=6 * rows * keys * length * 128)
    case = f"InfoNCE {rows} x {keys}, T {length}{', weighted, symmetric' if weighted else ''}"
    measure(case, candidate, function, [a, b], expected, work, target)
