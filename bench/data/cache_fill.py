"""Filling the cache beside a plain MNE script, per core, and reading it: python -m bench.data.cache_fill"""

import tempfile
import time
from collections import defaultdict
from pathlib import Path

import mne
import numpy as np
import scipy.signal
import sleepecg
from threadpoolctl import threadpool_limits

from pysleep.cohort.scan import scan
from pysleep.data.cache import clear_cache, prepare_cache
from pysleep.data.normaliser import affine
from pysleep.io.modality import MODALITIES
from pysleep.progress import console
from tests.io.physiology import breathing, ecg_of, heartbeats, write_edf

SECONDS, WINDOW = 8 * 3600, 180
RATES = {
    "Omni-Sleep": {"eeg": 100, "eog": 100, "emg": 100, "ecg": 100, "airflow": 10, "thorax": 10, "abdomen": 10},
    "sleep2vec": {"eeg": 128, "eog": 128, "emg": 128, "ecg": 128}
    | dict.fromkeys(("airflow", "belt", "spo2", "ibi", "resp"), 4),
}
CHANNELS = {
    "eeg": ("C4-M1", 256),
    "eog": ("E1-M2", 256),
    "emg": ("Chin", 256),
    "ecg": ("ECG", 256),
    "airflow": ("Airflow", 32),
    "thorax": ("Thorax", 32),
    "abdomen": ("Abdomen", 32),
    "belt": ("Abdomen", 32),
}


def write_night(path, ecg):
    rng = np.random.default_rng(0)
    signals = {label: (rng.normal(0, 30, 600 * 256), 256, "uV", (-500, 500)) for label in ("C4-M1", "E1-M2", "Chin")}
    signals["ECG"] = (ecg, 256, "uV", (-5000, 5000))
    for label in ("Airflow", "Thorax", "Abdomen"):
        signals[label] = (breathing(600, 32) + rng.normal(0, 0.1, 600 * 32), 32, "", (-5, 5))
    signals["SpO2"] = (np.rint(94 + 3 * breathing(600, 1, 0.01)), 1, "%", (0, 255))
    return write_edf(path, {label: (np.tile(x, SECONDS // 600), *rest) for label, (x, *rest) in signals.items()})


def ectopic_ecg():
    """The worst case for IBI: the last minute of sleepecg's sample of MIT-BIH record 208, ten times over."""
    ecg, rate = sleepecg.get_toy_ecg()
    return np.tile(1000 * scipy.signal.resample_poly(ecg[-60 * rate :], 256, rate), 10)


def mne_script(path, rates, out, method):
    """Each rate is read on its own, which spares MNE from upsampling the slow channels."""
    groups, signals = defaultdict(dict), {}
    for name in rates.keys() & CHANNELS.keys():
        groups[CHANNELS[name][1], rates[name]][CHANNELS[name][0]] = name
    for (native, rate), names in groups.items():
        raw = mne.io.read_raw_edf(path, include=list(names), preload=True)
        if "ibi" in rates and "ECG" in names:
            beats = sleepecg.detect_heartbeats(raw.get_data("ECG")[0], native) / native
            signals["ibi"] = np.interp(np.arange(SECONDS * 4) / 4, beats[1:], 1000 * np.diff(beats))
        raw.resample(rate, method=method)
        signals |= zip(map(names.get, raw.ch_names), raw.get_data(), strict=True)
    if "resp" in rates:
        sections = scipy.signal.butter(2, MODALITIES["resp"].band, "bandpass", fs=4, output="sos")
        signals["resp"] = scipy.signal.sosfilt(sections, signals["belt"])
        signals["spo2"] = mne.io.read_raw_edf(path, include=["SpO2"]).get_data()[0].repeat(4)
    arrays = {}
    for name, samples in signals.items():
        epochs = samples.reshape(SECONDS // 30, -1)
        mean, spread = epochs.mean(axis=1, keepdims=True), epochs.std(axis=1)
        arrays[name] = ((epochs - mean) / np.median(spread)).astype(np.float16)
        arrays[f"{name}_statistics"] = np.stack([mean[:, 0], spread, spread > 0])
    np.savez(out, **arrays)


def cpu_seconds(function, repeats, before=lambda: None):
    times = []
    for _ in range(repeats):
        before()
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def load_windows(prepared, count=100):
    """What a training loader does for each window: map the night, copy a span and find its normalisation."""
    buffers = {name: np.empty_like(track.samples[:WINDOW]) for name, track in prepared.open(0).items()}
    for start in np.linspace(0, prepared.epochs[0] - WINDOW, count, dtype=int):
        for name, track in prepared.open(0).items():
            window = track[start : start + WINDOW]
            buffers[name][:] = window.samples
            affine(window, live=True)


def compare(folder, path, rates):
    nights = scan(path)
    ours = cpu_seconds(lambda: prepare_cache(nights, rates, folder, workers=1), 5, lambda: clear_cache(folder))
    fft, polyphase = (
        cpu_seconds(lambda method=method: mne_script(path, rates, folder / "mne.npz", method), 2)
        for method in ("fft", "polyphase")
    )
    prepared = prepare_cache(nights, rates, folder)
    assert all(usable[0] > 0.9 * prepared.epochs[0] for usable in prepared.usable.values())
    opening = cpu_seconds(lambda: [len(prepared.open(0)) for _ in range(1000)], 3) / 1000
    epochs_a_second = 100 * WINDOW / cpu_seconds(lambda: load_windows(prepared), 3)
    return (
        f"{ours:9.3f}{fft:9.2f}{fft / ours:6.1f}x{polyphase:11.2f}{polyphase / ours:6.1f}x"
        f"{opening * 1e6:10.0f}{epochs_a_second:11,.0f}"
    )


def main():
    console.quiet = True
    mne.set_log_level("error")
    print("One simulated 8-hour EDF (4 channels at 256 Hz, 3 at 32 Hz, SpO2), in CPU seconds on one core.")
    print(f"{'signals':12}{'pysleep':>9}{'MNE':>9}{'':7}{'polyphase':>11}{'':7}{'open, us':>10}{'epochs/s':>11}")
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        path = write_night(Path(folder) / "night.edf", ecg_of(heartbeats(600), 600, 256))
        for recipe, rates in RATES.items():
            print(f"{recipe:12}{compare(Path(folder), path, rates)}")
        path = write_night(Path(folder) / "ectopic.edf", ectopic_ecg())
        print(f"{'...ectopic':12}{compare(Path(folder), path, RATES['sleep2vec'])}")
    print(f"{'target':30}{'10x':>7}{'':18}{'1000':>10}{'50,000':>11}")
    print("MNE is its default resampler; polyphase is the same script with method='polyphase'.")
    print("In the ectopic night, a real ECG needs the full beat detector in every epoch.")


if __name__ == "__main__":
    main()
