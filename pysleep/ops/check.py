"""Compare the kernels with their float64 references, on the device that will run them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from pysleep.errors import InputError

from .backend import device_obstacle
from .masked_l1 import masked_l1
from .rotary_attention import LONGEST_FUSED, rotary_attention, rotate_then_attend
from .weighted_info_nce import weighted_info_nce

# On the norm of the error over the norm of the right answer. In half precision that is two units in the last place.
TOLERANCES = {torch.bfloat16: 2**-6, torch.float16: 2**-9, torch.float32: 5e-5}


@dataclass(frozen=True)
class CheckResult:
    op: str
    shape: str
    dtype: str
    error: float  # the largest relative error among the output and the gradients
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance  # NaN fails


@dataclass(frozen=True)
class _Case:
    op: str
    inputs: list[Tensor]
    run: Callable[..., Tensor]  # (backend, *inputs)


def check_kernels(quick: bool = False, device: torch.device | str = "cuda", scoring: bool = False) -> list[CheckResult]:
    """Run each kernel forward and backward. The quick form covers the models' shapes and dtypes.

    With `scoring`, only what a trained model runs is checked, which is attention's forward pass.
    """
    device = torch.device(device)
    obstacle = device_obstacle(device)
    if obstacle:
        raise InputError(f"cannot check the kernels on {device}: {obstacle}")
    # On the CPU the kernels are interpreted, which bfloat16 does not survive.
    halves = [torch.bfloat16, torch.float16] if device.type == "cuda" else [torch.float16]
    dtypes = [*(halves[:1] if quick else halves), torch.float32]
    generator = torch.Generator().manual_seed(0)
    with torch.inference_mode(False), torch.set_grad_enabled(not scoring), torch.autocast(device.type, enabled=False):
        cases = [case for case in _cases(quick, generator) if case.op == "rotary_attention" or not scoring]
        return [_compare(case, dtype, device, generator) for case in cases for dtype in dtypes]


@cache
def require_correct_kernels(device: torch.device | str, scoring: bool = False) -> None:
    """Raise if the quick check finds a mismatch. A device that does not use the kernels passes."""
    if device_obstacle(torch.device(device)):
        return
    failures = [row for row in check_kernels(quick=True, device=device, scoring=scoring) if not row.passed]
    if failures:
        details = "; ".join(f"{row.op} {row.shape} in {row.dtype} is off by {row.error:.2g}" for row in failures)
        remedy = "device='cpu'" if scoring else "backend='torch'"
        raise RuntimeError(f"the Triton kernels disagree with their references on {device}: {details}. Use {remedy}.")


def _compare(case: _Case, dtype: torch.dtype, device: torch.device, generator: torch.Generator) -> CheckResult:
    inputs = [x.to(device, dtype, copy=True).requires_grad_() for x in case.inputs]
    exact_inputs = [x.detach().to("cpu", torch.float64).requires_grad_() for x in inputs]
    output, exact_output = case.run("triton", *inputs), case.run("torch", *exact_inputs)
    results, expected = [output], [exact_output]
    if torch.is_grad_enabled():
        # A loss is scaled up, as float16 training does, or its gradients would underflow.
        seed = torch.randn(output.shape, generator=generator).to(dtype) if output.ndim else torch.tensor(1024.0)
        results += torch.autograd.grad(output, inputs, seed.to(output))
        expected += torch.autograd.grad(exact_output, exact_inputs, seed.to(exact_output))
    errors = torch.stack([(x.to(y) - y).norm() / y.norm() for x, y in zip(results, expected, strict=True)])
    shape = str(tuple(inputs[0].shape))
    return CheckResult(case.op, shape, str(dtype).removeprefix("torch."), errors.max().item(), TOLERANCES[dtype])


def _cases(quick: bool, generator: torch.Generator) -> Iterator[_Case]:
    def random(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator)

    def attention(length: int, size: int, masked: bool = True) -> _Case:
        valid = random(2, length) > -1

        def run(backend: str, qkv: Tensor) -> Tensor:
            key_valid = valid.to(qkv.device) if masked else None
            if backend == "triton" and length > LONGEST_FUSED:  # what "auto" runs at this length
                return rotate_then_attend(qkv, key_valid)
            return rotary_attention(qkv, key_valid, backend)

        return _Case("rotary_attention", [random(2, length, 3, 2, size)], run)

    def info_nce(rows: int, keys: int, weighted: bool) -> _Case:
        log_weight, valid = random(rows, keys), random(rows, 1) > -1

        def run(backend: str, a: Tensor, b: Tensor) -> Tensor:
            weights = log_weight.to(a.device) if weighted else None
            return weighted_info_nce(
                a, b, 0.1, weights, valid.to(a.device), offset=keys - rows, symmetric=rows == keys, backend=backend
            )

        return _Case("weighted_info_nce", [random(rows, 1, 128), random(keys, 1, 128)], run)

    mask = random(3, 45) > 0
    yield attention(7, 32, masked=False)
    yield attention(29, 32, masked=False)
    yield attention(63, 32)
    yield attention(121, 48)
    yield attention(180, 32)
    yield info_nce(100, 100, weighted=True)
    yield info_nce(50, 1100, weighted=False)
    yield _Case(
        "masked_l1",
        [random(3, 45, 256), random(3, 45, 256)],
        lambda backend, prediction, target: masked_l1(prediction, target, mask.to(target.device), backend),
    )
    if not quick:
        yield from (attention(length, size) for length, size in [(10, 16), (60, 64), (70, 128), (200, 64), (300, 48)])
