"""The core beside other threads and processes."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pysleep.errors import InputError
from pysleep.io.recordings.edf import read_epochs
from tests.io.edf_files import Stored, noise, write_edf


@pytest.fixture
def night(tmp_path):
    return write_edf(tmp_path / "night.edf", [Stored("EEG", noise(600, 256))], repeats=20)


def read(path):
    return read_epochs(path, {"EEG": 100}, threads=2).signals["EEG"]


def test_the_core_imports_nothing_heavy(night):
    script = (
        "import sys, pysleep; pysleep.read_epochs(sys.argv[1], {'EEG': 100}); pysleep.Resampler(256, 100).push([1]);"
        "print({'torch', 'pandas', 'scipy', 'rich'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, night], text=True).strip() == "set()"


def test_arrays_are_handed_over_without_a_copy_and_outlive_their_result(night):
    samples = read(night)
    assert not samples.flags.owndata
    assert samples.flags.writeable
    assert samples.flags.c_contiguous
    assert np.array_equal(samples, read(night))


def test_threads_read_side_by_side(night):
    expected = read(night)
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(samples, expected) for samples in pool.map(read, [night] * 8))


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_worker_reads_after_its_parent_has(night):
    expected = read(night)
    worker = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(0 if np.array_equal(read(night), expected) else 1), daemon=True
    )
    worker.start()
    worker.join(60)
    assert worker.exitcode == 0


@pytest.mark.filterwarnings("ignore:.*the header promises")
def test_a_file_that_shrinks_while_it_is_read_is_an_error(night):
    full = night.stat().st_size

    def read_until_caught():
        for _ in range(5000):
            read(night)

    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read_until_caught)
        while not reading.done():
            os.truncate(night, full // 2)
            os.truncate(night, full)
    with pytest.raises(InputError, match="shrank while it was read"):
        reading.result()
