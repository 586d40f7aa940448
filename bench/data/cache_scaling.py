"""Memory, open files and warm time as a cohort grows (Linux): python -m bench.data.cache_scaling"""

import multiprocessing
import os
import re
import tempfile
import threading
import time
from pathlib import Path

import pandas as pd

from pysleep.cohort.scan import scan
from pysleep.data.cache import prepare_cache
from pysleep.progress import console
from tests.io.physiology import polysomnogram, write_edf

RATES = {"eeg": 100, "ecg": 100, "thorax": 10, "spo2": 1}
SIZES, WARM_NIGHTS = (200, 2000), 40_000


def peak_megabytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def most_open_files(function):
    counts, done = {0}, threading.Event()

    def watch():
        while not done.wait(0.005):
            counts.add(len(os.listdir("/proc/self/fd")))  # noqa: PTH208

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        function()
    finally:
        done.set()
        watcher.join()
    return max(counts)


def fill_and_read(nights, cache):
    """Everything runs in this one process, so that its peak is the whole job's."""
    console.quiet = True
    seconds = []

    def job():
        start = time.process_time()
        prepared = prepare_cache(nights, RATES, cache, workers=1)
        seconds.append(time.process_time() - start)
        assert len(prepared.nights) == len(nights)
        for night in range(len(nights)):
            prepared.open(night)["eeg"].samples.copy()

    files = most_open_files(job)
    return f"{len(nights):8,}{seconds[0]:11.2f}{peak_megabytes():10.0f}{files:12}"


def in_a_new_process(*arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(fill_and_read, arguments)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        first = write_edf(folder / "first.edf", polysomnogram(300))
        paths = [folder / f"night{number}.edf" for number in range(max(SIZES))]
        for path in paths:
            path.hardlink_to(first)
        nights = pd.concat([scan(first)] * len(paths), ignore_index=True).assign(path=list(map(str, paths)))

        print("Preparing five-minute nights and opening each. Target: flat memory, bounded open files.")
        print(f"{'':6}{'nights':>8}{'prepare s':>11}{'peak MB':>10}{'open files':>12}")
        for size in SIZES:
            print(f"{'cold':6}{in_a_new_process(nights[:size], folder / f'cache{size}')}")
        repeated = pd.concat([nights] * (WARM_NIGHTS // len(nights)), ignore_index=True)
        print(f"{'warm':6}{in_a_new_process(repeated, folder / f'cache{max(SIZES)}')}")
        print(f"The warm cohort lists each of the {len(nights):,} nights {WARM_NIGHTS // len(nights)} times.")


if __name__ == "__main__":
    main()
