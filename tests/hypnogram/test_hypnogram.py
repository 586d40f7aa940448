import datetime
import io
import math
import subprocess
import sys

import edfio
import mne
import numpy as np
import pandas as pd
import pyedflib
import pytest
import yasa
from matplotlib.image import imread

from pysleep.errors import InputError
from pysleep.hypnogram import STAGES, Hypnogram
from pysleep.hypnogram.classes import CLASS_SETS
from pysleep.hypnogram.reading import read_events, read_hypnogram
from tests.hypnogram.files import recording, write_edf

START = datetime.time(23, 58, 7, 250_000)


def night(classes=STAGES, start_time=START, seed=0):
    random = np.random.default_rng(seed)
    stages = np.r_[-1, 0, 0, random.integers(-1, len(classes), 40).repeat(random.integers(1, 14, 40)), 0, -1]
    return Hypnogram(stages, random.dirichlet(np.ones(len(classes)), len(stages)), start_time, classes)


def test_statistics_of_a_night_worked_by_hand():
    statistics = Hypnogram([0, 0, 1, 2, 0, -1, 3, 4, 4, 0]).statistics()
    expected = {"TIB": 5, "SPT": 3.5, "TST": 2.5, "WASO": 0.5, "SE": 50, "SOL": 1, "REM_latency": 2.5, "%REM": 40}
    assert {name: statistics[name] for name in expected} == expected
    assert (statistics["W"], statistics["unscored"]) == (2, 0.5)


@pytest.mark.parametrize("classes", CLASS_SETS)
@pytest.mark.parametrize("seed", [0, 1, 2, None])
def test_statistics_agree_with_yasa(classes, seed):
    hypnogram = Hypnogram([0, 0, -1], classes=classes) if seed is None else night(classes, seed=seed)
    expected = hypnogram.to_yasa().sleep_statistics()
    if "REM" in classes:
        expected["REM_LATENCY"] = expected.pop("Lat_REM") - expected["SOL"]
    expected["W"], expected["UNSCORED"] = expected.pop("WAKE"), expected.pop("UNS")
    ours = {name.upper(): value for name, value in hypnogram.statistics().items()}
    assert len(expected) > 10
    for name, value in expected.items():
        assert ours[name.upper()] == pytest.approx(value, abs=1e-4, nan_ok=True), name


def test_statistics_of_a_real_night_agree_with_yasa(real_data):
    path = real_data / "annotations/yasa/data_full_6hrs_100Hz_hypno_30s.txt"
    expected = yasa.Hypnogram.from_integers(np.loadtxt(path, dtype=int)).sleep_statistics()
    ours = read_hypnogram(path, codes="yasa").statistics()
    assert ours["REM_latency"] == expected["Lat_REM"] - expected["SOL"]
    shared = ours.keys() & expected.keys()
    assert len(shared) == 17
    assert {name: ours[name] for name in shared} == pytest.approx({name: expected[name] for name in shared}, abs=1e-4)


def test_an_empty_night_has_no_efficiency():
    assert math.isnan(Hypnogram([]).statistics()["SE"])


@pytest.mark.parametrize("classes", CLASS_SETS)
@pytest.mark.parametrize("form", [".tsv", ".csv", ".edf", "mne", "yasa"])
def test_every_export_reads_back_unchanged(tmp_path, form, classes):
    nights = [night(classes), *(Hypnogram(stages, classes=classes) for stages in ([0], [-1, -1], [0, 1, 1]))]
    for number, original in enumerate([*nights, night(classes, datetime.time())]):
        export = original.save(tmp_path / f"é{number}{form}") if "." in form else getattr(original, f"to_{form}")()
        back = read_hypnogram(export)
        np.testing.assert_array_equal(back.stages, original.stages, strict=True)
        assert back.classes == classes
        assert read_events(export).empty
        if "." in form:
            assert back.start_time == original.start_time
        if form in (".tsv", ".csv", "yasa"):
            np.testing.assert_array_equal(back.probabilities, original.probabilities, strict=True)


@pytest.mark.parametrize("suffix", [".tsv", ".edf"])
def test_an_export_keeps_its_place_in_a_recording(tmp_path, suffix):
    path = Hypnogram([0, 2], start_time=datetime.time(22, 1)).save(tmp_path / f"night{suffix}")
    assert read_hypnogram(path, recording(4, "22:00:00", "2020-01-01")).stages.tolist() == [-1, -1, 0, 2]
    assert read_hypnogram(path, recording(2 * 2880, "22:01:00")).stages[:3].tolist() == [0, 2, -1]


def test_the_table_is_bids_style(tmp_path):
    path = Hypnogram([0, -1, 4]).save(tmp_path / "night.tsv")
    assert path.read_text() == "onset\tduration\tstage\n0\t30\tW\n30\t30\tn/a\n60\t30\tREM\n"
    table = pd.read_csv(night().save(tmp_path / "full.tsv"), sep="\t")
    np.testing.assert_allclose(table.filter(like="probability_"), night().probabilities, rtol=1e-6)


def test_other_programs_read_the_edf_export_and_find_no_patient_or_date(tmp_path):
    path = Hypnogram([0, 0, 3, -1, 4], start_time=START).save(tmp_path / "night.edf")
    expected = [
        (0, 60, "Sleep stage W"),
        (60, 30, "Sleep stage N3"),
        (90, 30, "Sleep stage ?"),
        (120, 30, "Sleep stage R"),
    ]
    edf = edfio.read_edf(path)
    assert [tuple(annotation) for annotation in edf.annotations] == expected
    assert (edf.starttime, edf.startdate) == (START, datetime.date(1985, 1, 1))
    assert set(edf.local_patient_identification.split()) == {"X"}
    with pyedflib.EdfReader(str(path)) as reader:
        assert list(zip(*reader.readAnnotations(), strict=True)) == expected
    notes = mne.read_annotations(path)
    assert list(zip(notes.onset, notes.duration, notes.description, strict=True)) == expected


def test_mne_lays_the_annotations_on_a_recording(tmp_path):
    raw = mne.io.read_raw_edf(write_edf(tmp_path / "a.edf", time="22:00", date="2020-01-01", epochs=3), verbose="error")
    raw.set_annotations(Hypnogram([0, 2, 2]).to_mne())
    assert raw.annotations.onset.tolist() == [0, 30]
    assert read_hypnogram(raw, raw).stages.tolist() == [0, 2, 2]


@pytest.mark.parametrize("suffix", [".tsv", ".edf", ".png"])
def test_saving_replaces_a_file_only_when_asked(tmp_path, suffix):
    path = tmp_path / f"night{suffix}"
    path.write_text("mine")
    with pytest.raises(InputError, match="overwrite=True"):
        Hypnogram([0]).save(path)
    assert path.read_text() == "mine"
    Hypnogram([0]).save(path, overwrite=True)
    assert path.read_bytes() != b"mine"
    assert list(tmp_path.iterdir()) == [path]


def test_saving_never_replaces_a_recording(tmp_path):
    path = write_edf(tmp_path / "night.edf", epochs=1)
    before = path.read_bytes()
    with pytest.raises(InputError, match="is a recording"):
        Hypnogram([0]).save(path, overwrite=True)
    assert path.read_bytes() == before


def test_merging_sums_probabilities():
    merged = Hypnogram([0, 1, 3, 4, -1], np.full((5, 5), 0.2)).merge(("W", "NREM", "REM"))
    assert merged.stages.tolist() == [0, 1, 1, 2, -1]
    np.testing.assert_allclose(merged.probabilities[0], [0.2, 0.6, 0.2], rtol=1e-6)
    with pytest.raises(InputError, match="cannot be merged"):
        merged.merge(STAGES)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"stages": [0, 5]}, "stage 5"),
        ({"stages": [0.5]}, "stage 0.5"),
        ({"stages": ["W"]}, "whole number"),
        ({"stages": [0], "probabilities": [[1, 0]]}, "shape"),
        ({"stages": [0], "classes": ("A", "B")}, "must be one of"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        Hypnogram(**arguments)


def test_the_plot_shows_each_stage_at_its_time():
    figure = Hypnogram([0, 0, 4, -1], np.eye(5)[[0, 0, 4, 4]], datetime.time(23)).plot(title="$5 or $_")
    stages, density = figure.axes
    rows = [label.get_text() for label in stages.get_yticklabels()]
    assert rows == ["W", "REM", "N1", "N2", "N3"]
    np.testing.assert_allclose(stages.collections[1].get_segments(), [[[23 + 2 / 120, 1], [23 + 3 / 120, 1]]])
    assert [text.get_text() for text in density.get_legend().get_texts()] == [*rows, "Unscored"]
    assert imread(io.BytesIO(figure._repr_png_())).std() > 0.05


def test_the_truth_is_drawn_above_in_the_same_classes():
    night = Hypnogram([0, 0, 1, 1], classes=("W", "Sleep"))
    truth, predicted = night.plot(truth=Hypnogram([0, 2, 3, 4])).axes
    np.testing.assert_allclose(truth.collections[1].get_segments(), [[[1 / 120, 1], [4 / 120, 1]]])
    np.testing.assert_allclose(predicted.collections[1].get_segments(), [[[2 / 120, 1], [4 / 120, 1]]])
    with pytest.raises(InputError, match="3 epochs"):
        night.plot(truth=Hypnogram([0, 2, 3]))


def test_plotting_leaves_pyplot_alone(tmp_path):
    script = (
        "import sys, pysleep; pysleep.Hypnogram([0, 1], classes=('W', 'NREM', 'REM')).save(sys.argv[1]);"
        "assert not {'matplotlib.pyplot', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "night.svg"], check=True)
    assert "NREM" in (tmp_path / "night.svg").read_text()
