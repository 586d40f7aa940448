import warnings

import edfio
import numpy as np
import pandas as pd
import pytest

import pysleep
from pysleep.cohort.manifest import night_hypnogram
from pysleep.errors import InputError, InputWarning
from pysleep.inference import targets
from pysleep.inference.event_labels import mark_epochs
from pysleep.inference.targets import read_target
from tests.cohort.mock_folders import write_night

NAN = np.nan


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    return pysleep.scan(pysleep.simulate(tmp_path_factory.mktemp("targets"), people=9, hours=0.75))


@pytest.mark.parametrize(
    ("cells", "name", "classes", "labels"),
    [
        ([1, 0, None], "x", ("0", "1"), [1, 0, NAN]),
        ([True, False, None], "x", ("False", "True"), [1, 0, NAN]),
        (["Yes", " no", "yes", "unknown", "N/A", ""], "x", ("no", "Yes"), [1, 0, 1, NAN, NAN, NAN]),
        (["case", "control"], "X", ("control", "case"), [1, 0]),
        (["Apnea", "No apnea"], "x", ("No apnea", "Apnea"), [1, 0]),
        (["none", "mild", "severe"], "x", ("none", "mild", "severe"), [0, 1, 2]),
        ([0, 3, 1], "x", ("0", "1", "3"), [0, 2, 1]),
        ([0, 3, 1], "x:number", (), [0, 3, 1]),
        ([31.5, 4, None, 60], "x", (), [31.5, 4, NAN, 60]),
        (["12,5", "3,25", "40,5"], "x", (), [12.5, 3.25, 40.5]),
        ([1e-7, 2e20, 3.0], "x", (), np.float32([1e-7, 2e20, 3])),
        ([100, 300, 200], "x:classes", ("100", "200", "300"), [0, 2, 1]),
    ],
)
def test_columns(cells, name, classes, labels):
    target = read_target(pd.DataFrame({"x": cells}), name)
    assert target.task.outputs[0].classes == classes
    np.testing.assert_array_equal(np.ravel(target.labels), labels)


def test_stray_text_among_numbers_is_named():
    with pytest.raises(InputError, match="'ahi' should hold numbers, and holds '>30'"):
        read_target(pd.DataFrame({"ahi": [3, 12.5, ">30"]}), "ahi")


@pytest.mark.parametrize(
    ("onset", "duration", "marked"),
    [
        (30, 30, [1]),
        (27, 20, [1]),
        (20, 20, [0, 1]),
        (29, 3, [1]),
        (30, 0, [1]),
        (0, 0, [0]),
        (-50, 10, []),
        (85, 99, [2]),
    ],
)
def test_which_epochs_an_event_marks(onset, duration, marked):
    assert np.flatnonzero(mark_epochs(np.array([onset]), np.array([duration]), 3)).tolist() == marked


def test_merged_stages(nights):
    five, four, three = (
        read_target(nights[:2], name).labels[0][:, 0].astype(int) for name in ("stage", "stage4", "stage3")
    )
    assert four.tolist() == np.array([0, 1, 1, 2, 3])[five].tolist()
    assert three.tolist() == np.array([0, 1, 1, 1, 2])[five].tolist()


def test_a_stage_that_never_occurs_hints_at_wrong_codes(nights, tmp_path):
    (tmp_path / "stages.txt").write_text("W\nN1\nN2\n" * 30)
    with pytest.warns(InputWarning, match="N3 or REM"):
        notes = read_target(nights[:1].assign(hypnogram=str(tmp_path / "stages.txt")), "stage").notes
    assert "N3 or REM" in notes[0]


def test_a_night_that_nobody_scored_for_events_is_unknown(nights, tmp_path):
    rows = nights[:3].copy()
    for index, name in enumerate(("Obstructive Apnoea", "Hypopnea", "Lights off")):
        (tmp_path / f"{index}.csv").write_text(f"onset,duration,event\n35,20,{name}\n")
    rows["event_file"] = [str(tmp_path / f"{index}.csv") for index in range(3)]
    assert [np.flatnonzero(each).tolist() for each in read_target(rows, "event:apnea").labels] == [[1], [], []]
    assert [each.sum() for each in read_target(rows, "event:Apnea|Hypopnea").labels] == [1, 1, 0]

    rows = rows.drop(columns="event_file").assign(hypnogram=rows["event_file"])
    with pytest.warns(InputWarning, match="no sign that it was scored: 2.*event_file"):
        assert [len(each) for each in read_target(rows, "event:Lights off").labels] == [0, 0, 90]


def test_a_repair_that_many_nights_need_is_told_once(nights, monkeypatch):
    def repaired(row, classes):
        warnings.warn(f"{row['hypnogram']}: 2 epochs were dropped after 'Mr X'", InputWarning, stacklevel=1)
        return night_hypnogram(row, classes)

    monkeypatch.setattr(targets, "night_hypnogram", repaired)
    with pytest.warns(InputWarning, match="likewise in 8 more") as caught:
        notes = read_target(nights, "stage").notes
    assert len(caught) == 1
    assert notes == ["In the scoring of 9 of 9 nights: … epochs were dropped after …."]


def annotated(path, events):
    """Three epochs."""
    notes = [edfio.EdfAnnotation(35, 20, text) for text in events]
    edfio.Edf([edfio.EdfSignal(np.arange(90.0), 1, label="SpO2")], annotations=notes).write(path)
    return str(path)


@pytest.mark.parametrize("osa", [[0, 0, 0], [1, 1, 0], [0, 0, 1]])
def test_no_diagnosis_decides_whether_a_blank_night_counts(tmp_path, osa):
    paths = [annotated(tmp_path / f"{at}.edf", each) for at, each in enumerate([["Apnea"], ["Apnea"], []])]
    table = pd.DataFrame({"path": paths, "osa": osa})
    with pytest.warns(InputWarning, match="no sign that it was scored: 1"):
        assert list(map(len, read_target(table, "event:Apnea").labels)) == [3, 3, 0]
    assert read_target(table.assign(event_file=paths), "event:Apnea").labels[2][:, 0].tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("name", "yes", "no"),
    [
        ("Apnea", ["resp_centralapnea", "APNEA-MIXED", "ObstructiveApnoea", "Apneas"], ["resp_hypopnea", "tachyapnea"]),
        ("ObstructiveApnea", ["ObstructiveApnea", "Obstructive apnoea"], ["Central apnea"]),
        ("obstructive apnea", ["resp_obstructiveapnea", "ObstructiveApnea"], ["resp_centralapnea"]),
        ("SpO2 desaturation", ["SpO2 desaturation", "SPO2_DESATURATION"], ["SpO2 artifact"]),
        ("spo2 desaturation", ["SpO2 desaturation"], []),
        ("Arousal (ASDA)|LM", ["Arousal (ASDA)", "LM"], ["Arousal", "PLM", "calm"]),
    ],
)
def test_an_event_is_found_however_its_words_are_joined(tmp_path, name, yes, no):
    paths = [annotated(tmp_path / f"{at}.edf", [text]) for at, text in enumerate(yes + no)]
    labels = read_target(pd.DataFrame({"path": paths, "event_file": paths}), f"event:{name}").labels
    assert [each.sum() for each in labels] == [1] * len(yes) + [0] * len(no)


def test_an_annotation_that_denies_the_event_is_a_no(tmp_path):
    texts = ["Apnea", "No apnea", "non-apnoea", "NoApnea", "Mono apnea"]
    rows = pd.DataFrame({"path": [annotated(tmp_path / f"{at}.edf", [text]) for at, text in enumerate(texts)]})
    assert [each.sum() for each in read_target(rows, "event:Apnea").labels] == [1, 0, 0, 0, 1]
    assert [each.sum() for each in read_target(rows, "event:No apnea").labels] == [0, 1, 0, 1, 0]


def test_a_cohort_in_fewer_stages_serves_the_targets_that_need_no_more(tmp_path):
    write_night(tmp_path / "n1.edf")
    (tmp_path / "n1.txt").write_text("W\nLight\nDeep\nREM\n")
    nights = pysleep.scan(tmp_path)
    assert nights["scoring_problem"][0] is None
    assert np.ravel(read_target(nights, "stage4").labels).tolist() == [0, 1, 2, 3]
    assert np.ravel(read_target(nights, "stage3").labels).tolist() == [0, 1, 1, 2]
    with pytest.raises(InputError, match="serves for the target 'stage4'"):
        read_target(nights, "stage")


@pytest.mark.parametrize(("name", "label"), [("mesa-sleep-0001", 1), ("renamed", NAN)])
def test_an_unsure_event_never_counts_as_no_event(tmp_path, name, label):
    write_night(tmp_path / f"{name}.edf")
    (tmp_path / f"{name}.tsv").write_text("onset\tduration\tevent\n5\t15\tHypopnea\n65\t15\tUnsure\n")
    labels = read_target(pysleep.scan(tmp_path), "event:Hypopnea").labels
    np.testing.assert_array_equal(np.ravel(labels), [1, 0, label, 0])
