"""Ways in which a label can land at the wrong time."""

import datetime

import mne
import numpy as np
import pytest

from pysleep.errors import InputError, InputWarning
from pysleep.hypnogram.reading import read_events, read_hypnogram
from tests.hypnogram.files import NAMES, recording, words, write
from tests.hypnogram.vendors import domino

STAGES = np.repeat([0, 2, 3, 4], [20, 60, 60, 40]).tolist()
# Ten minutes before the clocks change in Berlin, and the offsets before and after.
CHANGES = {"spring": ("2021-03-28T01:50:00+01:00", 2), "autumn": ("2021-10-31T02:50:00+02:00", 1)}
CHANGES |= {"Lord Howe's spring": ("2023-10-01T01:50:00+10:30", 11), "its autumn": ("2023-04-02T01:50:00+11:00", 10.5)}
LAYOUTS = {
    "offsets": ("onset,duration,stage", "{start:%Y-%m-%dT%H:%M:%S%z},30,{stage}"),
    "offsets and ends": ("start,end,stage", "{start},{end},{stage}"),
    "epochs": ("Epoch,Start Time,Stage", "{number},{start:%H:%M:%S},{stage}"),
    "epochs and ends": ("Epoch,Start,End,Stage", "{number},{start:%d.%m.%Y %H:%M:%S},{end:%H:%M:%S},{stage}"),
    "no headings": ("", "{number}\t{start:%H:%M:%S}\t{stage}"),
    "domino": (domino([]), "{start:%d.%m.%Y %H:%M:%S},000; {stage}"),
}


def across(season, header, row):
    first, after = datetime.datetime.fromisoformat(CHANGES[season][0]), datetime.timedelta(hours=CHANGES[season][1])
    times = [first + datetime.timedelta(seconds=30 * n) for n in range(len(STAGES) + 1)]
    times[20:] = [time.astimezone(datetime.timezone(after)) for time in times[20:]]
    rows = [
        row.format(number=n + 1, start=times[n], end=times[n + 1], stage=NAMES[stage]) for n, stage in enumerate(STAGES)
    ]
    return "\n".join([header, *rows]), recording(len(STAGES), f"{first:%H:%M}", f"{first:%Y-%m-%d}")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("season", CHANGES)
def test_a_change_of_the_clocks_moves_nothing(tmp_path, season, layout):
    text, night = across(season, *LAYOUTS[layout])
    for header in (night, None):
        hypnogram = read_hypnogram(write(tmp_path, text), header)
        assert (hypnogram.stages.tolist(), hypnogram.start_time) == (STAGES, night.start_time)


@pytest.mark.parametrize(("season", "message"), [("spring", "gone forward"), ("autumn", "clocks went back")])
def test_a_change_of_the_clocks_that_nothing_confirms_is_refused(tmp_path, season, message):
    text, night = across(season, "Time,Stage", "{start:%H:%M:%S},{stage}")
    with pytest.raises(InputError, match=message):
        read_hypnogram(write(tmp_path, text), night)


FORWARD, BACK = "clocks may have gone forward", "clocks (may have gone|went) back"
EVERY_EPOCH = "Time,Stage\n01:59:00,W\n01:59:30,W\n03:00:00,N2\n03:00:30,N2\n"
RUNS = "Time,Duration,Stage\n01:00:00,4200,W\n03:10:00,600,N2\n"
CHANGES_ONLY = "Time,Stage\n01:00:00,W\n01:30:00,N2\n03:30:00,R\n"
EVENTS = "Time,Duration,Event\n01:10:00,12,Apnea\n03:20:00,15,Apnea\n"


@pytest.mark.parametrize(
    ("text", "date", "hours", "message"),
    [
        (EVERY_EPOCH, None, 6, FORWARD),
        (RUNS, None, 6, FORWARD),
        (CHANGES_ONLY, None, 3, FORWARD),  # it runs past the recording
        (CHANGES_ONLY, "2023-03-11", 6, FORWARD),  # in North America
        (EVENTS, "2022-10-01", 6, FORWARD),  # in Australia
        (EVENTS.replace("01:10:00", "03:01:00"), "2021-03-27", 6, FORWARD),
        ("onset,duration,stage\n2021-03-28T03:10:00+02:00,30,W\n", "2021-03-27", 6, FORWARD),
        (EVENTS, "2021-10-30", 6, BACK),
        ("Time,Stage\n01:00:00,W\n01:50:00,N2\n01:20:00,R\n03:00:00,W\n", None, 6, BACK),
    ],
)
def test_an_hour_that_may_be_the_clocks_is_refused(tmp_path, text, date, hours, message):
    with pytest.raises(InputError, match=message):
        (read_events if "Apnea" in text else read_hypnogram)(
            write(tmp_path, text), recording(120 * hours, "23:59", date)
        )


def test_times_stay_where_nothing_points_to_a_change_or_the_user_denies_it(tmp_path):
    path = write(tmp_path, EVENTS)
    for date in (None, "2021-03-20"):
        assert read_events(path, recording(720, "23:00", date))["onset"].tolist() == [7800, 15600]
    night = recording(720, "23:00", "2021-03-27")
    with pytest.raises(InputError, match="start=7800"):
        read_events(path, night)
    assert read_events(path, night, start=7800)["onset"].tolist() == [7800, 15600]
    stages = read_hypnogram(write(tmp_path, EVERY_EPOCH), recording(124, "01:59")).stages  # they end together
    assert stages.tolist() == [0, 0] + [-1] * 120 + [2, 2]


@pytest.mark.parametrize("date", ["2021-03-28", "2021-10-31"])
def test_a_row_for_every_epoch_shows_that_these_clocks_did_not_change(tmp_path, date):
    rows = [f"{n // 120:02}:{n // 2 % 60:02}:{n % 2 * 30:02},N2" for n in range(60, 560)]
    stages = read_hypnogram(write(tmp_path, "\n".join(["Time,Stage", *rows])), recording(600, "00:30", date)).stages
    assert stages.tolist() == [2] * 500 + [-1] * 100


def test_lunas_times_from_midnight_are_times_of_day(tmp_path):
    path = write(tmp_path, "N2\t00:00:00\t00:01:00\n", "a.annot")
    assert words(read_hypnogram(path, recording(4, "23:59:00"))) == "? ? N2 N2"


def test_the_ends_of_stages_are_not_taken_for_their_starts(tmp_path):
    with pytest.raises(InputError, match="seem to be the ends of stages"):
        read_hypnogram(write(tmp_path, "Stage,Time\nWake,60\nN2,150\nREM,180\n"), recording(6))


def test_an_hour_that_was_not_scored_stays(tmp_path):
    path = write(tmp_path, "Epoch,Time,Duration,Stage\n1,01:59:30,30,W\n122,03:00:00,30,N2\n")
    assert read_hypnogram(path, recording(122, "01:59:30")).stages.tolist() == [0] + [-1] * 120 + [2]


@pytest.mark.parametrize("heading", ["onset", "epoch_start_time_sec", "t"])
def test_several_runs_in_one_table_are_refused(tmp_path, heading):
    rows = [f"{run},{30 * n},{stage}" for run, stage in enumerate(["N2", "W"]) for n in range(6)]
    with pytest.raises(InputError, match=r"several runs|seems to hold times"):
        read_hypnogram(write(tmp_path, "\n".join([f"run,{heading},stage", *rows])))


@pytest.mark.parametrize(
    "text",
    [
        "Run no.,onset,stage\n1,0,W\n2,0,N2\n1,30,W\n2,30,N2\n",
        "session,onset,duration,stage\na,600,30,W\na,630,30,W\nb,0,30,N2\n",
        "subject_id,stage\ns1,W\ns1,N1\ns2,W\n",
        "night,onset,duration,event\n1,10,10,Apnea\n1,600,10,Apnea\n2,20,10,Apnea\n",
        "onset,stage\n0,W\n90,N1\n300,N2\n0,W\n150,N1\n",
    ],
)
def test_runs_are_refused_though_their_stages_do_not_clash(tmp_path, text):
    with pytest.raises(InputError, match="several runs"):
        (read_events if "Apnea" in text else read_hypnogram)(write(tmp_path, text))


def test_runs_may_be_parts_of_one_recording(tmp_path):
    assert words(read_hypnogram(write(tmp_path, "run,onset,stage\n1,0,W\n1,30,W\n2,60,N2\n"))) == "W W N2"
    assert words(read_hypnogram(write(tmp_path, "Record,Stage\n1,W\n2,W\n3,N2\n"))) == "W W N2"


def test_two_markers_at_one_time_are_a_conflict(tmp_path):
    with pytest.warns(InputWarning, match="two different stages"):
        assert words(read_hypnogram(write(tmp_path, "onset,stage\n0,W\n30,N1\n30,N2\n60,R\n"))) == "W ? REM"


@pytest.fixture(params=[None, "2020-01-01T22:00Z", "1985-01-01T00:00Z"])
def whole(request):
    raw = mne.io.RawArray(np.zeros((1, 1800)), mne.create_info(["C4"], 10, "eeg"), verbose="error")
    raw.set_meas_date(request.param and datetime.datetime.fromisoformat(request.param))
    names = [f"Sleep stage {name}" for name in "WW123R"]
    return raw.set_annotations(mne.Annotations([*range(0, 180, 30), 100], [30] * 6 + [5], [*names, "Arousal"]))


def test_a_cropped_raw_keeps_its_stages_in_place(tmp_path, whole):
    raw = whole.copy().crop(60)
    raw.annotations.save(tmp_path / "notes.txt")
    sources = [(raw, None), (raw.annotations, raw), (raw.annotations.copy(), raw), (tmp_path / "notes.txt", raw)]
    if raw.info["meas_date"] is None:
        raw.annotations.save(tmp_path / "notes.csv")
        sources.append((tmp_path / "notes.csv", raw))
    for source in sources:
        assert words(read_hypnogram(*source)) == "N1 N2 N3 REM"
        assert read_events(*source)["onset"].tolist() == [40]
    with pytest.warns(InputWarning, match="is cut"):
        assert words(read_hypnogram(whole.annotations, raw)) == "N1 N2 N3 REM"
    assert words(read_hypnogram(read_hypnogram(raw).to_mne(), raw)) == "N1 N2 N3 REM"


def test_seconds_from_before_a_crop_are_refused(tmp_path, whole):
    raw, path = whole.crop(60), write(tmp_path, "onset,duration,stage\n0,60,W\n60,120,N2\n")
    with pytest.raises(InputError, match=r"lost its first 60 s.*start=-60"):
        read_hypnogram(path, raw)
    with pytest.warns(InputWarning, match="is cut"):
        assert words(read_hypnogram(path, raw, start=-60)) == "N2 N2 N2 N2"


def test_mnes_csv_keeps_the_time_before_its_first_row(tmp_path):
    mne.Annotations([60], [30], ["N2"]).save(tmp_path / "notes.csv")
    assert words(read_hypnogram(tmp_path / "notes.csv", recording(3, "22:00", "2020-01-01"))) == "? ? N2"


@pytest.mark.parametrize("stop", ["...", "-"])
@pytest.mark.parametrize("starts", [("30", "90"), ("23:59:30", "00:00:30"), ("e:2", "01-02-20-00:00:30")])
def test_lunas_open_end_lasts_to_the_next_row_or_the_end(tmp_path, starts, stop):
    path = write(tmp_path, f"W\t{starts[0]}\t{stop}\nN2\t{starts[1]}\t{stop}\n", "a.annot")
    assert words(read_hypnogram(path, recording(6, "23:59:00"))) == "? W W N2 N2 N2"


def test_each_of_lunas_cells_has_its_own_form(tmp_path):
    path = write(tmp_path, "W\t0\t00:01:00\na\t23:59:30\t70\nb\t23:58:50\t+5\nc\t0+00:01:30\t00:00:40\n", "a.annot")
    night = recording(6, "23:59:00")
    assert read_events(path, night).to_numpy().tolist() == [[-10, 5, "b"], [30, 40, "a"], [90, 10, "c"]]
    assert words(read_hypnogram(path, night)) == "W W W W ? ?"
    with pytest.raises(InputError, match="time of day among seconds"):
        read_events(path)


def test_shorter_epochs_are_merged_with_a_warning(tmp_path):
    stages = ["W", "N2", "W", "N1", "N2", "N2", "N2", "N2", "N2", "W", "N3", "REM"]
    path = write(tmp_path, "onset,duration,stage\n" + "".join(f"{10 * n},10,{s}\n" for n, s in enumerate(stages)))
    with pytest.warns(InputWarning, match="change within 30-s epochs"):
        assert words(read_hypnogram(path)) == "W N2 N2 N3"


def test_a_single_change_within_an_epoch_is_told_too(tmp_path):
    path = write(tmp_path, "onset,duration,stage\n0,10,W\n" + "".join(f"{10 * n},10,N2\n" for n in range(1, 6)))
    with pytest.warns(InputWarning, match="change within 30-s epochs"):
        assert words(read_hypnogram(path)) == "N2 N2"


def test_a_list_in_shorter_epochs_is_not_offered_a_start(tmp_path):
    with pytest.raises(InputError, match="each seems to last 20 s") as refusal:
        read_hypnogram(write(tmp_path, "N2\n" * 90), recording(60))
    assert "start=" not in str(refusal.value)
