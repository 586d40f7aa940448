"""What faults added to real nights do to a stager and an apnea model, and how much real signal the rules keep.

python -m bench.inference.faults DATA [--model FOLDER]

DATA has cohorts/ucddb, cohorts/oximetry and formats/, as for the tests. Without --model, the default one is pretrained.
"""

import argparse
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import wfdb
from scipy.signal import butter, resample_poly, sosfilt

import pysleep

RATE, RMS = 128, 20  # UCDDB's unit is unknown, so a night is scaled to a median of 20 microvolts
EXPORTS = ("rsleep/subject1.edf", "edfio/short_psg.edf", "pyedflib/test_utf8.edf", "mitdb/100.hea")
RATES = {"eeg": 100, "eog": 100, "emg": 100, "emg_leg": 100, "ecg": 100, "airflow": 4, "thorax": 4, "ppg": 32}
rng = np.random.default_rng(0)


def stages(stager, epochs):
    try:
        return stager.predict(pysleep.from_arrays({"EEG": (epochs.ravel(), RATE)})).stages
    except pysleep.InputError:  # nothing was usable
        return np.full(len(epochs), -1)


def faults(eeg, truth):
    """Each fault's name, its epochs, and where among them and among the clean night's the untouched ones lie."""
    half, wake, everything = len(eeg) // 2, eeg[(truth == 0) & np.isfinite(eeg).all(1)], slice(None)
    drift = sosfilt(butter(4, 0.1, fs=RATE, output="sos"), rng.normal(size=eeg.size)).reshape(eeg.shape)
    for size in (30, 100, 300):
        yield f"drift of {size} uV", eeg + drift * size / drift.std(), everything, everything
    for size in (30, 300, 3000):
        noise = rng.normal(0, size, eeg[half:].shape)
        yield f"second half is {size} uV of noise", np.vstack([eeg[:half], noise]), slice(half), slice(half)
    for gain in (0.5, 2, 4):
        before = gain * wake[np.arange(17 * 120) % len(wake)]
        yield f"17 h of wake at {gain}x before", np.vstack([before, eeg]), slice(len(before), None), everything


def impostors(data):
    time = np.arange(1800 * RATE) / RATE
    floor = rng.normal(size=len(time))
    yield "white noise", 30 * floor
    yield "hum", 100 * np.sin(2 * np.pi * 50 * time) + floor
    for hertz in (1.1, 10):
        yield f"{hertz} Hz sine", 50 * np.sin(2 * np.pi * hertz * time) + floor
    yield "square wave", 50 * np.sign(np.sin(2 * np.pi * 1.1 * time)) + floor
    yield "ECG", resample_poly(wfdb.rdrecord(str(data / "formats/mitdb/100")).p_signal[:, 0], 16, 45)[: len(time)]


def valid_epochs(recordings, modality, lead="all"):
    read = [pysleep.read_signals(each, [modality], {modality.name: lead}) for each in recordings]
    return sum(int(valid.sum()) for each in read for valid in each.valid.values())


def show_rules(data):
    real = {("exports", name): [data / "formats" / file for file in EXPORTS] for name in RATES}
    for cohort, name in (("ucddb", "eeg"), ("oximetry", "spo2"), ("oximetry", "ibi")):
        real[cohort, name] = sorted(data.glob(f"cohorts/{cohort}/*.edf"))
    for (source, name), paths in real.items():
        modality = pysleep.Modality(name, rate=RATES.get(name, 4))
        total = valid_epochs(paths, replace(modality, quality="none"))
        print(f"real {name} of {source}: {valid_epochs(paths, modality) / total:.1%} of {total} epochs kept")
    for fault, samples in impostors(data):
        night = [pysleep.from_arrays({"x": (samples, RATE)})]
        passed = {
            name: valid_epochs(night, pysleep.Modality(name, rate=rate), "x") / 60 for name, rate in RATES.items()
        }
        print(f"{fault} passes as:", ", ".join(f"{name} {share:.0%}" for name, share in passed.items()))


def show_stager(data, model):
    nights = pysleep.scan(data / "cohorts/ucddb")
    whole = nights["subject"].isin(["018", "022"])
    model = pysleep.load(model) if model else pysleep.pretrain(nights, progress=False)
    options = {"baselines": False, "progress": False}
    print(f"clean, each from the other: kappa {pysleep.probe(model, nights[whole], **options).metrics['kappa']:.3f}")
    stager = pysleep.probe(model, nights[whole], test=nights[~whole], **options).model
    for row in nights[whole].itertuples():
        read, truth = (
            pysleep.read_epochs(row.path, {"EEG": RATE}),
            pysleep.read_hypnogram(row.hypnogram, row.path, "ucddb"),
        )
        eeg = np.where(read.valid["EEG"][:, None], read.signals["EEG"], np.nan)
        eeg *= RMS / np.nanmedian(eeg.std(1))
        clean = stages(stager, eeg)
        for fault, epochs, there, here in faults(eeg, truth.stages):
            kept = (stages(stager, epochs)[there] == clean[here])[clean[here] >= 0].mean()
            print(f"{row.subject}, {fault}: {kept:.0%} of clean epochs keep their stage")
    flagged = sum(bool(stager.predict(row).attrs["unfamiliar"]) for row in nights[~whole].itertuples())
    print(f"flagged as unfamiliar: {flagged} of the other {(~whole).sum()} people")
    for file in EXPORTS[:3]:
        result = stager.predict(data / "formats" / file)
        print(f"{file}: {result}; unfamiliar: {result.attrs['unfamiliar']}")


def show_stuck_oximeter(data):
    nights = pysleep.scan(data / "cohorts/oximetry")
    train, test = pysleep.split(nights, test_size=8, stratify="osa")
    model = pysleep.pretrain(train, steps=100, progress=False)
    model = pysleep.probe(model, train, "event:Apnea", test=test, baselines=False, progress=False).model
    row = max(test.itertuples(), key=lambda row: model.predict(row)["detected"].sum())
    read = pysleep.read_epochs(row.path, {row.ibi: pysleep.Signal(row.ibi, step=True)}).signals[row.ibi]
    stuck = model.predict(pysleep.from_arrays({"IBI": (read.ravel(), 4), "SpO2": (np.full(30 * len(read), 97), 1)}))
    counts = [each["detected"].sum() for each in (model.predict(row), model.predict(row, "ibi"), stuck)]
    print("apnea epochs: {} from both signals, {} from IBI, {} with SpO2 stuck;".format(*counts), stuck.attrs["usable"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    show_rules(options.data)
    show_stager(options.data, options.model)
    show_stuck_oximeter(options.data)


if __name__ == "__main__":
    main()
