"""Scan 2,000 eight-hour nights: `python -m bench.cohort.scan`.

The files are sparse: full-sized, with the montage of SHHS, but with samples only in a few records. So the benchmark
needs little disk, and measures a scan whose reads come from memory. A cold network drive adds its latency.
"""

import argparse
import tempfile
import time
from pathlib import Path

import edfio
import mne
import numpy as np
from rich.console import Console
from rich.table import Table

import pysleep

RATES = {
    **{"SaO2": 1, "H.R.": 1, "EEG(sec)": 125, "ECG": 125, "EMG": 125, "EOG(L)": 50, "EOG(R)": 50, "EEG": 125},
    **{"THOR RES": 10, "ABDO RES": 10, "POSITION": 1, "LIGHT": 1, "NEW AIR": 10, "AIRFLOW": 10, "OX stat": 1},
}
EPOCHS = 960
TARGET_SECONDS = 5


def write_cohort(root, nights):
    signals = [
        edfio.EdfSignal(np.zeros(rate), rate, label=label, physical_range=(0, 100)) for label, rate in RATES.items()
    ]
    header = bytearray(edfio.Edf(signals).to_bytes()[: 256 * (len(RATES) + 1)])
    header[236:244] = f"{30 * EPOCHS:<8}".encode()
    epoch_bytes = 2 * 30 * sum(RATES.values())
    stages = "".join(f"<SleepStage>{code}</SleepStage>" for code in np.resize([0, 1, 2, 3, 5], EPOCHS))
    scoring = f"<CMPStudyConfig><EpochLength>30</EpochLength><SleepStages>{stages}</SleepStages></CMPStudyConfig>"
    rng = np.random.default_rng(0)
    for night in range(nights):
        visit = f"shhs{night % 2 + 1}"
        name = f"{visit}-{200001 + night // 2}"
        edf = root / "polysomnography/edfs" / visit / f"{name}.edf"
        xml = root / "polysomnography/annotations-events-profusion" / visit / f"{name}-profusion.xml"
        for path in (edf, xml):
            path.parent.mkdir(parents=True, exist_ok=True)
        xml.write_text(scoring)
        with edf.open("wb") as file:
            file.write(header)
            for epoch in (EPOCHS // 4, EPOCHS // 2, 3 * EPOCHS // 4):
                file.seek(len(header) + epoch * epoch_bytes)
                file.write(rng.bytes(epoch_bytes))
            file.truncate(len(header) + EPOCHS * epoch_bytes)


def timed(function):
    wall, cpu = time.perf_counter(), time.process_time()
    result = function()
    return result, time.perf_counter() - wall, time.process_time() - cpu


def mne_look(path):
    """What a script would do for the same facts: the header, and three epochs to see what is flat."""
    raw = mne.io.read_raw_edf(path, verbose="error")
    samples = round(30 * raw.info["sfreq"])
    with mne.utils.use_log_level("error"):
        return [raw.get_data(start=at * samples, stop=(at + 1) * samples).std(axis=1) for at in (240, 480, 720)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=2000)
    count = parser.parse_args().nights
    scan = pysleep.scan
    table = Table(f"{count} nights", "wall s", "CPU s", "ms a night", "target")

    def report(name, wall, cpu, target=""):
        table.add_row(name, f"{wall:.2f}", f"{cpu:.2f}", f"{1000 * wall / count:.2f}", target)

    with tempfile.TemporaryDirectory() as folder:
        write_cohort(Path(folder), count)
        nights, *times = timed(lambda: scan(folder, progress=False))
        assert nights["hypnogram"].count() == count and nights["subject"].nunique() == (count + 1) // 2
        assert nights[["problem", "scoring_problem"]].isna().all(axis=None)
        report("scan of the folder", *times, f"{TARGET_SECONDS} s for 2,000")
        report("scan of its own table", *timed(lambda: scan(nights, progress=False))[1:])
        paths = nights["path"][:50]
        mne_look(paths[0])
        _, *times = timed(lambda: [mne_look(path) for path in paths])
        report(f"MNE, scaled from {len(paths)}", *(seconds * count / len(paths) for seconds in times))
    Console().print(table)


if __name__ == "__main__":
    main()
