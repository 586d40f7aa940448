"""Benchmarks in processes of their own, which compile at the same time and are then timed one by one."""

import fcntl
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path


class Turns:
    """Any number of processes may prepare. One that is timed has the machine to itself."""

    def __init__(self, path):
        self.path = path

    def preparing(self):
        return self._holding(fcntl.LOCK_SH)

    def alone(self):
        return self._holding(fcntl.LOCK_EX)

    @contextmanager
    def _holding(self, mode):
        with self.path.open("w") as file:
            fcntl.flock(file, mode)
            try:
                yield
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough: the compiler's workers inherit the file


def in_processes(function, jobs, at_once):
    """Each job, with the result of `function(job, turns)` or its exception. A crash spoils no other job."""

    def run(job):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            future = pool.submit(function, job, turns)
            return future.exception() or future.result()

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(at_once) as threads:
        turns = Turns(Path(folder) / "turns")
        yield from zip(jobs, threads.map(run, jobs), strict=True)
