"""Time functions forward and backward. On a GPU each runs in a CUDA graph, over more inputs than L2 holds."""

import math
import statistics
import time
from functools import partial

import torch

ROUNDS = 15
LEAST_CALLS = 20  # in a graph, so that launching it counts for little


def forward_and_backward(function, inputs, seed):
    """The output and the gradients."""
    output = function(*inputs)
    return output.detach(), *torch.autograd.grad(output, [x for x in inputs if x.requires_grad], seed.to(output))


class Stopwatch:
    """Times several functions of the same inputs, round by round, so that a drift in speed falls on all alike."""

    def __init__(self, inputs, seed):
        self.device, self.sets, self.calls, self.runs = seed.device.type, [(inputs, seed)], 1, {}
        if self.device == "cuda":
            copies = math.ceil(3 * torch.cuda.get_device_properties(0).L2_cache_size / sum(x.nbytes for x in inputs))
            self.sets = [
                ([x.detach().clone().requires_grad_(x.requires_grad) for x in inputs], seed.clone())
                for _ in range(copies)
            ]
            self.calls, self.pool = max(copies, LEAST_CALLS), torch.cuda.graph_pool_handle()

    def add(self, name, function):
        """The function must have run once already."""
        if self.device == "cpu":
            self.runs[name] = partial(forward_and_backward, function, *self.sets[0])
            return
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self.pool):
            for call in range(self.calls):
                forward_and_backward(function, *self.sets[call % len(self.sets)])
        self.runs[name] = graph.replay

    def seconds(self):
        """Each function's median time for one pass."""
        rounds = [{name: timed(run, self.device) for name, run in self.runs.items()} for _ in range(ROUNDS)]
        return {name: statistics.median(each[name] for each in rounds) / self.calls for name in self.runs}


def timed(run, device):
    run()  # on a GPU it also keeps the device busy while the timed run is launched
    if device == "cpu":
        start = time.perf_counter()
        run()
        return time.perf_counter() - start
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    run()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1000


def peak_bytes(function, inputs, seed):
    """The most GPU memory that one pass takes, beyond its inputs."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    forward_and_backward(function, inputs, seed)
    return torch.cuda.max_memory_allocated() - before


def peaks(device):
    """Measured bytes per second of a large copy, and operations per second of a large matrix product."""
    elements, side, dtype = (2**29, 8192, torch.bfloat16) if device == "cuda" else (2**25, 1024, torch.float32)
    source, target, matrix = (
        torch.randn(size, dtype=dtype, device=device) for size in (elements, elements, [side] * 2)
    )
    copy, product = (
        min(timed(run, device) for _ in range(5)) for run in (lambda: target.copy_(source), lambda: matrix @ matrix)
    )
    return 2 * source.nbytes / copy, 2 * side**3 / product
