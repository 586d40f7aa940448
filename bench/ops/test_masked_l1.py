from functools import partial

import pytest
import torch

from bench.ops.timing import Work, random_inputs
from bench.report import OURS
from pysleep.ops import masked_l1
from pysleep.ops.masked_l1 import reference
from tests.ops import stock

pytestmark = pytest.mark.filterwarnings("ignore")  # the compiler's advice and deprecations

# device, shape, and the speed-up wanted
CASES = [("cuda", (5, 24, 180, 256), 1), ("cuda", (5, 480, 180, 256), 1.5), ("cpu", (5, 8, 180, 256), None)]
FUNCTIONS = {
    "cuda": {OURS: masked_l1, "compiled stock": stock.masked_l1, "compiled reference": reference},
    "cpu": {OURS: masked_l1, "eager stock": stock.masked_l1},
}


@pytest.mark.parametrize(
    ("device", "shape", "target", "candidate"),
    [(*case, candidate) for case in CASES for candidate in FUNCTIONS[case[0]]],
    ids=str,
)
def test_masked_l1(measure, device, shape, target, candidate):
    inputs = random_inputs(device, shape, shape, trained=1)
    mask = torch.rand(shape[:-1], device=device) < 0.5
    expected = reference(inputs[0].detach(), inputs[1], mask)
    work = Work(bytes=2 * inputs[0].nbytes)  # half of each input in, and a whole gradient out
    function = partial(FUNCTIONS[device][candidate], mask=mask)
    measure(f"masked L1 {shape}", candidate, function, inputs, expected, work, target)
