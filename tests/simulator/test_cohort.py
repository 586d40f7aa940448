import numpy as np
import pandas as pd
import pyedflib
import pytest
import sleepecg
from scipy.signal import welch

from pysleep.errors import InputError
from pysleep.io.recordings.opening import open_recording
from pysleep.simulator import chest, simulate
from pysleep.simulator.physiology import N1, N3, REM, STAGES, WAKE, draw_night, draw_person


def read(path, label):
    with pyedflib.EdfReader(str(path)) as reader:
        index = reader.getSignalLabels().index(label)
        return reader.readSignal(index), int(reader.getSampleFrequency(index))


def night_of(seed, epochs=120, osa=True):
    rng = np.random.default_rng(seed)
    return draw_night(rng, draw_person(rng, osa), epochs)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("cohort"), people=6, hours=1)


def test_sites_differ_in_montage_and_do_not_give_the_diagnosis_away(cohort):
    nights = pd.read_csv(cohort)
    assert nights.subject.nunique() == 6
    assert nights.groupby("site").osa.mean().tolist() == [0.5] * 3
    montages = set()
    for path in nights.path:
        with pyedflib.EdfReader(str(cohort.parent / path)) as reader:
            assert reader.file_duration == 3600
            montages.add(tuple(reader.getSignalLabels()))
    assert len(montages) == 3


def test_short_nights_hold_every_stage_and_never_jump_into_deep_sleep():
    nights = [night_of(seed).stages for seed in range(30)]
    assert np.mean([len(set(stages)) == 5 for stages in nights]) >= 0.9
    assert not any(((stages[1:] == N3) & (stages[:-1] <= N1)).any() for stages in nights)


def test_signals_follow_the_stages(cohort):
    stages = np.array(
        [STAGES.index(name) for name in (cohort.parent / "sim001-night1-hypnogram.txt").read_text().split()]
    )
    eeg, rate = read(cohort.parent / "sim001-night1.edf", "C4-M1")
    hz, power = welch(eeg.reshape(120, -1), rate)
    delta = power[:, hz < 4].sum(axis=1)
    assert np.median(delta[stages == N3]) > 2 * np.median(delta[stages == WAKE])
    tone = read(cohort.parent / "sim001-night1.edf", "Chin")[0].reshape(120, -1).std(axis=1)
    assert np.median(tone[stages == WAKE]) > 1.5 * np.median(tone[stages == REM])


def test_apneas_stop_the_airflow_and_oxygen_falls_after_them(cohort):
    path = cohort.parent / "sim004-night1.edf"
    with pyedflib.EdfReader(str(path)) as reader:
        onsets, durations, texts = reader.readAnnotations()
    assert set(texts) == {"Apnea"}
    (flow, rate), (spo2, _) = read(path, "Airflow"), read(path, "SpO2")
    spans = [(int(a), int(a + d)) for a, d in zip(onsets, durations, strict=True) if a + d < 3580]
    assert np.median([flow[(a + 2) * rate : (b - 2) * rate].std() for a, b in spans]) < 0.5 * flow.std()
    assert np.median([spo2[b + 12] for _, b in spans]) <= np.median(spo2) - 2


def test_a_detector_finds_the_r_peaks():
    night, rng = night_of(0, epochs=10), np.random.default_rng(0)
    breathing = chest.breathe(rng, night, 16)
    beats = chest.heartbeats(rng, night, breathing)
    found = sleepecg.detect_heartbeats(chest.ecg(night, breathing, beats, 128).astype(float), 128) / 128
    assert abs(len(found) - len(beats)) <= 2
    assert np.abs(found[:, None] - beats).min(axis=1).max() < 0.02


def test_site_artefacts_plant_a_hum_and_leave_the_sleep_alone(tmp_path):
    peaks, hypnograms = [], []
    for strength in (0, 3):
        folder = simulate(tmp_path / str(strength), people=1, hours=0.2, site_artefacts=strength).parent
        hz, power = welch(*read(folder / "sim001-night1.edf", "C4-M1"), nperseg=1280)
        band = power[(hz > 19) & (hz < 26)]
        peaks.append(band.max() / np.median(band))
        hypnograms.append((folder / "sim001-night1-hypnogram.txt").read_text())
    assert peaks[0] < 2 < 10 < peaks[1]
    assert hypnograms[0] == hypnograms[1]


def test_the_seed_decides_everything_and_second_nights_differ(tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        simulate(tmp_path / name, people=1, hours=1 / 120, nights_per_person=2, seed=seed)
    a, b, c = ((tmp_path / name / "sim001-night1.edf").read_bytes() for name in "abc")
    assert a == b != c
    assert a != (tmp_path / "a" / "sim001-night2.edf").read_bytes()


def test_nothing_is_overwritten_unasked(tmp_path):
    (tmp_path / "nights.csv").write_text("mine")
    with pytest.raises(InputError, match=r"nights\.csv exists"):
        simulate(tmp_path, people=1, hours=0.1)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert len(pd.read_csv(simulate(tmp_path, people=1, hours=0.1, overwrite=True))) == 1


@pytest.mark.parametrize("bad", [{"people": 0}, {"hours": 0}, {"hours": float("nan")}, {"site_artefacts": -1}])
def test_bad_arguments_are_named(tmp_path, bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        simulate(tmp_path, **bad)


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert simulate("~/psg", people=1, hours=0.05) == tmp_path / "psg/nights.csv"
    assert open_recording("~/psg/sim001-night1.edf").header.duration == 180
