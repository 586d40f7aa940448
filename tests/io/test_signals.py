import numpy as np
import pytest

from pysleep.errors import InputError, InputWarning
from pysleep.io.recordings.edf import Signal, read_epochs
from pysleep.io.signals import read_signals
from tests.io.physiology import breathing, heartbeats, polysomnogram, true_intervals, write_edf


@pytest.fixture
def read(tmp_path):
    return lambda signals, rates, **options: read_signals(write_edf(tmp_path / "a.edf", signals), rates, **options)


def test_present_signals_are_read_by_name_and_absent_ones_left_out(tmp_path):
    path = write_edf(tmp_path / "a.edf", polysomnogram())
    night = read_signals(path, {"eeg": 100, "eog": 100, "belt": 4, "ibi": 4, "airflow": 4})
    assert list(night.signals) == list(night.valid) == ["eeg", "belt", "ibi"]
    with pytest.warns(InputWarning, match="'Thorax' has no unit"):
        direct = read_epochs(path, {"eeg": Signal("C4", "M1", 100), "belt": Signal("Thorax", rate=4)})
    np.testing.assert_array_equal(night.signals["eeg"], direct.signals["eeg"])
    np.testing.assert_array_equal(night.signals["belt"], direct.signals["belt"])
    assert np.median(abs(night.signals["ibi"] - true_intervals(heartbeats(240), 8))) < 1


def test_an_unknown_unit_is_told_where_it_matters(read):
    signals = polysomnogram(30)
    signals["M1"] = (signals["M1"][0], 200, "", (-1, 1))
    with pytest.warns(InputWarning, match="'M1' has no unit"):
        read(signals, {"eeg": 100}, overrides={"eeg": "C4 - M1"})


def test_overrides_choose_and_switch_off_channels(read):
    night = read(polysomnogram(), {"eeg": 200, "ibi": 4}, overrides={"eeg": "M1", "ecg": None})
    assert list(night.signals) == ["eeg"]
    assert night.signals["eeg"].std() == pytest.approx(10, rel=0.05)


@pytest.mark.parametrize(
    ("rates", "message"),
    [
        ({"egg": 100}, "no signal 'egg'"),
        ({"eeg": 0}, "whole number"),
        ({"eeg": 0.11}, "0.11"),
        ({"resp": 0.1}, "of 0.1 Hz"),
    ],
)
def test_bad_requests_are_named(read, rates, message):
    with pytest.raises(InputError, match=message):
        read(polysomnogram(30), rates)


@pytest.mark.parametrize(
    ("size", "unit", "top"),
    [(1, "%", 100), (1, "", 127), (0.01, "", 1), (0.01, "%", 1), (0.01, "", 100), (1, "mV", 100)],
)
def test_spo2_is_in_percent_however_it_was_stored(read, size, unit, top):
    percent = np.repeat([100.0, 96, 88, 62], 30)
    night = read({"SpO2": (percent * size, 1, unit, (0, top))}, {"spo2": 4})
    assert night.valid["spo2"].all()
    np.testing.assert_allclose(night.signals["spo2"].ravel(), percent.repeat(4), atol=0.1)


@pytest.mark.parametrize(("size", "unit"), [(1, "ms"), (1, ""), (0.001, "s"), (0.001, ""), (0.001, "ms")])
def test_recorded_ibi_is_in_milliseconds_and_preferred_to_the_ecg(read, size, unit):
    milliseconds = 700 + 100 * breathing(60, 4)
    signals = polysomnogram(60) | {"IBI": (milliseconds * size, 4, unit, (0, 3000 * size))}
    np.testing.assert_allclose(read(signals, {"ibi": 4}).signals["ibi"].ravel(), milliseconds, atol=0.1)


@pytest.mark.parametrize("rate", [1, 4, 25, 200])
@pytest.mark.parametrize("no_reading", [0, 1, 127])
@pytest.mark.parametrize("unit", ["%", ""])
def test_spo2_dropouts_never_become_desaturations(read, rate, no_reading, unit):
    spo2 = np.full((5, 30 * rate), 96.0)
    spo2[0, 0] = spo2[1, 7 * rate : 9 * rate + 1] = spo2[2, 10 * rate : 15 * rate] = spo2[3] = no_reading
    night = read({"SpO2": (spo2.ravel(), rate, unit, (0, 255))}, {"spo2": 1})
    assert night.valid["spo2"].tolist() == [True, True, False, False, True]
    np.testing.assert_allclose(night.signals["spo2"][[0, 1, 4]], 96, atol=0.01)


def test_the_ramp_into_a_dropout_goes_with_it(read):
    spo2 = np.interp(np.arange(6000) / 200, [9, 10, 11, 12], [96, 0, 0, 96])
    np.testing.assert_allclose(read({"SpO2": (spo2, 200, "%", (0, 100))}, {"spo2": 4}).signals["spo2"], 96, atol=0.01)


def test_real_oximetry_keeps_its_readings_and_loses_its_zeros(real_data):
    path = real_data / "cohorts" / "oximetry" / "C11.edf"
    stored, night = read_epochs(path, {"SpO2": 1, "IBI": 4}), read_signals(path, {"spo2": 1, "ibi": 4})
    assert night.valid["spo2"].mean() > 0.97
    assert night.signals["spo2"][night.valid["spo2"]].min() > 20
    np.testing.assert_allclose(night.signals["ibi"][night.valid["ibi"]], stored.signals["IBI"][night.valid["ibi"]])


def peak_hertz(epochs):
    return abs(np.fft.rfft(epochs.ravel())).argmax() / (30 * len(epochs))


@pytest.mark.parametrize(
    ("dead", "belt", "resp"), [((), 0.2, 0.2), (("Abdomen",), 0.25, 0.25), (("Abdomen", "Thorax"), None, 0.3)]
)
def test_belt_and_resp_take_the_best_source_that_works(read, dead, belt, resp):
    sources = {"Abdomen": 0.2, "Thorax": 0.25, "Airflow": 0.3}
    signals = {name: (breathing(120, 16, hz) * (name not in dead), 16, "", (-2, 2)) for name, hz in sources.items()}
    night = read(signals, {"belt": 4, "resp": 4})
    assert peak_hertz(night.signals["resp"]) == resp
    assert peak_hertz(night.signals["belt"]) == belt if belt else not night.valid["belt"].any()


def test_resp_keeps_breaths_and_pauses_and_loses_drift(read):
    belt = breathing(300, 16)
    belt[150 * 16 : 210 * 16] *= 0.02
    night = read({"Thorax": (belt + 50 + 5 * breathing(300, 16, 0.002), 16, "", (-100, 100))}, {"resp": 4})
    size = np.sqrt(2 * np.mean(night.signals["resp"] ** 2, axis=1))
    np.testing.assert_allclose(size[[0, 1, 2, 3, 4, 8, 9]], 1, atol=0.1)
    assert size[6] < 0.05


def test_an_ecg_too_slow_to_time_beats_gives_no_ibi(read):
    signals = {"ECG": (breathing(60, 50, 1), 50, "mV", (-2, 2))}
    assert not read(signals, {"ibi": 4}, overrides={"ecg": "ECG"}).signals
