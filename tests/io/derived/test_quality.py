from dataclasses import replace

import numpy as np
import pytest

import pysleep
from pysleep import Modality
from tests.io.physiology import brainwaves, breathing, ecg_of, heartbeats

RATE, EPOCHS = 128, 40
TIME = np.arange(30 * EPOCHS * RATE) / RATE
NOISE = np.random.default_rng(0).normal(size=len(TIME))
FAULTS = {
    "noise": 300 * NOISE,
    "hum": 100 * np.sin(2 * np.pi * 50 * TIME) + NOISE,
    "slow sine": 50 * np.sin(2 * np.pi * 0.7 * TIME) + NOISE,
    "alpha sine": 50 * np.sin(2 * np.pi * 10.1 * TIME) + 10 * NOISE,
    "square": 50 * np.sign(np.sin(2 * np.pi * 1.1 * TIME)) + NOISE,
    "ecg": ecg_of(heartbeats(30 * EPOCHS), 30 * EPOCHS, RATE),
}
EEG = Modality("eeg", rate=100)
RATES = {"eeg": 100, "eog": 100, "emg": 100, "emg_leg": 100, "ecg": 100, "airflow": 4, "thorax": 10, "ppg": 32}


def read(samples, modality, rate=RATE):
    epochs = pysleep.read_signals(pysleep.from_arrays({"x": (samples, rate)}), [modality], {modality.kind[0]: "x"})
    return epochs.signals[modality.name], epochs.valid[modality.name]


@pytest.mark.parametrize("band", [None, (None, None)], ids=["filtered", "as in format 1"])
@pytest.mark.parametrize("gain", [1e-6, 1])
@pytest.mark.parametrize("fault", FAULTS)
def test_what_is_not_eeg_is_invalid(fault, gain, band):
    assert read(gain * FAULTS[fault], Modality("eeg", rate=100, band=band))[1].mean() <= 0.05


@pytest.mark.parametrize(
    ("name", "faults"),
    [
        ("emg", ["alpha sine alone"]),
        ("ecg", ["noise", "hum", "slow sine", "alpha sine", "square"]),
        ("airflow", ["noise", "hum"]),
        ("thorax", ["noise", "hum"]),
        ("ppg", ["noise", "hum"]),
    ],
)
def test_each_other_signal_has_a_rule(name, faults):
    known = FAULTS | {"alpha sine alone": np.sin(2 * np.pi * 12 * TIME)}
    assert max(read(known[fault], Modality(name, rate=RATES[name]))[1].mean() for fault in faults) <= 0.05


def test_drift_is_filtered_out():
    eeg = 20 * brainwaves(np.random.default_rng(0), 30 * EPOCHS, RATE)
    (clean, _), (drifting, valid) = read(eeg, EEG), read(eeg + 141 * np.sin(2 * np.pi * 0.05 * TIME), EEG)
    assert valid.all()
    assert (drifting - clean)[1:].std() < 0.2 * clean.std()


def test_an_apnea_is_no_fault_but_a_sensor_that_stays_quiet_is():
    flow = breathing(30 * EPOCHS, RATE).reshape(EPOCHS, -1)
    flow[5:9] = flow[20:] = 0
    valid = read(flow.ravel() + 0.01 * NOISE, Modality("resp", rate=4))[1]
    assert np.flatnonzero(~valid).tolist() == list(range(25, 40))


def test_a_stuck_or_jumping_oximeter_is_invalid_in_files_and_streams_alike():
    spo2 = np.full((100, 30), 97.0)
    spo2[[3, 20, 70], 9:] = 96
    spo2[80] = np.random.default_rng(0).integers(60, 100, 30)
    modality = Modality("spo2", rate=4)
    valid = read(spo2.ravel(), modality, 1)[1]
    assert np.flatnonzero(~valid).tolist() == [0, 1, 2, *range(50, 70), 80]
    stream = pysleep.SignalStream([pysleep.Channel("SpO2", 1, "%")], [modality])
    pushed = [stream.push({"SpO2": chunk})["spo2"][1] for chunk in np.array_split(spo2.ravel(), 170)]
    np.testing.assert_array_equal(np.concatenate(pushed), valid)


def kept(paths, modality):
    counts = [
        sum(valid.sum() for path in paths for valid in pysleep.read_signals(path, [each], leads).valid.values())
        for leads in [{modality.name: "all"}]
        for each in (modality, replace(modality, quality="none"))
    ]
    return counts[0] / counts[1]


@pytest.mark.filterwarnings("ignore::pysleep.InputWarning")
def test_real_signals_are_kept(real_data):
    exports = [real_data / "formats" / name for name in ("rsleep/subject1.edf", "edfio/short_psg.edf", "mitdb/100.hea")]
    for name, rate in RATES.items():
        assert kept(exports, Modality(name, rate=rate)) >= 0.97, name
    assert kept(sorted(real_data.glob("cohorts/ucddb/*.edf")), EEG) >= 0.97
    assert kept(sorted(real_data.glob("cohorts/oximetry/*.edf"))[::5], Modality("spo2", rate=4)) >= 0.97
