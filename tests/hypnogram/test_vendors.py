"""What is particular to each format. test_formats.py reads the same night from all of them."""

import json

import numpy as np
import openpyxl
import pytest
import wfdb

from pysleep.errors import InputError, InputWarning
from pysleep.hypnogram.reading import read_events, read_hypnogram
from tests.hypnogram.files import recording, words, write
from tests.hypnogram.test_formats import nsrr
from tests.hypnogram.vendors import EXPORTS, domino, philips, wonambi

NIGHT = recording(6, "23:59:00")
FLOW = domino(["31.01.2020 23:59:41,000-00:00:03,000; 4,5;Hypopnea; N1"], "FlowD\\flow", "Signal Type: Impuls\n")


WITH_EVENTS = {name: EXPORTS[name] for name in ("philips.rml", "remlogic.xml", "wonambi.xml")}
WITH_EVENTS |= {"domino": FLOW, "domino, cut at its commas": FLOW.replace(",", '"\t"')}


@pytest.mark.parametrize("name", WITH_EVENTS)
def test_events_lie_where_the_recording_has_them(tmp_path, name):
    path = write(tmp_path, WITH_EVENTS[name])
    assert read_events(path, NIGHT).to_numpy().tolist() == [[41, 22, "Hypopnea"]]
    assert read_events(path, recording(8, "23:58:00"))["onset"].tolist() == [101]


def test_dominos_events_are_no_hypnogram_and_its_profile_may_be_a_workbook(tmp_path):
    for name in ("Hypopnea", "Wake"):
        with pytest.raises(InputError, match="holds no sleep stages, only events"):
            read_hypnogram(write(tmp_path, FLOW.replace("Hypopnea", name)))
    book = openpyxl.Workbook()
    for line in EXPORTS["domino"].splitlines():
        book.active.append(line.split(";"))
    book.save(tmp_path / "profile.xlsx")
    assert words(read_hypnogram(tmp_path / "profile.xlsx")) == "W W N1 ? N3 REM"


@pytest.mark.parametrize(
    "row",
    [
        "31.01.2020 23:59:41,000 - 00:00:03,000; 22;Hypopnea",
        "31.01.2020 23:59:41,000-01.02.2020 00:00:03,000; 22;Hypopnea; N1",
        "1/31/2020 11:59:41,000 PM-12:00:03,000 AM; 22;Hypopnea",
        "Hypopnea;22;23:59:41,000-00:00:03,000",
    ],
)
def test_dominos_events_in_other_forms(tmp_path, row):
    path = write(tmp_path, "Exported at 09:15:00\n" + domino([row], "FlowD\\flow", ""))
    assert read_events(path, NIGHT).to_numpy().tolist() == [[41, 22, "Hypopnea"]]


@pytest.mark.parametrize("row", ["{time},000; checked; {stage}", "{stage};{time},000", '"{time}","000; {stage}",,'])
def test_dominos_profile_in_other_forms_and_from_midnight(tmp_path, row):
    rows = [row.format(time=time, stage=stage) for time, stage in [("00:00:00", "N1"), ("00:00:30", "Rem")]]
    assert words(read_hypnogram(write(tmp_path, domino(rows)), NIGHT)) == "? ? N1 REM ? ?"


def test_philips_last_stage_lasts_to_the_end_if_its_session_has_no_length(tmp_path):
    path = write(tmp_path, philips().replace("<Duration>180</Duration>", ""))
    assert words(read_hypnogram(path, recording(8, "23:59:00"))) == "W W N1 ? N3 REM REM REM"


def test_wscs_log_counts_from_its_start_and_leaves_out_pauses(tmp_path):
    log = (
        "09:02:00.00\tSTAGE - NO STAGE\n23:59:00.00\tSTART RECORDING\n23:59:00.00\tSTAGE - W\n"
        '23:59:10.00\t"cold, wants a\nblanket\n00:00:00.00\tPAUSED\n00:10:00.00\tRECORDING RESUMED\n'
        "00:10:30.00\tSTAGE - N2\n00:10:40.00\tRESPIRATORY EVENT - DUR: 12.5 SEC. - HYPOPNEA - DESAT 91.0 %\n"
        "00:11:30.00\tSTAGE - R\n00:12:00.00\tPAUSED\n"
    )
    for night in (NIGHT, recording(6, "00:00"), None):
        assert words(read_hypnogram(write(tmp_path, log), night)) == "W W W N2 N2 REM"
    events = read_events(write(tmp_path, log), NIGHT).to_numpy().tolist()
    assert [100, 12.5, "RESPIRATORY EVENT - HYPOPNEA"] in events


@pytest.mark.parametrize("rate", [200, 256, 20_000])
def test_wscs_events_lie_beside_its_stages(tmp_path, rate):
    rows = [
        "Epoch#\tScan # x2\tLength (Scanx2)\tMarker Code\tMarker Text\tChannel #\tTime",
        "1\t\t\t\t\t\t",
        f"2\t{41 * rate}\t{22 * rate}\t200\t OA \t9\t23:59:41",
        "3\t\t\t300\tLM\t5\t12:00:07",
        f"6\t{170 * rate}\t{-900 * (256 if rate == 256 else 200)}\t100\tSaO2\t16\t00:01:50\t88\t4",
    ]
    events, stages = write(tmp_path, "\n".join(rows), "a.sco.txt"), write(tmp_path, EXPORTS["wsc.stg.txt"], "a.stg.txt")
    expected = [[41, 22, "Obstructive apnea"], [67, 0, "LM"], [170, 9, "Desaturation"]]
    assert [read_events(path, NIGHT).to_numpy().tolist() for path in (events, stages)] == [expected] * 2


def test_a_table_that_words_its_rows_as_wsc_does_is_a_table(tmp_path):
    path = write(tmp_path, "Time,Event\n00:00:00,Start Recording\n00:00:00,Stage - W\n00:00:30,Stage - N2\n")
    assert words(read_hypnogram(path, NIGHT)) == "W N2 ? ? ? ?"


def test_wsc_logs_durations_inside_its_text(tmp_path):
    events = read_events(write(tmp_path, EXPORTS["wsc.allscore.txt"]), NIGHT)
    assert events.to_numpy().tolist() == [[0, 0, "START RECORDING"], [41, 22, "RESPIRATORY EVENT - HYPOPNEA"]]


@pytest.mark.parametrize(
    ("text", "message", "column", "expected"),
    [
        (wonambi(ann="Wake NREM1", bo="Wake REM"), "raters are 'ann', 'bo'", "bo", "W REM"),
        (philips(user=()), "only stages are automatic", "MachineStaging", "N2 N2 N2 N2 N2 N2"),
        (philips(user=("AASM", "RK")), "are 'AASM', 'RK'", "rk", "W W N1 ? N3 REM"),
        ("1\t0\t0\n2\t2\t3\n3\t5\t2\n", "may hold stages are '2', '3'", 3, "W N3 N2"),
    ],
)
def test_one_of_several_scorers_must_be_named(tmp_path, text, message, column, expected):
    with pytest.raises(InputError, match=f"{message}.*column="):
        read_hypnogram(write(tmp_path, text), codes="nsrr")
    assert words(read_hypnogram(write(tmp_path, text), codes="nsrr", column=column)) == expected


@pytest.mark.parametrize(
    "text", ["0\t0\n2\t1\n5\t0\n2\t0\n", "0,0\n1,2\n2,5\n3,2\n", "1  0  0\n2  2  0\n3  5  1\n4  2  0", "[0, 2, 5, 2.0]"]
)
def test_codes_beside_flags_and_counters(tmp_path, text):
    assert words(read_hypnogram(write(tmp_path, text), codes="nsrr")) == "W N2 REM N2"
    with pytest.raises(InputError, match="different things in different cohorts"):
        read_hypnogram(write(tmp_path, text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Wake\t90\nN1\t150\nN2\t270\n", "needs a row of column names"),  # starts, ends or durations
        ("30\t0\n60\t2\n90\t2\n", "needs a row of column names"),
        ("0\tW\n3000\tN1\n9000\tN2\n", "needs a row of column names"),  # samples
        ("1\t20\tW\n2\t20\tW\n3\t20\tN1\n", "needs a row of column names"),
        ("Nr;Phase\n1;0\n2;2\n3;2\n", "needs a row of column names"),
        (EXPORTS["wsc.allscore.txt"].replace("N3", "X"), "'STAGE - X' .* is not a known stage"),
        (FLOW.replace(",000-", ",seen,000-"), "is not a time followed"),
        (philips(sessions=2), "2 recording sessions"),
        (EXPORTS["dod.json"][:-9], "broken JSON"),
        ('{"stages": [0, 1]}', "one list with a stage for each epoch"),
        (EXPORTS["domino"][:-18], "row 12: .* is not a time"),
        ("*Duration_sec\t90\nWake\t60\nN1\t30\n", "cannot be negative"),
        ("Event,Stage,Time,Duration\nHypopnea,N1,23:59:10,15\nLeg,N3,00:01:04,2\n", "a list of events with the stage"),
        ("Kind,Stage,Onset,Duration\nHypopnea,N1,10,15\nApnea,N3,124,30.9\n", "a list of events with the stage"),
        ("Event,Stage,Onset\nHypopnea,N1,30\nLeg,N3,120\nLeg,N3,300\n", "a list of events with the stage"),
        ("Type,Stage,Onset,Duration\nApnea,N1,30,30\nApnea,N2,300,30\nApnea,R,420,12\n", "a list of events with the"),
        ("Kind,Stage,Onset\nApnea,N1,34\nApnea,N2,307\nApnea,N2,3312\n", "a list of events with the stage"),
        ("Event,Stage,Onset\nLeg,N2,600\nLeg,N2,622\nLeg,N2,649\nLeg,N2,668\n", "a list of events with the stage"),
        ("Event,Stage,Onset,Duration\nApnea,N2,37,14\nWake,W,90,40\nLeg,N2,307,2\n", "a list of events with the stage"),
        ("Epoch,Event,Stage\n2,Hypopnea,N1\n5,Hypopnea,N3\n", "a list of events with the stage"),
    ],
)
def test_what_is_ambiguous_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_hypnogram(write(tmp_path, text), codes="nsrr")


def test_an_event_list_still_gives_events_and_a_hypnogram_may_note_some(tmp_path):
    path = write(tmp_path, "Event,Stage,Onset,Duration\nHypopnea,N1,10,15\nLeg,N3,124,2\n")
    assert read_events(path).to_numpy().tolist() == [[10, 15, "Hypopnea"], [124, 2, "Leg"]]
    assert words(read_hypnogram(write(tmp_path, "Epoch,Event,Stage\n1,,W\n2,Apnea,N2\n4,,N2\n"))) == "W N2 ? N2"


def test_an_event_with_no_onset_is_left_out(tmp_path):
    path = write(tmp_path, "onset\tduration\ttrial_type\nn/a\tn/a\tlights off\n0\t30\tN2\n5\t1\tSnore\n")
    assert words(read_hypnogram(path)) == "N2"
    with pytest.warns(InputWarning, match="1 events have no onset"):
        assert read_events(path)["name"].tolist() == ["Snore"]


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("mesa-sleep-0001-nsrr.xml", "Hypopnea"),
        ("mros-visit1-aa0001-nsrr.xml", "Hypopnea"),
        ("chat-baseline-300001-nsrr.xml", "Mixed apnea"),
        ("other.xml", "Unsure"),
    ],
)
def test_unsure_means_what_its_cohort_says(tmp_path, file, name):
    path = write(tmp_path, nsrr(("Respiratory|Respiratory", "Unsure|Unsure", 40, 12)), file)
    assert read_events(path).to_numpy().tolist() == [[40, 12, name]]


@pytest.mark.parametrize("sidecar", ["sub-1/eeg/sub-1_task-sleep_events.json", "task-sleep_events.json", "events.json"])
def test_a_bids_sidecar_defines_the_codes(tmp_path, sidecar):
    (tmp_path / "sub-1/eeg").mkdir(parents=True)
    levels = {
        "1": "Wake",
        "2": {"Description": "REM sleep"},
        "3": "NREM stage 1",
        "6": "Artefact",
        "8": "Unplugged",
    }
    write(tmp_path, json.dumps({"staging": {"Levels": levels}}), sidecar)
    write(tmp_path, json.dumps({"staging": {"Levels": {"1": "N3"}}}), "task-other_events.json")

    def read(codes, *values):
        rows = "".join(f"{30 * n}\t0\t{value}\n" for n, value in enumerate(values))
        path = write(tmp_path, f"onset\tduration\tstaging\n{rows}", "sub-1/eeg/sub-1_task-sleep_events.tsv")
        return words(read_hypnogram(path, codes=codes))

    assert read(None, 1, 3, 6, 2) == "W N1 ? REM"
    assert read("8=?, 9=N2", 1, 8, 9) == "W ? N2"
    for codes, values, message in [
        ("nsrr", [1], "defines the code 1 as 'Wake', and the table 'nsrr' as N1"),
        (None, [1, 9], "does not define the code 9"),
        (None, [1, 8], "'Unplugged' .* is not a known stage"),
    ]:
        with pytest.raises(InputError, match=message) as refusal:
            read(codes, *values)
        assert "will do" not in str(refusal.value)


def test_visbrains_description_gives_the_codes_and_their_length(tmp_path):
    write(tmp_path, "time 10\nW 5\nN1 3\nREM 0\nArt -1\n", "night_description.txt")
    path = write(tmp_path, "\n".join(map(str, np.repeat([5, 3, -1, 0], 3))), "night.txt")
    assert words(read_hypnogram(path, recording(4))) == "W N1 ? REM"


def write_wfdb(folder, suffix, seconds, symbols, notes=None):
    write(folder, "night 1 10 1800\nnight.dat 16 1/uV 16 0 0 0 0 EEG\n", "night.hea")
    samples = (np.array(seconds) * 10).astype(int)
    wfdb.Annotation("night", suffix, samples, list(symbols), aux_note=notes).write(folder / f"night.{suffix}")
    return folder / f"night.{suffix}"


def test_slpdb_notes_are_a_stage_and_then_events(tmp_path):
    path = write_wfdb(tmp_path, "st", [0.1, 30, 60, 90, 150], '"' * 5, ["W", "2 OA", "4", "MT", "R H LA"])
    assert words(read_hypnogram(path)) == "W N2 N3 ? ? REM"
    assert read_events(path).to_numpy().tolist() == [
        [30, 30, "Obstructive apnea"],
        [150, 30, "Hypopnea"],
        [150, 30, "Leg movements with arousal"],
    ]


def test_wfdb_symbols_are_events_and_never_stages(tmp_path):
    minutes = write_wfdb(tmp_path, "apn", [0, 60, 120], "NAN")
    assert read_events(minutes).to_numpy().tolist() == [[60, 60, "Apnea"]]
    beats = write_wfdb(tmp_path, "atr", [0, 1, 2], "+NR", ["(N", "", ""])
    assert read_events(beats)["name"].tolist() == ["Rhythm N", "Normal beat", "Right bundle branch block beat"]
    for path in (minutes, beats):
        with pytest.raises(InputError, match="holds no sleep stages"):
            read_hypnogram(path)
