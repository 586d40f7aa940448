"""Writes small recordings for the C++ programs here: python -m tests.csrc.write_samples FOLDER"""

import sys
from pathlib import Path

from tests.io.edf_files import Stored, annotation_signal, noise, sine, write_edf


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    write_edf(folder / "sine.edf", [Stored("EEG", sine(range(120), 256), physical=(-327.68, 327.67))])
    signals = [Stored("C4", noise(8, 64)), Stored("M1", noise(8, 64), "mV", (1, -1)), Stored("SpO2", noise(8, 1), "%")]
    notes = annotation_signal([b"+1.5\x152\x14Snore\x14\0"] * 8)
    write_edf(folder / "plain.edf", signals, 1.001, recording="Startdate 02-MAR-2021 X")
    write_edf(folder / "gaps.edf", signals, onsets=[0.5, 1.5, 2.5, 7, 8, 8.5, 20, 21])
    write_edf(folder / "fast.bdf", signals, 0.25, onsets=[i / 4 for i in range(8)], sample_bytes=3)
    write_edf(folder / "notes.edf", [annotation_signal([b"+%d\x14\x14\0" % i for i in range(8)]), notes, signals[2]])
    write_edf(folder / "hypnogram.edf", [notes], 0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
