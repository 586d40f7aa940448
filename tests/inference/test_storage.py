import datetime
import errno
import json
import shutil
from pathlib import Path

import edfio
import numpy as np
import pandas as pd
import pytest

import pysleep
from pysleep import InputError
from pysleep.files import replacing
from tests.inference.examples import APNEA, PER_NIGHT, make_signals, model_of
from tests.io.physiology import write_edf


@pytest.fixture
def saved(any_stager, tmp_path):
    any_stager.save(tmp_path / "model")
    return tmp_path / "model"


def test_a_loaded_model_predicts_the_same(stager, night, tmp_path):
    stager.save(tmp_path / "model")
    assert sorted(path.name for path in (tmp_path / "model").iterdir()) == ["config.json", "model.safetensors"]
    loaded = pysleep.load(tmp_path / "model", "cpu")
    np.testing.assert_array_equal(loaded.predict(night.path).probabilities, stager.predict(night.path).probabilities)
    np.testing.assert_array_equal(loaded.embed(night.path, "night"), stager.embed(night.path, "night"))


@pytest.mark.parametrize("task", [APNEA, PER_NIGHT])
def test_every_kind_of_head_and_the_subjects_survive(night, tmp_path, task):
    model = model_of("omnisleep", task, modalities=("eeg", "ecg"))
    model.with_head(model.head, pd.DataFrame({"path": str(night.path), "subject": ["ann", "bob"]})).save(tmp_path)
    loaded = pysleep.load(tmp_path, "cpu")
    assert (loaded.head.task, loaded.head.modalities) == (task, ("eeg", "ecg"))
    pd.testing.assert_frame_equal(pd.DataFrame(loaded.predict(night.path)), pd.DataFrame(model.predict(night.path)))
    assert (loaded.seen(["ann", "bob", "cy"]), loaded.seen(["cy"])) == (2, 0)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
@pytest.mark.parametrize("keep", [0, 0.5, None])
def test_a_truncated_or_missing_file_is_named(saved, name, keep):
    content = (saved / name).read_bytes()
    (saved / name).unlink()
    if keep is not None:
        (saved / name).write_bytes(content[: int(keep * len(content))])
    with pytest.raises(InputError, match=name):
        pysleep.load(saved)


@pytest.mark.parametrize("text", ["[" * 100_000, '{"format": Infinity}', "[1]", "<html>"], ids=lambda text: text[:12])
def test_another_kind_of_description_is_named(saved, text):
    (saved / "config.json").write_text(text)
    with pytest.raises(InputError, match=r"config\.json is damaged"):
        pysleep.load(saved)


def test_one_changed_bit_in_the_weights_is_caught(saved):
    weights = bytearray((saved / "model.safetensors").read_bytes())
    weights[-5] ^= 1
    (saved / "model.safetensors").write_bytes(weights)
    with pytest.raises(InputError, match="truncated or altered"):
        pysleep.load(saved)


@pytest.mark.parametrize(("change", "message"), [({"modalities": ["eeg"]}, "altered"), ({"format": 99}, "Upgrade")])
def test_an_altered_or_newer_description_is_refused(saved, change, message):
    path = saved / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        pysleep.load(saved)


def test_an_editor_may_lay_the_description_out_anew(saved):
    path = saved / "config.json"
    path.write_bytes(json.dumps(json.loads(path.read_text()), indent=4).replace("\n", "\r\n").encode("utf-8-sig"))
    assert pysleep.load(saved).head is not None


def test_saving_over_a_model_needs_leave(saved):
    other = model_of("omnisleep", None)
    with pytest.raises(InputError, match="already exists"):
        other.save(saved)
    assert pysleep.load(saved).head is not None
    other.save(saved, overwrite=True)
    assert pysleep.load(saved).head is None


def test_a_folder_that_cannot_be_made_is_named(any_stager, saved):
    with pytest.raises(InputError, match="cannot be written"):
        any_stager.save(saved / "config.json" / "model")


def test_a_trained_model_holds_no_patient_details_or_paths(tmp_path):
    paths = [tmp_path / f"Quillfeather{number}.edf" for number in range(2)]
    patient = edfio.Patient(code="MRN77120", name="Zebediah", birthdate=datetime.date(1951, 8, 2))
    for seed, path in enumerate(paths):
        write_edf(path, make_signals(6, seed), patient=patient)
    nights = pd.DataFrame({"path": paths, "subject": ["Quillfeather0", "Quillfeather1"], "site": "Wrenfield"})
    model = pysleep.pretrain(nights, "omnisleep", "tiny", steps=1, batch_size=2, device="cpu", progress=False)
    model.save(tmp_path / "model")
    assert pysleep.load(tmp_path / "model").seen(nights["subject"]) == 2
    written = b"".join(path.read_bytes() for path in (tmp_path / "model").iterdir())
    for secret in ("Quillfeather", "Zebediah", "MRN77120", "AUG-1951", "1951-08", "Wrenfield", tmp_path.name):
        assert secret.encode() not in written


@pytest.mark.parametrize("renames", range(4))
def test_a_kill_while_saving_over_a_model_leaves_the_old_or_the_new(saved, tmp_path, monkeypatch, renames):
    rename, done = Path.replace, []

    def look_then_rename(source, target):
        if len(done) == renames:
            shutil.copytree(saved, tmp_path / "killed")
        done.append(rename(source, target))

    monkeypatch.setattr(Path, "replace", look_then_rename)
    model_of("omnisleep", None).save(saved, overwrite=True)
    killed = tmp_path / "killed" if renames < len(done) else saved
    assert (pysleep.load(killed).head is None) == (renames >= 2)
    model_of("sleep2vec", None).save(killed, overwrite=True)
    assert pysleep.load(killed).network.name == "sleep2vec"
    assert not list(killed.glob(".config*"))


def test_a_full_disk_names_the_file(tmp_path):
    with pytest.raises(OSError, match="No space") as caught, replacing(tmp_path / "checkpoint"):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert caught.value.filename == str(tmp_path / "checkpoint")
