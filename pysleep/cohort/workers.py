"""Calling a function on many items in worker processes, from a plain script or a notebook."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from joblib.externals.loky import ProcessPoolExecutor

Item = TypeVar("Item")
Result = TypeVar("Result")

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_IDLE_SECONDS = 10  # then a worker exits, so that none outlives a killed parent for long


def in_workers(
    function: Callable[[Item], Result], items: Mapping[int, Item], workers: int, crashed: Result
) -> Iterator[tuple[int, Result]]:
    """Yield (key, result) as each is done. An item that kills its worker, even when run alone, gives `crashed`."""
    waiting = deque(items)
    while waiting:
        suspects: list[int] = []
        yield from _until_a_crash(function, items, waiting, workers, suspects)
        for key in suspects:
            yield key, dict(_until_a_crash(function, items, deque([key]), 1, [])).get(key, crashed)


def _until_a_crash(
    function: Callable[[Item], Result], items: Mapping[int, Item], waiting: deque[int], workers: int, lost: list[int]
) -> Iterator[tuple[int, Result]]:
    # Unlike multiprocessing, loky neither forks this process nor runs its script again.
    pool = ProcessPoolExecutor(workers, timeout=_IDLE_SECONDS, env=_ONE_THREAD)
    running: dict[Future[Result], int] = {}
    try:
        while waiting or running:
            while waiting and len(running) < 2 * workers:
                running[pool.submit(function, items[waiting[0]])] = waiting[0]
                waiting.popleft()
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                result = future.result()
                yield running.pop(future), result
    except BrokenProcessPool:
        lost.extend(running.values())
    finally:
        pool.shutdown(kill_workers=bool(running))
