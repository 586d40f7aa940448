"""The ops as PyTorch sees them: opcheck, the compiler and CUDA graphs."""

from functools import partial

import pytest
import torch

from pysleep.ops import masked_l1, rotary_attention, weighted_info_nce
from tests.ops.comparing import (
    BACKENDS,
    DEVICE,
    assert_same,
    differentiate,
    needs_gpu,
    needs_kernels,
    random,
    random_mask,
)

# PyTorch's compiler imports parts of PyTorch that are deprecated, and gives advice.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore::UserWarning:torch")


def every_op(qkv, valid, log_weight, backend):
    out = rotary_attention(qkv, valid, backend)
    a, b = out[:, :, 0], out[:, :, 1]
    contrast = weighted_info_nce(a, b, 0.2, log_weight, valid, symmetric=True, backend=backend)
    return contrast + masked_l1(a, b.detach(), valid, backend)


def inputs(batch, length, seed=0):
    return random(batch, length, 3, 2, 16, seed=seed), random_mask(batch, length, share=0.9), random(batch, batch)


@needs_kernels
@pytest.mark.parametrize("name", ["rotary_attention", "weighted_info_nce", "masked_l1"])
def test_opcheck(name):
    def trained(*shape, seed=0):
        return random(*shape, seed=seed).requires_grad_()

    pair, valid = (trained(3, 1, 16), trained(3, 1, 16, seed=1)), random_mask(3, 1, share=1)
    arguments = {
        "rotary_attention": (trained(1, 5, 3, 1, 16), random_mask(1, 5)),
        "weighted_info_nce": (*pair, random(3, 3), valid, valid, 0.1, 0, True, True),
        "masked_l1": (trained(5, 8), trained(5, 8, seed=1), random_mask(5, share=1), True),
    }
    assert set(torch.library.opcheck(getattr(torch.ops.pysleep, name).default, arguments[name]).values()) == {"SUCCESS"}


@pytest.mark.parametrize("backend", BACKENDS)
def test_one_graph_serves_changing_shapes(backend):
    torch.compiler.reset()
    compiled = torch.compile(every_op, fullgraph=True, backend="inductor" if DEVICE == "cuda" else "aot_eager")
    for batch, length in [(2, 2), (3, 4)]:  # the second is traced with symbolic sizes
        qkv, *others = inputs(batch, length)
        results = [differentiate(lambda x, f=f, rest=others: f(x, *rest, backend), qkv) for f in (compiled, every_op)]
        torch.testing.assert_close(*results, atol=1e-3, rtol=1e-4)


@needs_gpu
@pytest.mark.parametrize("length", [30, 180])
def test_results_are_deterministic(length):
    qkv, valid, log_weight = inputs(300, length)
    run = partial(every_op, valid=valid, log_weight=log_weight, backend="triton")
    assert_same(differentiate(run, qkv.bfloat16()), differentiate(run, qkv.bfloat16()))


@needs_gpu
@pytest.mark.parametrize("backend", ["torch", "triton"])
def test_a_cuda_graph_replays_on_new_data(backend):
    qkv, *others = inputs(8, 20)

    def step():
        leaf = qkv.detach().requires_grad_()
        loss = every_op(leaf, *others, backend)
        return loss.detach(), *torch.autograd.grad(loss, leaf)

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    with torch.cuda.graph(graph, stream=stream):
        captured = step()
    qkv.copy_(inputs(8, 20, seed=1)[0])
    graph.replay()
    torch.testing.assert_close(captured, step())
