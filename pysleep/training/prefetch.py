"""Loading batches ahead of the GPU."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

from pysleep.data.batch import Batch
from pysleep.devices import own_stream

T = TypeVar("T")
Sampler = Callable[[int, int], Batch]
# Loading is copying out of the page cache, with the GIL released. Four threads outrun a PCIe link.
THREADS = 4


def batches_on(
    device: torch.device, sampler: Sampler, turns: Iterable[tuple[int, int]]
) -> Generator[Batch, None, None]:
    """The batch for each (step, part). On a GPU, loading and copying overlap the steps before."""
    if device.type == "cpu":
        yield from (sampler(*turn) for turn in turns)
        return
    compute, copies = torch.cuda.current_stream(device), own_stream(device, "loading")

    def load(step: int, part: int) -> tuple[Batch, torch.cuda.Event]:
        with torch.cuda.device(device), torch.cuda.stream(copies):
            batch = sampler(step, part).map(lambda tensor: tensor.pin_memory().to(device, non_blocking=True))
            return batch, copies.record_event()

    for batch, copied in ahead(load, turns):
        compute.wait_event(copied)
        batch.map(lambda tensor: tensor.record_stream(compute))
        yield batch


def ahead(load: Callable[[int, int], T], turns: Iterable[tuple[int, int]]) -> Generator[T, None, None]:
    """`load` for each turn in order, a bounded number of turns ahead."""
    pending: deque[Future[T]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        for turn in turns:
            pending.append(pool.submit(load, *turn))
            if len(pending) > THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
