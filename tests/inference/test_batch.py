import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pysleep
from pysleep import InputError, InputWarning
from pysleep.inference.batch import embed_files, score_files
from tests.inference.examples import APNEA, PER_NIGHT, make_signals, model_of
from tests.io.physiology import write_edf


def write_nights(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    return [write_edf(folder / name, make_signals(2 + seed, seed)) for seed, name in enumerate(names)]


def test_a_bad_file_does_not_stop_the_rest(any_stager, tmp_path):
    first, last = write_nights(tmp_path, "first.edf", "last.edf")
    (tmp_path / "bad.edf").write_text("not a recording")
    with pytest.warns(InputWarning, match="Skipped") as caught:
        table = score_files(any_stager, [first, tmp_path / "bad.edf", tmp_path / "absent.edf", last], tmp_path / "out")
    assert sum(each.category is pysleep.SkippedNightWarning for each in caught) == 2
    assert table["problem"].notna().tolist() == table["output"].isna().tolist() == [False, True, True, False]
    assert "bad.edf" in table["problem"][1]
    hypnogram = any_stager.predict(last)
    assert pysleep.read_hypnogram(tmp_path / "out/last-predicted.tsv").stages.tolist() == hypnogram.stages.tolist()
    assert table.iloc[3][list(hypnogram.statistics())].tolist() == pytest.approx(
        list(hypnogram.statistics().values()), nan_ok=True
    )


def test_files_of_one_name_do_not_collide(any_stager, tmp_path):
    paths = write_nights(tmp_path, "a/night.edf", "b/NIGHT.edf", "x/a/night.edf", "a-night.edf", "lone.edf")
    table = embed_files(any_stager, paths, tmp_path / "out")
    names = [Path(output).name.removesuffix("-embedding.npy") for output in table["output"]]
    assert [re.sub("-[0-9a-f]{8}$", "-MARK", name) for name in names] == [
        "a-night-MARK",
        "b-NIGHT-MARK",
        "a-night-MARK",
        "a-night",
        "lone",
    ]
    for path, output in zip(paths, table["output"], strict=True):
        np.testing.assert_array_equal(np.load(output), any_stager.embed(path))


@pytest.mark.filterwarnings("ignore::pysleep.SkippedNightWarning")
def test_a_cohort_that_grows_never_gives_one_night_the_name_of_another(any_stager, tmp_path):
    paths = write_nights(tmp_path, "bern/psg/001.edf", "cairo/psg/001.edf", "athens/psg/001.edf")
    before = embed_files(any_stager, paths[:2], tmp_path / "out")["output"].tolist()
    after = embed_files(any_stager, sorted(paths), tmp_path / "out")
    assert after["problem"].isna().tolist() == [True, False, False]
    for path, output in zip(paths, [*before, after["output"][0]], strict=True):
        np.testing.assert_array_equal(np.load(output), any_stager.embed(path))


def test_folders_files_and_manifests_mix(any_stager, tmp_path):
    *_, lone, listed = write_nights(tmp_path, "psg/a.edf", "psg/b.edf", "lone.edf", "listed.edf")
    (tmp_path / "list.csv").write_text("path,eeg\nlisted.edf,E1-M2\n")
    table = embed_files(any_stager, [tmp_path / "psg", lone, tmp_path / "list.csv"], tmp_path / "out", per="night")
    assert [Path(path).stem for path in table["path"]] == ["a", "b", "lone", "listed"]
    np.testing.assert_array_equal(
        np.load(table["output"][3]), any_stager.embed(listed, "night", channels={"eeg": "E1-M2"})
    )


def test_nothing_is_overwritten_unless_asked(any_stager, night, tmp_path):
    (tmp_path / "night-predicted.tsv").write_text("mine")
    with pytest.warns(InputWarning, match="exists"):
        score_files(any_stager, night.path, tmp_path)
    assert (tmp_path / "night-predicted.tsv").read_text() == "mine"
    assert score_files(any_stager, night.path, tmp_path, overwrite=True)["problem"].isna().all()
    assert len(pysleep.read_hypnogram(tmp_path / "night-predicted.tsv")) == 20


@pytest.mark.parametrize("form", ["tsv", "edf"])
def test_a_later_scan_takes_predictions_for_neither_scoring_nor_recordings(any_stager, night, tmp_path, form):
    shutil.copy(night.path, tmp_path)
    score_files(any_stager, tmp_path, tmp_path, format=form)
    assert pysleep.scan(tmp_path)["hypnogram"].isna().tolist() == [True]


def test_event_and_per_night_heads_write_tables(night, tmp_path):
    events = score_files(model_of("omnisleep", APNEA), night.path, tmp_path, format="csv")
    assert len(pd.read_csv(events["output"][0])) == 20
    model = model_of("omnisleep", PER_NIGHT)
    table = score_files(model, night.path, tmp_path)
    written = pd.read_csv(table["output"][0], sep="\t")
    assert written["age"][0] == pytest.approx(table["age"][0]) == model.predict(night.path)["age"]


def test_bad_settings_stop_before_any_file(any_stager, night, tmp_path):
    for settings in ({"format": "xlsx"}, {"lookahead": -1}, {"modalities": "ppg"}, {"channels": {"brain": "C4"}}):
        with pytest.raises(InputError):
            score_files(any_stager, night.path, tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()
