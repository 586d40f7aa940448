"""From an EDF file to epochs, beside the alternatives: python -m bench.io.epoching

The job is four channels to 100 Hz and three to 10 Hz, out of fourteen. The files hold noise, and are in the page
cache. Candidates take turns, and each one's best time counts.
"""

import argparse
import math
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import edfio
import numpy as np
import soxr

import pysleep
from bench.figures import verdict
from pysleep import _core
from tests.io.edf_files import Stored, noise, write_edf
from tests.io.filter_response import measure_response, resample

JOB = {f"S{position}": 100 for position in (0, 2, 4, 6)} | {f"S{position}": 10 for position in (8, 10, 11)}


@dataclass(frozen=True)
class Night:
    samples: tuple  # of each channel, in a record
    record_seconds: float = 1
    hours: int = 8
    sample_bytes: int = 2
    stamped: bool = False

    def write(self, folder):
        records = round(self.hours * 3600 / self.record_seconds)
        block = records if self.stamped else math.gcd(records, 120)
        signals = [
            Stored(f"S{i}", np.resize(noise(8, samples, i).astype(np.int16), (block, samples)))
            for i, samples in enumerate(self.samples)
        ]
        onsets = np.arange(records) * self.record_seconds if self.stamped else None
        path = folder / ("night.edf" if self.sample_bytes == 2 else "night.bdf")
        return write_edf(path, signals, self.record_seconds, onsets, self.sample_bytes, records // block)


def two_rates(fast, slow, **options):
    return Night((fast,) * 8 + (slow,) * 6, **options)


LAYOUTS = {
    "125/50/10 Hz": Night((125, 125, 50, 50, 125, 125, 125, 125) + (10,) * 6),
    "all 200 Hz": two_rates(200, 200),
    "256/32 Hz": two_rates(256, 32),
    "512/32 Hz": two_rates(512, 32),
}
AWKWARD = {
    "250/25 Hz": two_rates(250, 25),
    "500/25 Hz": two_rates(500, 25),
    "127.87/31.97 Hz": two_rates(128, 32, record_seconds=1.001),
    "256/32 Hz, 24-bit BDF": two_rates(256, 32, sample_bytes=3),
    "256/32 Hz, 30-s records": two_rates(256 * 30, 32 * 30, record_seconds=30),
    "256/32 Hz, EDF+": two_rates(256, 32, stamped=True),
    "256/32 Hz, 40 channels": Night(LAYOUTS["256/32 Hz"].samples + (256,) * 26),
    "125/50/10 Hz, 72 hours": replace(LAYOUTS["125/50/10 Hz"], hours=72),
}


def cut(samples, rate):
    return samples[: len(samples) // (30 * rate) * 30 * rate].reshape(-1, 30 * rate)


def with_pysleep(path, threads=1):
    return list(pysleep.read_epochs(path, JOB, threads=threads).signals.values())


def with_edfio_and_soxr(path):
    """The quickest that can be put together. It is let off scaling to microvolts, and validity."""
    edf = (edfio.read_bdf if path.suffix == ".bdf" else edfio.read_edf)(path)
    epochs = []
    for label, rate in JOB.items():
        signal = edf.get_signal(label)
        samples = signal.digital.astype(np.float32)
        if signal.sampling_frequency != rate:
            samples = soxr.resample(samples, signal.sampling_frequency, rate, "MQ")
        epochs.append(cut(samples, rate))
    return epochs


def with_pyedflib_and_scipy(path):
    import pyedflib
    from scipy.signal import resample_poly

    epochs = []
    with pyedflib.EdfReader(str(path)) as reader:
        for label, rate in JOB.items():
            position = reader.getSignalLabels().index(label)
            samples = reader.readSignal(position).astype(np.float32)
            epochs.append(cut(resample_poly(samples, rate, int(reader.getSampleFrequency(position))), rate))
    return epochs


def with_mne(path):
    import mne

    epochs = []
    for rate in (100, 10):
        labels = [label for label in JOB if JOB[label] == rate]
        raw = mne.io.read_raw_edf(path, include=labels, preload=True, verbose="error")
        epochs += [cut(row, rate) for row in raw.resample(rate, method="polyphase", verbose="error").get_data()]
    return epochs


def race(path, candidates, rounds):
    """The best time of each candidate, in milliseconds."""
    best, shapes = [math.inf] * len(candidates), set()
    for _ in range(rounds):
        for index, candidate in enumerate(candidates):
            started = time.perf_counter()
            epochs = candidate(path)
            best[index] = min(best[index], 1e3 * (time.perf_counter() - started))
            shapes.add(tuple(each.shape for each in epochs))
            del epochs
    assert len(shapes) == 1, f"the candidates did different jobs: {shapes}"
    return best


def in_fresh_process(script):
    return float(subprocess.check_output([sys.executable, "-c", script]))


def megabytes_beyond_output(path):
    return in_fresh_process(f"""
import re
from pysleep import read_epochs
def kilobytes(field): return int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
before = kilobytes("VmRSS")
output = sum(each.nbytes for each in read_epochs({str(path)!r}, {JOB}, threads=2).signals.values())
print(((kilobytes("VmHWM") - before) * 1024 - output) / 1e6)""")


def import_milliseconds():
    script = """
import numpy, time
started = time.perf_counter()
from pysleep import Resampler, read_epochs
print(1e3 * (time.perf_counter() - started))"""
    return min(in_fresh_process(script) for _ in range(3))


def print_filter():
    print(f"\n{'Filter':20}{'ripple to 80% (0.05 dB)':>26}{'rejection (80 dB)':>20}{'delay':>12}{'stream tail':>14}")
    pairs = [
        (125, 100),
        (200, 100),
        (256, 100),
        (512, 100),
        (Fraction(128_000, 1001), 100),
        (50, 100),
        (200, 10),
        (32, 10),
    ]
    for rates in pairs:
        response = measure_response(*rates)
        print(
            f"{f'{float(rates[0]):.5g} to {rates[1]} Hz':20}{response.ripple_db:23.3f} dB"
            f"{response.rejection_db:17.1f} dB"
            f"{response.delay_seconds * 1e6:9.3f} us{pysleep.Resampler(*rates).tail_seconds:12.2f} s"
        )
    samples = np.random.default_rng(0).normal(size=1000).astype(np.float32)
    print("Equal rates pass through untouched:", np.array_equal(resample(samples, 100, 100), samples))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--quick", action="store_true", help="only the four layouts, beside edfio + soxr")
    arguments = parser.parse_args()

    print(f"Milliseconds, and times faster than edfio + soxr. Vector path: {_core.simd_paths()[0]}")
    print("The speed targets are for the first four layouts.")
    print(f"{'':25}{'1 thread':>15}{'2 threads':>15}{'edfio + soxr':>14}{'heap, MB':>10}  pyedflib + scipy    MNE")
    candidates = [with_pysleep, lambda path: with_pysleep(path, 2), with_edfio_and_soxr]
    gains, heaps = [], []
    for name, night in (LAYOUTS if arguments.quick else LAYOUTS | AWKWARD).items():
        with tempfile.TemporaryDirectory() as folder:
            path = night.write(Path(folder))
            one, two, peer = race(path, candidates, arguments.rounds if name in LAYOUTS else 3)
            heaps.append(megabytes_beyond_output(path))
            row = f"{name:25}{one:9.1f}{peer / one:5.1f}x{two:9.1f}{peer / two:5.1f}x{peer:14.1f}{heaps[-1]:10.1f}"
            if name in LAYOUTS:
                gains.append((peer / one, peer / two))
            if name in LAYOUTS and not arguments.quick:
                row += "{:18.0f}{:7.0f}".format(*race(path, [with_pyedflib_and_scipy, with_mne], 2))
        print(row, flush=True)

    (one, two), least = np.exp(np.log(gains).mean(axis=0)), min(gain for gain, _ in gains)
    print(f"\nOne thread, geometric mean: {one:.2f}x (3x: {verdict(one >= 3)}; 4x: {verdict(one >= 4)})")
    print(f"One thread, the worst layout: {least:.2f}x (2x: {verdict(least >= 2)})")
    print(f"Two threads, geometric mean: {two:.2f}x (5x: {verdict(two >= 5)})")
    print(f"Heap beyond the output: {max(heaps):.1f} MB (32 MB: {verdict(max(heaps) < 32)})")
    imported = import_milliseconds()
    print(f"Import beyond NumPy: {imported:.0f} ms (50 ms: {verdict(imported < 50)})")
    print_filter()


if __name__ == "__main__":
    main()
