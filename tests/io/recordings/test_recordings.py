import datetime
import shutil
from fractions import Fraction

import mne
import numpy as np
import pytest
import wfdb

from pysleep.errors import InputError
from pysleep.io.recordings import array_recording
from pysleep.io.recordings.edf import Signal
from pysleep.io.recordings.opening import open_recording, source_files
from pysleep.io.signals import read_signals
from tests.io.physiology import ecg_of, heartbeats, write_edf

SECONDS, RATE = 400, 200
LIMITS = (-32768, 32767)
WANTED = {"eeg": Signal("C4", "M1", 100), "ECG": 128, "spo2": Signal(3, rate=1, step=True), "native": Signal("C4")}


@pytest.fixture(scope="module")
def digital():
    rng = np.random.default_rng(0)
    columns = [*rng.normal(0, 30, (2, SECONDS * RATE)), ecg_of(heartbeats(SECONDS), SECONDS, RATE)]
    samples = np.rint([*columns, np.full(SECONDS * RATE, 96)]).astype(np.int16)
    samples[2, 60 * RATE : 90 * RATE] = 7
    return dict(zip(["C4", "M1", "ECG", "SaO2"], samples, strict=True))


@pytest.fixture
def edf(tmp_path, digital):
    signals = {label: (x, RATE, "%" if label == "SaO2" else "uV", LIMITS) for label, x in digital.items()}
    return write_edf(tmp_path / "night.edf", signals, starttime=datetime.time(22, 30))


def write_wfdb(folder, digital):
    wfdb.write_signals(
        folder / "night",
        np.stack(list(digital.values()), axis=1),
        fs=RATE,
        kind="digital",
        missing="none",
        formats=["16"] * 4,
        channel_names=list(digital),
        units=["uV", "uV", "mV", "%"],
        adc_gain=[1, 1, 1000, 1],
        baseline=[0] * 4,
        base_time=datetime.time(22, 30),
    )
    return folder / "night.hea"


@pytest.fixture(params=["wfdb", "raw"])
def other(request, tmp_path, digital, edf, monkeypatch):
    monkeypatch.setattr(array_recording, "_BLOCK_SECONDS", 77)
    return write_wfdb(tmp_path, digital) if request.param == "wfdb" else mne.io.read_raw_edf(edf, verbose="error")


@pytest.mark.parametrize(("start", "stop"), [(0, None), (6, 8), (12, 99), (50, None)])
def test_other_formats_give_what_edf_gives(edf, other, start, stop):
    expected = open_recording(edf).read_epochs(WANTED)
    result = open_recording(other).read_epochs(WANTED, start=start, stop=stop)
    for name in WANTED:
        np.testing.assert_array_equal(result.valid[name], expected.valid[name][start:stop])
        np.testing.assert_allclose(result.signals[name], expected.signals[name][start:stop], atol=2e-3)
    assert not expected.valid["ECG"][2]


def test_other_formats_give_the_same_header_and_named_signals(edf, other):
    header = open_recording(other).header
    assert (header.duration, header.start_time) == (SECONDS, datetime.time(22, 30))
    rates = {"eeg": 100, "spo2": 4, "ibi": 4}
    expected, result = read_signals(edf, rates), read_signals(other, rates)
    for name in rates:
        assert result.valid[name].sum() >= 12
        np.testing.assert_allclose(result.signals[name], expected.signals[name], atol=0.01)


def test_a_missing_channel_is_named(other):
    with pytest.raises(InputError, match=r"night.*no channel 'Fz'"):
        open_recording(other).read_epochs({"Fz": 100})


@pytest.mark.parametrize(("code", "samples"), [(-32768, 1), (32767, 20 * RATE), (-32767, 20 * RATE)])
def test_wfdb_gaps_and_railing_are_invalid(tmp_path, digital, code, samples):
    ecg = digital["ECG"].copy()
    ecg[120 * RATE : 120 * RATE + samples] = code
    path = write_wfdb(tmp_path, digital)
    np.stack(list((digital | {"ECG": ecg}).values()), axis=1).tofile(path.with_suffix(".dat"))
    valid = open_recording(path).read_epochs({"ECG": 100}).valid["ECG"]
    assert np.flatnonzero(~valid).tolist() == [2, 4]


def test_a_cinc_2018_header_reads_its_mat_file(real_data, tmp_path):
    path = tmp_path / "tr03-0005.hea"
    text = (real_data / "annotations" / "cinc2018" / path.name).read_text()
    path.write_text(text.replace("5147000", "12000"))
    samples = np.random.default_rng(0).integers(-100, 100, (12000, 13), dtype="<i2")
    samples[:, 11] = 30496
    path.with_suffix(".mat").write_bytes(bytes(24) + samples.tobytes())
    night = read_signals(path, {"eeg": 200, "ecg": 200, "spo2": 1})
    np.testing.assert_allclose(night.signals["eeg"].ravel(), samples[:, 3], atol=1e-3)
    np.testing.assert_allclose(night.signals["ecg"].ravel(), samples[:, 12], atol=1e-3)
    np.testing.assert_allclose(night.signals["spo2"], 96.535, atol=1e-2)
    assert source_files(path) == [path, path.with_suffix(".mat")]


@pytest.mark.parametrize("damage", ["no signal file", "short signal file", "empty header", "prose", "no lines"])
def test_a_damaged_wfdb_record_is_bad_input(tmp_path, digital, damage):
    header = write_wfdb(tmp_path, digital)
    {
        "no signal file": header.with_suffix(".dat").unlink,
        "short signal file": lambda: header.with_suffix(".dat").write_bytes(bytes(1000)),
        "empty header": lambda: header.write_text(""),
        "prose": lambda: header.write_text("<html>Not found</html>"),
        "no lines": lambda: header.write_text("night 4 200 80000\n"),
    }[damage]()
    with pytest.raises(InputError, match=r"night\.hea"):
        open_recording(header).read_epochs({"C4": 100})


def test_an_uncalibrated_wfdb_signal_has_no_unit(tmp_path, digital):
    header = write_wfdb(tmp_path, digital)
    header.write_text(f"night 4 {RATE} {SECONDS * RATE}\n" + "night.dat 16 0 16 0 0 0 0 C4\n" * 4)
    recording = open_recording(header)
    assert recording.header.channels[0].unit == ""
    samples = recording.read_epochs({"C4": RATE}).signals["C4"].ravel()
    np.testing.assert_allclose(samples, digital["C4"][: len(samples)] / 200, atol=1e-6)


def test_a_wfdb_path_that_looks_like_a_url_is_a_local_path(tmp_path, digital, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "memory:" / "psg").mkdir(parents=True)
    write_wfdb(tmp_path / "memory:" / "psg", digital)
    assert open_recording("memory://psg/night.hea").header.duration == SECONDS
    shutil.move(tmp_path / "memory:", tmp_path / "a::memory:")
    with pytest.raises(InputError, match="cannot hold '::'"):
        open_recording("a::memory://psg/night.hea")


def test_a_cropped_raw_keeps_its_clock_its_gaps_and_its_bad_channels(edf):
    raw = mne.io.read_raw_edf(edf, preload=True, verbose="error")
    raw.annotations.append(150, 30, "BAD_ACQ_SKIP")
    raw.info["bads"] = ["M1"]
    recording = open_recording(raw.crop(90))
    assert recording.header.start_time == datetime.time(22, 31, 30)
    night = recording.read_epochs({"C4": 100, "M1": 100})
    assert np.flatnonzero(~night.valid["C4"]).tolist() == [2]
    assert not night.valid["M1"].any()
    assert np.isfinite(raw.get_data()).all()


def test_a_span_of_a_raw_at_a_rate_that_is_no_whole_number_equals_the_whole():
    samples = np.random.default_rng(0).normal(0, 3e-5, (1, 100_000))
    recording = open_recording(mne.io.RawArray(samples, mne.create_info(["Cz"], 1000 / 7, "eeg"), verbose="error"))
    assert recording.header.channels[0].rate == Fraction(1000, 7)
    whole, span = recording.read_epochs({"Cz": 100}), recording.read_epochs({"Cz": 100}, start=13, stop=15)
    np.testing.assert_allclose(span.signals["Cz"], whole.signals["Cz"][13:15], atol=1e-4)


def test_anything_else_is_refused():
    with pytest.raises(InputError, match="not a ndarray"):
        open_recording(np.zeros(3))
