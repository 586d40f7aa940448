"""The public cohorts' own files, against an independent reading of each."""

import csv
import datetime
import json
import warnings

import mne
import numpy as np
import pandas as pd
import pytest
import wfdb

from pysleep.errors import InputError, InputWarning
from pysleep.hypnogram.reading import read_events, read_hypnogram
from tests.hypnogram.files import recording, words

EDF_STAGES = {"W": 0, "1": 1, "N1": 1, "2": 2, "N2": 2, "3": 3, "4": 3, "N3": 3, "R": 4}


@pytest.fixture
def annotations(real_data):
    return real_data / "annotations"


def test_sleep_edf_and_hmc_agree_with_mne(annotations):
    paths = sorted(annotations.glob("*/*.edf"))
    assert len(paths) > 10
    for path in paths:
        expected = {}
        notes = mne.read_annotations(path)
        for onset, duration, text in zip(notes.onset, notes.duration, notes.description, strict=True):
            for epoch in range(round(onset / 30), round((onset + duration) / 30)):
                expected[epoch] = EDF_STAGES.get(text.removeprefix("Sleep stage "), -1)
        assert read_hypnogram(path).stages.tolist() == [expected.get(epoch, -1) for epoch in range(max(expected) + 1)]


def test_hmc_lights_are_events(annotations):
    events = read_events(annotations / "hmc/SN001_sleepscoring.edf")
    assert events["name"].tolist() == ["Lights off", "Lights on"]
    assert events["onset"][0] == 33.43


def test_a_whole_night_is_cut_to_the_start_of_its_recording(annotations, real_data):
    with pytest.warns(InputWarning, match="is cut"):
        hypnogram = read_hypnogram(
            annotations / "sleep-edf/SC4001EC-Hypnogram.edf", real_data / "formats/edfio/short_psg.edf"
        )
    assert hypnogram.stages.tolist() == [0] * 10
    assert hypnogram.start_time == datetime.time(16, 13)


def test_another_nights_scoring_is_refused(annotations, real_data):
    with pytest.raises(InputError, match="date and time lie outside"):
        read_hypnogram(annotations / "sleep-edf/SC4002EC-Hypnogram.edf", real_data / "formats/edfio/short_psg.edf")


def test_stages_in_the_files_with_quirks(real_data):
    cases = [case for case in json.loads((real_data / "quirks/cases.json").read_text())["cases"] if "stages" in case]
    assert len(cases) >= 6
    for case in cases:
        path = real_data / "quirks" / case["file"]
        with warnings.catch_warnings(action="ignore" if "warning" in case else "error"):
            for signals in (None, real_data / "quirks/clean.edf" if case["expected"] == "refuses" else path):
                stages = words(read_hypnogram(path, signals)).replace("REM", "R").split()
                assert stages == case["stages"] + ["?"] * (len(stages) - len(case["stages"])), case["file"]


def test_cinc_stages_keep_their_place(annotations):
    path = annotations / "cinc2018/tr03-0005.arousal"
    notes = wfdb.read_annotations(path)
    by_sample = np.full(5_147_000, -1, dtype=np.int8)
    for sample, note in zip(notes.sample, notes.aux_note, strict=True):
        if note in EDF_STAGES:
            by_sample[sample:] = EDF_STAGES[note]
    stages = read_hypnogram(path, recording(5_147_000 / 6000)).stages
    np.testing.assert_array_equal(stages, by_sample[3000::6000][:857])
    assert stages[:13].tolist() == [-1] * 12 + [0]
    np.testing.assert_array_equal(read_hypnogram(path).stages, stages)

    events = read_events(path)
    assert len(events) == sum(note.startswith("(") for note in notes.aux_note)
    assert events.iloc[0].tolist() == [124524 / 200, pytest.approx(15.4), "resp_centralapnea"]


@pytest.mark.parametrize("name", ["nfle1", "nfle5", "nfle10", "nfle23"])
def test_remlogic_stages_lie_at_their_clock_times(annotations, name):
    path = annotations / "cap" / f"{name}.txt"
    rows = [line.split("\t")[-4:-1] for line in path.read_text().splitlines()[22:]]
    codes = {"SLEEP-S0": 0, "SLEEP-S1": 1, "SLEEP-S2": 2, "SLEEP-S3": 3, "SLEEP-S4": 3, "SLEEP-REM": 4}
    first = pd.Timestamp(rows[0][0])
    expected = {(pd.Timestamp(time) - first).seconds // 30: codes[event] for time, event, _ in rows if event in codes}
    expected = [expected.get(epoch, -1) for epoch in range(max(expected) + 1)]
    assert read_hypnogram(path).stages.tolist() == expected

    early = recording(len(expected) + 25, str((first - pd.Timedelta(minutes=10)).time()))
    assert read_hypnogram(path, early).stages.tolist() == [-1] * 20 + expected + [-1] * 5
    events = read_events(path, early)
    assert set(events["name"]) == {"MCAP-A1", "MCAP-A2", "MCAP-A3"}
    onsets = [600 + (pd.Timestamp(time) - first).seconds for time, event, _ in rows if event not in codes]
    assert events["onset"].tolist() == onsets


@pytest.mark.parametrize("name", ["noxturnal_events_example_unicode", "noxturnal_events_example_unicode_2"])
def test_noxturnal_needs_its_word_for_wake(annotations, name):
    path = annotations / "noxturnal" / f"{name}.csv"
    with pytest.raises(InputError, match=r"'Éveil' fills epochs.*codes="):
        read_hypnogram(path)
    codes = {"Éveil": 0, "N1": 1, "N2": 2, "N3": 3, "REM": 4}
    rows = list(csv.reader(path.read_text(encoding="utf-16").splitlines()))[2:]
    staged = [row for row in rows if row[2] in codes]
    times = pd.to_datetime([row[0] for row in staged], dayfirst=True)
    epochs = (times - times[0]).seconds // 30
    expected = np.full(epochs[-1] + 1, -1)
    expected[epochs] = [codes[row[2]] for row in staged]
    np.testing.assert_array_equal(read_hypnogram(path, codes={"Éveil": "W"}).stages, expected)
    assert read_events(path, codes="Éveil=W")["name"].tolist() == [row[2] for row in rows if row[2] not in codes]


def test_bids_needs_a_column_and_its_codes(annotations):
    path = annotations / "bids/sub-1_task-Sleep_acq-psg_events.tsv"
    with pytest.raises(InputError, match="'stage_hum', 'stage_ai'"):
        read_hypnogram(path)
    with pytest.raises(InputError, match="0, 1, 2, 3, 4, 8 do not fit the table 'yasa'"):
        read_hypnogram(path, column="stage_hum", codes="yasa")
    table = pd.read_csv(path, sep="\t")
    human = read_hypnogram(path, column="stage_hum", codes="0=W, 1=N1, 2=N2, 3=N3, 4=REM, 8=?")
    assert human.stages.tolist() == table["stage_hum"].replace(8, -1).tolist()
    assert read_hypnogram(path, column="stage_ai", codes="yasa").stages.tolist() == table["stage_ai"].tolist()
    assert read_events(path).empty


def test_yasa_lists(annotations):
    path = annotations / "yasa/data_full_6hrs_100Hz_hypno_30s.txt"
    np.testing.assert_array_equal(read_hypnogram(path, codes="yasa").stages, np.loadtxt(path))
    path = annotations / "yasa/sub-02_hypno_30s.txt"
    assert read_hypnogram(path).stages.tolist() == [EDF_STAGES[name] for name in path.read_text().split()]


def test_ucddb_codes(real_data):
    path = real_data / "cohorts/ucddb/ucddb018_stage.txt"
    stages = read_hypnogram(path, path.with_name("ucddb018.edf"), "ucddb").stages
    expected = np.array([0, 4, 1, 2, 3, 3, -1, -1, -1])[np.loadtxt(path, dtype=int)]
    np.testing.assert_array_equal(stages, expected[: len(stages)])
    assert len(expected) - len(stages) in (0, 1)


def test_events_inside_a_recording(real_data):
    path = real_data / "cohorts/oximetry/C1.edf"
    events = read_events(path, path)
    assert events["onset"].tolist() == mne.read_annotations(path).onset.tolist()
    with pytest.raises(InputError, match="holds no sleep stages"):
        read_hypnogram(path)
