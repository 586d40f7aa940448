import datetime

import mne
import pytest

from pysleep.errors import InputError, InputWarning
from pysleep.hypnogram.reading import read_events, read_hypnogram
from tests.hypnogram.files import recording, words, write, write_edf

NOTES = [(0, 30, "Sleep stage W"), (30, 30, "Sleep stage N2"), (40, 5, "Arousal")]
CLOCKED = "Time,Duration,Event\n00:00:30,30,W\n00:01:00,30,N2\n00:01:10,5,Arousal\n"


def test_scoring_that_starts_later_than_its_recording_across_midnight(tmp_path):
    signals = write_edf(tmp_path / "night.edf", time="23:59:30", date="2020-01-31", epochs=5)
    raw = mne.io.read_raw_edf(signals, verbose="error")
    for scoring in (write_edf(tmp_path / "scoring.edf", NOTES, "00:00:30", "2020-02-01"), write(tmp_path, CLOCKED)):
        for source in (signals, raw):
            hypnogram = read_hypnogram(scoring, source)
            assert words(hypnogram) == "? ? W N2 ?"
            assert hypnogram.start_time == datetime.time(23, 59, 30)
            assert read_events(scoring, source)["onset"].tolist() == [100]


def test_scoring_that_starts_earlier_is_cut(tmp_path):
    with pytest.warns(InputWarning, match="from -30 to 30 s"):
        assert words(read_hypnogram(write(tmp_path, CLOCKED), recording(2, "00:01:00"))) == "N2 ?"


@pytest.mark.parametrize(("time", "expected"), [("00:00:20", "W N2 ?"), ("00:00:10", "? W N2")])
def test_an_epoch_takes_the_stage_that_covers_most_of_it(tmp_path, time, expected):
    assert words(read_hypnogram(write(tmp_path, CLOCKED), recording(3, time))) == expected


def test_a_blanked_start_time_does_not_move_the_scoring(tmp_path):
    assert words(read_hypnogram(write_edf(tmp_path / "a.edf", NOTES), recording(3, "23:59:30"))) == "W N2 ?"
    assert words(read_hypnogram(write_edf(tmp_path / "b.edf", NOTES, "00:00:30"), recording(3, "00:00"))) == "W N2 ?"


def test_a_shifted_date_is_harmless_only_at_the_same_time_of_day(tmp_path):
    scoring = write_edf(tmp_path / "scoring.edf", NOTES, "22:00:00", "2020-01-01")
    assert words(read_hypnogram(scoring, recording(2, "22:00:00", "2011-05-05"))) == "W N2"
    other = recording(3, "21:59:30", "2011-05-05")
    with pytest.raises(InputError, match=r"date and time lie outside.*start="):
        read_hypnogram(scoring, other)
    assert words(read_hypnogram(scoring, other, start=0)) == "W N2 ?"


@pytest.mark.parametrize("date", ["03/02/2020", "02/03/2020", "2020-02-03"])
def test_dates_pick_the_night_in_a_long_recording(tmp_path, date):
    path = write(tmp_path, f"Start,Duration,Stage\n{date} 22:00:00,30,N2\n")
    stages = read_hypnogram(path, recording(3 * 2880, "21:00:00", "2020-02-02")).stages
    assert (stages >= 0).nonzero()[0].tolist() == [2880 + 120]
    with pytest.raises(InputError, match="fit 3 days"):
        read_hypnogram(path, recording(3 * 2880, "21:00:00"))
    with pytest.warns(InputWarning, match="by the time of day alone"):
        assert words(read_hypnogram(path, recording(2, "21:59:30", "1999-01-01"))) == "? N2"


@pytest.mark.parametrize(("time", "message"), [(None, "no start time"), ("14:00:00", "lie outside the recording")])
def test_clock_times_that_cannot_be_placed(tmp_path, time, message):
    path = write(tmp_path, CLOCKED)
    with pytest.raises(InputError, match=message):
        read_hypnogram(path, recording(3, time))
    assert words(read_hypnogram(path, recording(3, time), start=30)) == "? W N2"


def test_without_a_recording_events_count_from_the_first_stage(tmp_path):
    path = write(tmp_path, CLOCKED + "00:00:20,0,Lights off\n")
    assert read_hypnogram(path).start_time == datetime.time(0, 0, 30)
    assert read_events(path)["onset"].tolist() == [-10, 40]


@pytest.mark.parametrize(("name", "slack"), [("a.txt", 3), ("ucddb002_stage.txt", 30), ("7/7_1.txt", 30)])
def test_a_list_may_differ_from_its_recording_by_a_few_epochs(tmp_path, name, slack):
    (tmp_path / "7").mkdir()
    path = write(tmp_path, "N2\n" * 400, name)
    assert len(read_hypnogram(path, recording(399.5))) == 399
    for epochs in (400 - slack, 400 + slack):
        with pytest.warns(InputWarning, match="start together"):
            assert read_hypnogram(path, recording(epochs)).stages.tolist() == ([2] * 400 + [-1] * 30)[:epochs]
    for epochs in (399 - slack, 401 + slack):
        with pytest.raises(InputError, match=rf"400 epochs .* has {epochs}.*start="):
            read_hypnogram(path, recording(epochs))


@pytest.mark.parametrize("start", [600, "600", "00:05:00", "12:05 AM", datetime.time(0, 5)])
def test_a_list_goes_where_its_start_says(tmp_path, start):
    stages = read_hypnogram(write(tmp_path, "N2\nN3\n"), recording(100, "23:55:00"), start=start).stages
    assert stages.tolist() == [-1] * 20 + [2, 3] + [-1] * 78


@pytest.mark.parametrize("start", ["late", 1e12, float("nan")])
def test_a_start_that_is_no_time(tmp_path, start):
    with pytest.raises(InputError, match="must be a time of day"):
        read_hypnogram(write(tmp_path, "N2\n"), start=start)


def test_unscored_time_past_the_end_is_dropped_quietly_and_stages_wholly_past_it_are_refused(tmp_path):
    assert words(read_hypnogram(write(tmp_path, "onset,duration,stage\n0,30,W\n30,9000,?\n"), recording(2))) == "W ?"
    with pytest.raises(InputError, match="from 9000 to 9030 s"):
        read_hypnogram(write(tmp_path, "onset,duration,stage\n9000,30,W\n"), recording(2))
