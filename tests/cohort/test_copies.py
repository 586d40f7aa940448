"""A night that was exported twice, cut or processed, is one person's."""

import edfio
import numpy as np
import pandas as pd
import pytest
from scipy import signal

import pysleep
from pysleep import InputError, InputWarning, scan
from pysleep.cache_folder import clear_cache
from pysleep.cohort import landmark_store
from pysleep.cohort.landmarks import LANDMARK, find_landmarks
from pysleep.cohort.matching import same_nights
from pysleep.cohort.ties import subject_groups
from pysleep.inference.subjects import SeenSubjects
from pysleep.io.recordings.opening import open_recording

RATE, SECONDS = 128, 3600


def night(seed):
    return np.random.default_rng(seed).normal(0, 30, RATE * SECONDS)


def export(path, channels, rate=RATE):
    signals = [
        edfio.EdfSignal(samples[: len(samples) // rate * rate], rate, label=label, physical_dimension="uV")
        for label, samples in (channels if isinstance(channels, dict) else {"C4-M1": channels}).items()
    ]
    edfio.Edf(signals).write(path)
    return path


def filtered(samples, rate=RATE):
    return signal.sosfilt(signal.butter(4, [0.5, 20], "band", fs=rate, output="sos"), samples)


CHANGES = {
    "cut within a second": lambda x: (x[round(1234.3 * RATE) :],),
    "end only": lambda x: (x[: 1800 * RATE],),
    "inverted, with another gain": lambda x: (-0.3 * x,),
    "filtered": lambda x: (filtered(x),),
    "resampled": lambda x: (signal.resample_poly(x, 100, RATE), 100),
    "coarse": lambda x: (np.round(x / 10),),
    "beside other channels": lambda x: ({"ECG": night(7), "EEG": x},),
    "everything": lambda x: (-signal.resample_poly(filtered(x), 100, RATE)[77777:], 100),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_copy_is_the_same_subject_and_stays_in_use(tmp_path, change):
    export(tmp_path / "a.edf", night(0))
    export(tmp_path / "b.edf", night(1))
    export(tmp_path / "c.edf", *CHANGES[change](night(0)))
    with pytest.warns(InputWarning, match=r"a\.edf and .*c\.edf: the same night"):
        nights = scan(tmp_path)
    assert list(nights["subject"]) == ["a", "b", "a"] and nights["problem"].isna().all()


def test_any_one_of_the_main_signals_is_enough(tmp_path):
    whole = scan(pysleep.simulate(tmp_path / "psg", people=2, hours=1))
    source = edfio.read_edf(whole["path"][0])
    for kind in ("ecg", "spo2", "airflow"):
        own = source.get_signal(whole[kind][0])
        rate = round(own.sampling_frequency)
        part = scan(export(tmp_path / f"{kind}.edf", {own.label: own.data[317 * rate + rate // 3 :]}, rate))
        assert list(subject_groups(pd.concat([whole, part]))) == [0, 1, 0], kind


@pytest.fixture
def three(tmp_path):
    samples = (night(0), night(1), -filtered(night(0))[99999:])
    return pd.concat([scan(export(tmp_path / f"{name}.edf", each)) for name, each in zip("abc", samples, strict=True)])


def test_a_copy_stays_with_its_night_whatever_the_manifest_says(three):
    assert list(subject_groups(three)) == [0, 1, 0]
    with pytest.raises(InputError, match=r"c\.edf is the same night as .*a\.edf"):
        subject_groups(three, np.array([False, False, True]))


def test_a_large_cohort_is_read_whole_by_its_first_split_and_never_again(three, tmp_path, monkeypatch):
    monkeypatch.setenv("PYSLEEP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(landmark_store, "_QUICK_SAMPLES", 0)
    reads = []
    monkeypatch.setattr(landmark_store, "find_landmarks", lambda *given: reads.append(1) or find_landmarks(*given))
    nights = scan(list(three["path"]))
    assert not reads
    assert [list(subject_groups(nights)) for _ in range(2)] == [[0, 1, 0]] * 2 and len(reads) == 3
    next(tmp_path.rglob("*.landmarks")).write_bytes(b"")
    assert list(subject_groups(nights)) == [0, 1, 0] and len(reads) == 4
    clear_cache()
    assert not list(tmp_path.rglob("*.landmarks"))


def test_landmarks_are_kept_only_in_the_cache_that_was_named(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("PYSLEEP_CACHE", str(tmp_path / "default"))
    monkeypatch.setattr(landmark_store, "_QUICK_SAMPLES", 0)
    nights = scan(pysleep.simulate(tmp_path / "psg", people=3, hours=0.5))
    pysleep.split(nights, cache=tmp_path / "a")
    capfd.readouterr()
    model = pysleep.pretrain(nights, size="tiny", modalities="EEG", steps=1, cache=tmp_path / "b", progress=False)
    assert "copies" not in capfd.readouterr().err
    pysleep.probe(model, nights, "age", folds=3, baselines=False, cache=tmp_path / "c")
    assert {file.parent.parent.name for file in tmp_path.rglob("*.landmarks")} == {"a", "b", "c"}


def test_a_model_knows_its_nights_under_other_ids_and_after_changes(three, tmp_path):
    short = scan(export(tmp_path / "short.edf", night(2)[: 120 * RATE]))
    seen = SeenSubjects.from_json(SeenSubjects().including(pd.concat([three[:1], short])).to_json())
    assert list(seen.knows(pd.concat([three, short]).assign(subject=list("wxyz")))) == [True, False, True, True]
    assert SeenSubjects().including(three[1:2].assign(subject="S007")).count(["s7", "S8"]) == 1


def test_a_model_that_kept_only_ids_still_says_so_after_more_training(three):
    old = SeenSubjects.from_json({"salt": "0", "hashes": ["1"]})
    assert SeenSubjects.from_json(old.including(three.assign(subject="a")).to_json()).has_ids_only
    assert not SeenSubjects().including(three).including(three.assign(subject=list("xyz"))).has_ids_only


@pytest.mark.parametrize("hertz", [0, 0.1, 1, 10, 25, 50, 60])
def test_the_same_test_wave_or_hum_does_not_make_two_nights_one(tmp_path, hertz):
    wave = 200 * np.sin(2 * np.pi * hertz * np.arange(RATE * SECONDS) / RATE)
    pulses = wave * (np.arange(len(wave)) // (20 * RATE) % 2)
    files = [export(tmp_path / f"{n}.edf", (wave, pulses)[n % 2] + night(n) / 100) for n in range(4)]
    assert not same_nights([find_landmarks(open_recording(file), {0}) for file in files])


def test_like_landmarks_count_only_if_they_are_the_same_time_apart():
    rng = np.random.default_rng(0)
    nights = np.zeros((300, 50), LANDMARK)
    nights["second"], nights["rises"] = 200 * np.arange(50), rng.integers(2**16, size=(300, 50, 8))
    nights["rises"][7, :10] = nights["rises"][200, 30:40]
    nights["rises"][8, :10] = nights["rises"][100, 30:40][::-1]
    assert same_nights(list(nights)) == [(7, 200)]


def test_a_crop_by_mne(tmp_path):
    mne = pytest.importorskip("mne")
    raw = mne.io.read_raw_edf(export(tmp_path / "a.edf", night(0)), verbose="error")
    raw.crop(1000, 3000, include_tmax=False).export(tmp_path / "b.edf", verbose="error")
    with pytest.warns(InputWarning, match="the same night"):
        assert list(scan(tmp_path)["subject"]) == ["a", "a"]


@pytest.mark.filterwarnings("ignore:.*the same night")
def test_the_real_cohorts_hold_three_copies_and_no_other_link(real_data):
    nights = pd.concat([scan(file) for file in sorted(real_data.glob("cohorts/*/nights.csv"))])
    names = nights["path"].str.extract(r"(\w+)\.edf")[0]
    groups = subject_groups(pd.DataFrame({"path": nights["path"].tolist(), "subject": range(len(nights))}))
    linked = [sorted(each) for _, each in names.groupby(groups) if len(each) > 1]
    assert sorted(linked) == [["c05", "c06"], ["x22", "x35"], ["x33", "x34"]]
