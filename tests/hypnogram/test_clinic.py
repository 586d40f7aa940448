"""What a clinic takes away: a night from lights off to lights on, epochs to review, and whole events."""

import datetime

import edfio
import numpy as np
import pandas as pd
import pytest

import pysleep
from pysleep import Events, Hypnogram, InputError, read_events, read_hypnogram
from tests.inference.examples import APNEA, model_of

START = datetime.time(23, 58)
STAGES = [0, 0, 0, 2, 0, 2, 4, 0, 0, 0]


@pytest.fixture
def recording(tmp_path):
    signal = edfio.EdfSignal(np.arange(300.0), 1, label="SpO2")
    edfio.Edf([signal], starttime=START).write(tmp_path / "night.edf")
    return tmp_path / "night.edf"


@pytest.mark.parametrize(
    ("off", "on", "first", "last"),
    [
        ("23:59", "00:02", 2, 8),
        (datetime.time(23, 59, 10), 250, 2, 8),
        (80, None, 3, 10),
        ("22:00", "07:00", 0, 10),
        (None, "00:00:30", 0, 5),
        ("00:01", None, 6, 10),
    ],
)
def test_from_lights_off_to_lights_on(off, on, first, last):
    part = Hypnogram(STAGES, start_time=START).between(off, on)
    assert (part.stages.tolist(), part.onset) == (STAGES[first:last], 30 * first)
    assert part.statistics()["TIB"] == (last - first) / 2


def test_times_that_cannot_be_placed_are_refused():
    with pytest.raises(InputError, match="no start time"):
        Hypnogram(STAGES).between("23:00")
    with pytest.raises(InputError, match="No epoch lies between"):
        Hypnogram(STAGES, start_time=START).between(3600, 7200)
    with pytest.raises(InputError, match="far outside this night"):
        Hypnogram(STAGES, start_time=START).between("01:00", "06:00")


@pytest.mark.parametrize(("off", "on"), [("11:15", "06:30"), ("06:30", "23:15"), ("23:15", "18:30")])
def test_swapped_times_and_those_of_a_12_hour_clock_are_refused(off, on):
    with pytest.raises(InputError, match="far outside this night"):
        Hypnogram([2] * 960, start_time=datetime.time(23)).between(off, on)


@pytest.mark.parametrize("suffix", [".tsv", ".edf"])
@pytest.mark.parametrize("start", [START, None])
def test_a_saved_slice_stays_in_its_place_in_the_recording(tmp_path, recording, suffix, start):
    part = Hypnogram(STAGES, start_time=start)[1:][2:6]
    path = part.save(tmp_path / f"part{suffix}")
    assert read_hypnogram(path, recording).stages.tolist() == [-1] * 3 + STAGES[3:7] + [-1] * 3
    assert read_hypnogram(path).start_time == start


def test_wake_after_sleep_onset_with_and_without_the_last_awakening():
    statistics = Hypnogram(STAGES).statistics()
    assert (statistics["WASO"], statistics["WASO_to_end"]) == (0.5, 2)
    assert statistics["TIB"] == statistics["SOL"] + statistics["TST"] + statistics["WASO_to_end"]


def test_the_least_confident_epochs_come_first_and_unscored_ones_never():
    shares = [[0.9, 0.1, 0], [0.1, 0.5, 0.4], [0.4, 0.3, 0.3], [0.3, 0, 0.7]]
    doubtful = Hypnogram([0, 1, -1, 2], shares, classes=("W", "NREM", "REM")).least_confident(9)
    assert doubtful.index.tolist() == [1, 3, 0] and doubtful["alternative"].tolist() == ["REM", "W", "NREM"]
    assert doubtful["confidence"].tolist() == pytest.approx([0.5, 0.7, 0.9])


def test_yasa_evaluates_one_against_another():
    pytest.importorskip("yasa")
    truth, other = Hypnogram(STAGES), Hypnogram([2, *STAGES[1:]])
    assert truth.to_yasa().evaluate(other.to_yasa()).get_agreement()["accuracy"].item() in (0.9, 90)
    assert truth.to_yasa("Rater A").scorer == "Rater A"


def test_a_row_of_a_scan_is_read_with_its_own_codes(tmp_path, recording):
    (tmp_path / "night.txt").write_text("\n".join(map(str, STAGES)))
    nights = pysleep.scan(recording, stage_codes="yasa")
    for row in (nights, nights.iloc[0], next(nights.itertuples())):
        assert (read_hypnogram(row).stages.tolist(), read_hypnogram(row).start_time) == (STAGES, START)
    assert read_hypnogram(nights, codes="nsrr").stages[6] == 3
    with pytest.raises(InputError, match="has no hypnogram"):
        read_hypnogram(nights.assign(hypnogram=None))


def events_of(probability):
    table = pd.DataFrame({"onset": 30 * np.arange(len(probability)), "event": "Apnea", "probability": probability})
    table.attrs["start_time"] = START.isoformat()
    return Events(table)


def test_detected_epochs_join_into_events_and_a_gap_parts_them():
    events = events_of([0.1, 0.6, 0.8, 0.5, 0.9, np.nan, 0.9, 0.2, 0.2])
    assert events.to_frame()[["onset", "duration"]].to_numpy().tolist() == [[30, 60], [120, 30], [180, 30]]
    assert events.to_frame().iloc[0].tolist()[2:] == ["Apnea", pytest.approx(0.7), "23:58:30"]
    wanted = {"events": 3, "events_per_hour": 45, "event_minutes": 2, "event_percent": 50, "unscored": 0.5}
    assert events.statistics().items() >= wanted.items()


@pytest.mark.parametrize("suffix", [".tsv", ".edf"])
def test_saved_events_are_read_back(tmp_path, recording, suffix):
    found = read_events(events_of([0.1, 0.6, 0.8, 0.1]).save(tmp_path / f"a{suffix}"), recording)
    assert found.to_numpy().tolist() == [[30, 60, "Apnea"]]
    assert events_of([0.1, 0.1]).save(tmp_path / f"none{suffix}").stat().st_size


@pytest.mark.parametrize("format", ["tsv", "events.csv", "edf", "png"])
def test_scoring_files_for_events_gives_their_burden(tmp_path, format):
    (night,) = pysleep.scan(pysleep.simulate(tmp_path / "psg", people=1, hours=0.1)).itertuples()
    model = model_of("omnisleep", APNEA)
    (row,) = pysleep.score_files(model, night.path, tmp_path / "psg", format=format).itertuples()
    assert row.output.endswith(f"-predicted.{format}") and row.scored == 6
    assert row.event_minutes == model.predict(night)["detected"].sum() / 2
    assert pysleep.scan(night.path)["hypnogram"][0] == night.hypnogram
