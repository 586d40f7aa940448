"""Time an op forward and backward. On a GPU every candidate runs in a CUDA graph, over more inputs than L2 holds."""

import math
import statistics
import time
from dataclasses import dataclass
from functools import cache

import torch

ROUNDS = 15
LEAST_CALLS = 20  # in a graph, so that launching it and waiting for it count for little


@dataclass(frozen=True)
class Work:
    """The least that any implementation must do."""

    bytes: float
    flops: float = 0


def random_inputs(device, *shapes, trained=None):
    """bfloat16 on a GPU and float32 on a CPU, as in training. The first `trained` of them require gradients."""
    dtype = torch.bfloat16 if device == "cuda" else torch.float32
    inputs = [torch.randn(shape, dtype=dtype, device=device) for shape in shapes]
    for x in inputs[:trained]:
        x.requires_grad_()
    return inputs


def forward_and_backward(function, inputs, seed):
    return torch.autograd.grad(function(*inputs), [x for x in inputs if x.requires_grad], seed)


def repeatable(function, inputs):
    """A callable that finishes some forward and backward passes, and how many."""
    seed = torch.randn_like(function(*inputs), memory_format=torch.contiguous_format)
    if not inputs[0].is_cuda:
        return lambda: forward_and_backward(function, inputs, seed), 1

    copies = math.ceil(3 * torch.cuda.get_device_properties(0).L2_cache_size / sum(x.nbytes for x in inputs))
    sets = [([x.detach().clone().requires_grad_(x.requires_grad) for x in inputs], seed.clone()) for _ in range(copies)]
    calls = max(copies, LEAST_CALLS)
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            forward_and_backward(function, *sets[0])
    with torch.cuda.graph(graph, stream=stream):
        for call in range(calls):
            forward_and_backward(function, *sets[call % copies])

    def replay(keep_alive=sets):
        graph.replay()
        torch.cuda.synchronize()

    return replay, calls


def median_seconds(run):
    run()
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peak_bytes(function, inputs):
    """The most GPU memory that one pass takes, beyond its inputs."""
    seed = torch.randn_like(function(*inputs))
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    forward_and_backward(function, inputs, seed)
    return torch.cuda.max_memory_allocated() - before


@cache
def peaks(device):
    """Measured bytes per second of a large copy, and operations per second of a large matrix product."""
    elements, side = (2**30, 8192) if device == "cuda" else (2**25, 1024)
    source, target, matrix = random_inputs(device, elements, elements, (side, side), trained=0)
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    copy = median_seconds(lambda: (target.copy_(source), wait()))
    product = median_seconds(lambda: (matrix @ matrix, wait()))
    return 2 * source.nbytes / copy, 2 * side**3 / product
