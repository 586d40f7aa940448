"""Check an op and its baselines against float32, and time those that are right."""

import os
import signal
import time
import warnings
from contextlib import contextmanager
from functools import partial

import torch

from bench.ops.timing import Stopwatch, forward_and_backward, peak_bytes, peaks
from bench.processes import in_processes
from bench.report import OURS, Measurement

TOLERANCE = 0.03  # on the norm of the error over the norm of the right answer, in the output and in every gradient
GPU_BYTES_PER_CASE = 5e9


class OutOfTime(BaseException):
    """Not an Exception, which the compiler would take for a failed attempt and carry on."""


def race_all(cases, contenders=None, seconds=None):
    """Each case of one device, with its measurements or the error of our op. Compiling stops after `seconds`."""
    at_once = 1
    if cases[0].device == "cuda":
        memory = torch.cuda.get_device_properties(0).total_memory
        at_once = max(1, min(os.cpu_count(), int(memory // GPU_BYTES_PER_CASE)))
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "4")  # of each process
    deadline = seconds and time.time() + seconds
    return in_processes(partial(race, contenders=contenders or baselines, deadline=deadline), cases, at_once)


def baselines(case, setup):
    if case.device == "cpu":
        return {f"eager {name}": function for name, function in setup.baselines.items()}
    compiled = partial(torch.compile, fullgraph=True, dynamic=False)
    return {f"compiled {name}": compiled(function) for name, function in setup.baselines.items()} | {
        f"max-autotune {name}": compiled(setup.baselines[name], mode="max-autotune-no-cudagraphs")
        for name in setup.autotuned
    }


def race(case, turns, contenders=baselines, deadline=None):
    with turns.preparing(), warnings.catch_warnings(action="ignore"):  # the compiler's advice and deprecations
        torch.manual_seed(0)
        setup = case.set_up()
        exact, inputs = partial(setup.ours, backend="torch"), setup.inputs
        wide = [x.detach().float().requires_grad_(x.requires_grad) for x in inputs]
        shape = exact(*wide).shape
        seed = case.random(*shape, trained=False) if shape else torch.ones((), device=case.device)
        expected = forward_and_backward(exact, wide, seed)
        stopwatch, memory, failures = Stopwatch(inputs, seed), {}, {}

        def enter(name, function):
            require_close(forward_and_backward(function, inputs, seed), expected)
            memory[name] = peak_bytes(function, inputs, seed) if case.device == "cuda" else None
            stopwatch.add(name, function)

        enter(OURS, partial(setup.ours, backend="auto"))
        for name, function in contenders(case, setup).items():
            torch.compiler.reset()
            try:
                with until(deadline):
                    enter(name, function)
            except (Exception, OutOfTime) as error:
                failures[name] = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"
    with turns.alone():
        times, (bandwidth, rate) = stopwatch.seconds(), peaks(case.device)
    floor, bound = max((setup.bytes / bandwidth, "bandwidth"), (setup.flops / rate, "matrix"))
    extra = {"bytes_per_second": bandwidth, "flops": rate}
    return [
        Measurement(str(case), seconds, name, case.target, floor / seconds, bound, memory[name], extra=extra)
        for name, seconds in times.items()
    ] + [Measurement(str(case), None, name, note=failure) for name, failure in failures.items()]


def require_close(results, expected):
    for index, (result, right) in enumerate(zip(results, expected, strict=True)):
        error = float((result.float() - right).norm() / right.norm())
        if not error < TOLERANCE:
            raise ArithmeticError(f"{'a gradient' if index else 'the output'} is off by {error:.2g}")


@contextmanager
def until(deadline):
    def give_up(*_):
        raise OutOfTime("compiling took too long")

    if deadline:
        signal.signal(signal.SIGALRM, give_up)
        signal.setitimer(signal.ITIMER_REAL, max(1e-3, deadline - time.time()), 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
