import numpy as np
import openpyxl
import pytest
import wfdb

from pysleep.errors import InputError, InputWarning
from pysleep.hypnogram.reading import read_events, read_hypnogram
from tests.hypnogram.files import recording, words, write, write_edf
from tests.hypnogram.vendors import EXPORTS


def nsrr(*events):
    fields = "<EventType>{}</EventType><EventConcept>{}</EventConcept><Start>{}</Start><Duration>{}</Duration>"
    body = "".join(f"<ScoredEvent>{fields.format(*event)}</ScoredEvent>" for event in events)
    return f'<?xml version="1.0" encoding="UTF-8"?><PSGAnnotation><ScoredEvents>{body}</ScoredEvents></PSGAnnotation>'


def profusion(codes, epoch_seconds=30):
    stages = "".join(f"<SleepStage>{code}</SleepStage>" for code in codes)
    event = "<ScoredEvent><Name>Hypopnea</Name><Start>41.5</Start><Duration>12</Duration></ScoredEvent>"
    return (
        f"<CMPStudyConfig><EpochLength>{epoch_seconds}</EpochLength><ScoredEvents>{event}</ScoredEvents>"
        f"<SleepStages>{stages}</SleepStages></CMPStudyConfig>"
    )


SAME_NIGHT = {
    "names": "W\nW\nN1\n?\nN3\nREM\n",
    "other names": "# by hand\r\n\r\nWake\r\nwake \r\nS1\r\nMT\r\nStage 4  # deep\r\nR",
    "one column": "Stage\nW\nW\nNREM1\nart\nN3\nR\n",
    "a spreadsheet's error": "Stage\nW\nW\nN1\n#N/A\nN3\nR\n",
    "an empty cell from pandas": 'stage\nW\nW\nN1\n""\nN3\nR\n',
    "one line": '["W", "W", "N1", "?", "N3", "REM"]',
    "bids": "onset\tduration\ttrial_type\tvalue\n0\t60\tSleep stage W\t1\n60\t30\tSleep stage 1\t2\n"
    "70\tn/a\tSnore\t9\n120\t30\tSleep stage 3\t3\n150\t30\tSleep stage R\t4\n",
    "end times": "Start;End;Stage\n0,0;60,0;W\n60,0;90,0;N1\n120,0;150,0;N3\n150,0;180,0;REM\n",
    "minutes": "Onset (min),Duration (min),Stage\n0,1,W\n1,0.5,N1\n2,0.5,N3\n2.5,0.5,R\n",
    "units row": "onset,duration,stage\n[ms],[ms],\n0,6e4,W\n6e4,3e4,N1\n12e4,3e4,N3\n15e4,3e4,R\n",
    "unsorted": "onset,duration,stage\n150,30,R\n0,60,W\n120,30,N3\n60,30,N1\n0,60,W\n",
    "epoch numbers": "Epoch,Sleep Stage\n1,W\n2,W\n3,N1\n5,N3\n6,R\n",
    "a short last epoch": "Epoch,Duration,Stage\n1,30,W\n2,30,W\n3,30,N1\n5,30,N3\n6,22,R\n",
    "epochs and units": "Epoch,Length,Stage\n-,[min],\n1,.5,W\n2,.5,W\n3,.5,N1\n5,.5,N3\n6,.5,R\n",
    "pandas index": ",stage\n0,W\n1,W\n2,N1\n3,\n4,N3\n5,R\n",
    "marker per epoch": "onset,stage\n0,W\n30,W\n60,N1\n120,N3\n150,R\n",
    "marker per change": "onset,stage\n0,W\n60,N1\n90,?\n120,N3\n150,R\n",
    "elapsed": "Time,Stage\n00:00:00,W\n00:00:30,W\n00:01:00,N1\n00:02:00,N3\n00:02:30,R\n",
    "midnight": "Time,Stage\n23:59:00,W\n23:59:30,W\n00:00:00,N1\n00:01:00,N3\n00:01:30,R\n",
    "am and pm": "Start Time,End Time,Event\n1/31/2020 11:59:00 PM,2/1/2020 12:00:00 AM,Wake\n"
    "2/1/2020 12:00:00 AM,2/1/2020 12:00:30 AM,N1\n2/1/2020 12:01:00 AM,2/1/2020 12:01:30 AM,N3\n"
    "2/1/2020 12:01:30 AM,2/1/2020 12:02:00 AM,REM\n",
    "month names": "Start,Duration,Stage\n[],[s],\n13 Jan 2020 23:59:00,60,W\n14 Jan 2020 00:00:00,30,N1\n"
    "14 Jan 2020 00:01:00,30,N3\n14 Jan 2020 00:01:30,30,R\n",
    "hmc": "Date, Time, Recording onset, Duration, Annotation, Linked channel\n"
    "01.01.01, 23.59.00, 0, 60, Sleep stage W, \n01.01.01, 23.59.03, 3, 0, Lights off, EEG\n"
    "02.01.01, 00.00.00, 60, 30, Sleep stage N1, \n02.01.01, 00.01.00, 120, 30, Sleep stage N3, \n"
    "02.01.01, 00.01.30, 150, 30, Sleep stage R, \n",
    "remlogic": "RemLogic Event Export\nPatient:\tX\n\nEvents Included:\nSLEEP-S0\n\n"
    "Sleep Stage\tTime [hh:mm:ss]\tEvent\tDuration[s]\nW\t23.59.00\tSLEEP-S0\t30\nW\t23.59.30\tSLEEP-S0\t30\n"
    "S1\t00.00.00\tSLEEP-S1\t30\nS1\t00.00.20\tMCAP-A1\t35\nS4\t00.01.00\tSLEEP-S4\t30\nR\t00.01.30\tSLEEP-REM\t30\n",
    "luna.annot": "# W | wake\nclass\tinstance\tchannel\tstart\tstop\tmeta\nW\t.\t.\t0\t60\t.\n"
    "N1\t.\t.\te:3\t.\t.\nN3\t.\t.\t0+00:02:00\t...\t.\nR\t.\t.\t150\t+30\t.\n",
    "luna-clock.annot": "W 23:59:00 00:00:00\nN1 00:00:00 +30\nN3 00:01:00 ...\nR 00:01:30 00:02:00\n",
    "nsrr": nsrr(
        ("", "Recording Start Time", 0, 180),
        ("Respiratory|Respiratory", "Hypopnea|Hypopnea", 41.5, 12),
        *[
            ("Stages|Stages", *stage)
            for stage in [
                ("Wake|0", 0, 60),
                ("Stage 1 sleep|1", 60, 30),
                ("Movement|6", 90, 30),
                ("Stage 4 sleep|4", 120, 30),
                ("REM sleep|5", 150.0, 30.0),
            ]
        ],
    ),
    "profusion": profusion([0, 0, 1, 9, 4, 5]),
    "profusion in 15 s": profusion(np.repeat([0, 0, 1, 9, 4, 5], 2), 15),
} | EXPORTS


@pytest.mark.parametrize("name", SAME_NIGHT)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_format_gives_the_same_night(tmp_path, name, encoding):
    path = write(tmp_path, SAME_NIGHT[name], name, encoding)
    assert words(read_hypnogram(path)) == "W W N1 ? N3 REM"
    assert words(read_hypnogram(path, recording(7, "23:59:00"))) == "W W N1 ? N3 REM ?"


@pytest.mark.parametrize(
    ("name", "events"),
    [
        ("nsrr", [[41.5, 12, "Hypopnea"]]),
        ("profusion", [[41.5, 12, "Hypopnea"]]),
        ("remlogic", [[80, 35, "MCAP-A1"]]),
        ("bids", [[70, 0, "Snore"]]),
        ("names", []),
    ],
)
def test_events_are_whatever_is_not_a_stage(tmp_path, name, events):
    found = read_events(write(tmp_path, SAME_NIGHT[name]))
    assert list(found) == ["onset", "duration", "name"]
    assert found.to_numpy().tolist() == events


def test_a_technicians_notes_are_not_stages(tmp_path):
    path = write_edf(tmp_path / "night.edf", [(0, 90, "Sleep stage 2"), (30, None, "awake"), (61, None, "R")])
    assert words(read_hypnogram(path)) == "N2 N2 N2"
    assert read_events(path)["name"].tolist() == ["awake", "R"]


def test_codes_can_say_that_a_label_is_an_event(tmp_path):
    path = write(tmp_path, "onset,duration,event\n0,30,N1\n30,30,Apnea\n60,30,N2\n")
    assert words(read_hypnogram(path, codes="Apnea=event")) == "N1 ? N2"
    assert read_events(path, codes="Apnea=event")["name"].tolist() == ["Apnea"]


def test_events_listed_by_epoch(tmp_path):
    path = write(tmp_path, "epoch,event\n1,\n2,Apnea\n3,\n")
    assert read_events(path).to_numpy().tolist() == [[30, 30, "Apnea"]]


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Scoring"], [], ["Onset", "Duration", "Stage"], [0, 60, "W"], [60.0, 30, "N2"]]:
        book.active.append(row)
    book.save(tmp_path / "scoring.xlsx")
    assert words(read_hypnogram(tmp_path / "scoring.xlsx")) == "W W N2"


def test_a_wfdb_stage_lasts_until_the_next_or_the_end(tmp_path):
    path = tmp_path / "night.arousal"
    notes = ["W", "(resp_hypopnea", "resp_hypopnea)", "N2"]
    samples = np.array([300, 400, 520, 900])
    wfdb.Annotation("night", "arousal", samples, ['"'] * 4, aux_note=notes).write(path)
    with pytest.raises(InputError, match=r"needs night\.hea"):
        read_hypnogram(path)
    write(tmp_path, "night 1 10 1800\nnight.dat 16 1/uV 16 0 0 0 0 EEG\n", "night.hea")
    assert words(read_hypnogram(path)) == "? W W N2 N2 N2"
    assert read_events(path).to_numpy().tolist() == [[40, 12, "resp_hypopnea"]]
    write(tmp_path, "night 1 10 99999999999\nnight.dat 16 1/uV 16 0 0 0 0 EEG\n", "night.hea")
    with pytest.raises(InputError, match="31 days"):
        read_hypnogram(path)
    whole = path.read_bytes()
    for damaged in (whole[:-8], whole[:6] + bytes(8) + whole[14:]):  # without N2, wake would last all night
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="truncated or damaged"):
            read_hypnogram(path)


def test_an_artefact_leaves_the_stage_under_it_but_movement_time_does_not(tmp_path):
    notes = [(0, 120, "Sleep stage 2"), (30, 30, "Artefact"), (60, 30, "Movement time")]
    path = write_edf(tmp_path / "night.edf", notes)
    assert words(read_hypnogram(path)) == "N2 N2 ? N2"
    assert read_events(path)["name"].tolist() == ["Artefact"]


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        ("nsrr", "W N1 N2 N3 N3"),
        ("YASA", "W N1 N2 N3 REM"),
        ("ucddb", "W REM N1 N2 N3"),
        ({0: "N3", 1: "N2", 2: 1, 3: "wake", "4": None}, "N3 N2 N1 W ?"),
        ("0=W; 1=R; 2=N1; 3=N2; 4=?", "W REM N1 N2 ?"),
    ],
)
def test_integers_mean_what_their_table_says(tmp_path, codes, expected):
    assert words(read_hypnogram(write(tmp_path, "0\n1.0\n2\n3.000e+00\n4\n"), codes=codes)) == expected


def test_a_long_list_that_starts_with_zero_is_not_an_edf(tmp_path):
    assert len(read_hypnogram(write(tmp_path, "0       \n" + "2\n" * 300), codes="nsrr")) == 301


@pytest.mark.parametrize(
    ("text", "codes", "message"),
    [
        ("0\n1\n2\n5\n", None, r"unscored\. If 0 is W and 5 is REM, 'nsrr' will do\.$"),
        ("0\n1\n2\n3\n4\n8\n", None, r"map each .* or \? for unscored\.$"),  # nsrr would read its REM as N3
        ("1\n2\n3\n4\n5\n", None, r"map each .* or \? for unscored\.$"),
        ("W\nL\nD\nR\n", "D=Deep", r"'L' \(value 2\) is not a known stage"),
        ("0\n-1\n4\n", None, r"unscored\. If 0 is W and 4 is REM, 'yasa' will do\.$"),
        ("0\n5\n", "yasa", "do not fit the table 'yasa'"),
        ("0\n5\n", {0: "W"}, "'5' .* is not a known stage"),
        ("0\n", "aasm", "must be one of nsrr, yasa, ucddb"),
        ("0\n", {0: "N7"}, "map to 'N7'"),
        ("W\nN2\nWach\n", None, r"'Wach' \(value 3\)"),
        ("onset,duration,event\n0,30,N1\n30,30,Wach\n60,30,N2\n", None, "'Wach' fills epochs"),
        ("onset,event\n0,N1\n30,N1\n60,Wach\n90,N2\n120,N2\n", None, "'Wach' fills epochs"),
        ("onset,duration,event\n0,600,Wach\n600,30,N2\n", None, "'Wach' fills epochs"),
        ("onset,event\n0,Wach\n90,N1\n180,Wach\n270,N2\n360,Wach\n", None, "'Wach' fills epochs"),
        ("onset,event\n17,awake\n400,snoring\n911,REM\n", None, "holds no sleep stages"),
        ("onset;duration;stage\n0;990;W\n990;330;N1\n1.320;30;N2\n", None, "'1.320' may have decimals or thousands"),
        ("Start,Stage\n43843.99931,W\n43843.99965,N1\n", None, "seems to count days"),
        ("onset,duration,event\n0,30,Apnea\n", None, "no sleep stages, only 'Apnea'"),
        ("onset,duration,stage\n0,30,W\nsoon,30,W\n", None, "column 'onset', row 3: 'soon'"),
        ("onset,duration,stage\n0,30,W\n30,1e12,W\n", None, "limit is 31 days"),
        ("onset,duration,stage\n1e12,30,W\n", None, "limit is 31 days"),
        ("onset,duration,stage\n0,-30,W\n", None, "cannot be negative"),
        ("onset,duration,stage\n0,inf,W\n", None, "'inf' is not a number"),
        ("onset,duration,stage\n0,30,5,W\n30,30,W\n", None, "row 2: 4 cells under 3"),
        ("onset,duration,stage\n", None, "no rows below"),
        ("Time,Stage\n15/01/2016 22:30,W\n15/01/2016 22:30,N1\n", None, "has no seconds"),
        ("Time,Stage\n00:00.00,W\n00:30.00,N1\n", None, "'00:00.00' is not a number"),
        ("Time,Stage\n12:59:30,W\n01:00:00,W\n", None, "no AM or PM"),
        ("", None, "empty"),
        ("# nothing\n", None, "holds no sleep stages"),
        (nsrr(("Stages|Stages", "Wake|0", 0, 1e12)), None, "limit is 31 days"),
        (nsrr(("Stages|Stages", "Wake|0", "", 30)), None, "<Start>"),
        (nsrr(("Stages|Stages", "Wake|0", 0, 30))[:-20], None, "broken XML"),
        (profusion([0], 1e12), None, "limit is 31 days"),
        (profusion([0], 0), None, "must be positive"),
        ("<notes></notes>", None, "root <notes>"),
        ("<!DOCTYPE html><html></html>", None, "a web page"),
        ("onset,duration,stage\n,30,W\n30,30,N1\n", None, "column 'onset', row 2: '' is not a number"),
        ("onset,duration,stage\n#N/A,30,W\n30,30,N1\n", None, "row 2: '#N/A' is not a number"),
        ("onset;duration;stage\n0;30;W\n30;1,200;N2\n", None, "'1,200' may have decimals or thousands"),
        ("epoch,duration,stage\n1,20,W\n2,20,N1\n", None, "other than 30 s"),
        ("epoch,stage\n-1,W\n2,N1\n", None, "'-1' is not the number of an epoch"),
        ("onset,stage,probability_W\n0,W,85\n", None, "'85' is not a probability"),
        ("W\nW\n\0\0\0\0N2\n", None, "damaged, or not a text file"),
        ("W\nW\n\0\0\0\0", None, "damaged, or not a text file"),
        ("t,stage\n300,W\n330,N1\n", None, "column 't': seems to hold times"),
        ("Uhrzeit,stage\n22:00:00,W\n22:00:30,N1\n", None, "column 'Uhrzeit': seems to hold times"),
        ("duration,stage\n600,W\n30,N1\n", None, "column 'duration': seems to hold times"),
    ],
)
def test_refusals_name_their_cause(tmp_path, text, codes, message):
    with pytest.raises(InputError, match=message):
        read_hypnogram(write(tmp_path, text), codes=codes)


@pytest.mark.parametrize("padding", [0, 100_000])
@pytest.mark.parametrize("is_external", [False, True])
def test_xml_entities_are_never_expanded(tmp_path, is_external, padding):
    value = f'SYSTEM "{write(tmp_path, "2", "two.txt").as_uri()}"' if is_external else '"2"'
    text = f"<!--{' ' * padding}--><!DOCTYPE CMPStudyConfig [<!ENTITY two {value}>]>{profusion(['&two;'])}"
    with pytest.raises(InputError, match="entities"):
        read_hypnogram(write(tmp_path, text))


def test_missing_and_oversized_files(tmp_path):
    with pytest.raises(InputError, match=r"gone\.txt: No such file"):
        read_hypnogram(tmp_path / "gone.txt")
    with (tmp_path / "huge.txt").open("wb") as file:
        file.truncate(33_000_000)
    with pytest.raises(InputError, match="limit of 32 MB"):
        read_hypnogram(tmp_path / "huge.txt")
    with pytest.raises(InputError, match="limit of 500,000 lines"):
        read_hypnogram(write(tmp_path, "W\n" * 500_001))


def test_two_stages_for_one_epoch_leave_it_unscored(tmp_path):
    with pytest.warns(InputWarning, match="1 epochs have two different stages, the first at 30 s"):
        assert words(read_hypnogram(write(tmp_path, "onset,duration,stage\n0,60,W\n30,60,N1\n"))) == "W ? N1"


def test_stages_before_the_start_are_cut_with_a_warning(tmp_path):
    with pytest.warns(InputWarning, match="start at -60 s"):
        assert words(read_hypnogram(write(tmp_path, "onset,duration,stage\n-60,90,W\n30,30,N1\n"))) == "W N1"


def test_merged_classes_are_never_passed_off_as_stages(tmp_path):
    merged = read_hypnogram(write(tmp_path, "W\nNREM\nREM\n"))
    assert (merged.classes, merged.stages.tolist()) == (("W", "NREM", "REM"), [0, 1, 2])
    with pytest.warns(InputWarning, match="'NREM' is not one stage"):
        assert words(read_hypnogram(write(tmp_path, "W\nNREM\nN2\n"))) == "W ? N2"
