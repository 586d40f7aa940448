"""Looking for copies among 40,000 nights: `python -m bench.cohort.copies [NIGHTS]`.

Reading is timed on a simulated eight-hour night. Matching is timed on the landmarks of smoothed noise, which are as
unevenly spread as a real night's, with one night in a hundred copied and an eighth of its steps changed.
"""

import argparse
import resource
import tempfile
import time

import numpy as np

import pysleep
from pysleep.cohort.landmarks import LANDMARK, find_landmarks
from pysleep.cohort.matching import same_nights
from pysleep.cohort.survey import quietly, survey
from pysleep.io.recordings.opening import open_recording


def invented(rng, count):
    found = np.empty(count, LANDMARK)
    noise = rng.standard_normal((count, 130), np.float32)
    found["second"] = rng.uniform(0, 8 * 3600, count)
    found["rises"] = np.packbits(np.diff(noise[:, 1:] + noise[:, :-1]) > 0, 1).view("<u2")
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nights", type=int, nargs="?", default=40_000)
    count, rng = parser.parse_args().nights, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder, quietly():
        path = pysleep.scan(pysleep.simulate(folder, people=1, hours=8))["path"][0]
        for _ in range(2):  # the first pays for an import
            start = time.process_time()
            each = len(find_landmarks(open_recording(path), survey(path).live))
        print(f"Reading: {1000 * (time.process_time() - start):.0f} CPU ms for a night's {each} landmarks")

    nights = [invented(rng, each) for _ in range(count)]
    planted = [(row, row + 1) for row in range(0, count - 1, 100)]
    for original, copy in planted:
        nights[copy] = nights[original][: each // 2].copy()
        nights[copy]["rises"] ^= np.packbits(rng.random((each // 2, 128)) < 1 / 8, 1).view("<u2")
    start = time.process_time()
    found = set(same_nights(nights))
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"Matching {count:,} nights: {seconds:.0f} CPU s and {peak:.1f} GB (target: 60 s)")
    print(f"Found {len(found & set(planted))} of {len(planted)} copies, and {len(found - set(planted))} false ones")


if __name__ == "__main__":
    main()
