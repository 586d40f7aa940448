import pytest
import torch

from pysleep.errors import InputError
from pysleep.training.run_folder import Checkpoint, RunFolder
from pysleep.training.settings_file import read_settings

STATE = {"weights/a": torch.ones(2, 3), "weights/b": torch.ones(2, dtype=torch.bfloat16), "step/a": torch.tensor(3.0)}
LOG = [{"step": 1, "loss": 2.5}]
NOT_RECORDS = {"nested": "[" * 100_000, "cut": '{"format": 1, "ru', "list": "[1]", "null": "null"}


def test_a_changed_byte_in_a_checkpoint_never_changes_what_resumes(tmp_path):
    folder = RunFolder(tmp_path)
    folder.write_checkpoint(Checkpoint(3, LOG, STATE))
    assert folder.read_checkpoint().step == 3
    whole = folder.checkpoint.read_bytes()
    for at in range(0, len(whole), 3):
        folder.checkpoint.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        try:
            checkpoint = folder.read_checkpoint()
        except InputError as error:
            assert "checkpoint.safetensors is damaged" in str(error)
        else:
            assert (checkpoint.step, checkpoint.log) == (3, LOG)
            torch.testing.assert_close(checkpoint.state, STATE, rtol=0, atol=0)


@pytest.mark.parametrize("name", NOT_RECORDS)
def test_a_damaged_description_or_log_is_named(tmp_path, name):
    folder = RunFolder(tmp_path)
    for path, read in [(folder.description, folder.refuse_strangers), (folder.log, folder.read_log)]:
        path.write_text(NOT_RECORDS[name])
        with pytest.raises(InputError, match=f"{path.name} is damaged"):
            read()


@pytest.mark.parametrize(("version", "cause"), [("3", "newer pysleep"), ("Infinity", "damaged")])
def test_a_run_in_another_format_is_refused(tmp_path, version, cause):
    (tmp_path / "run.json").write_text(f'{{"format": {version}, "run": {{}}}}')
    with pytest.raises(InputError, match=cause):
        RunFolder(tmp_path).refuse_strangers()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a = " + "[" * 9000, "recursion"),
        ("a." * 10_000 + "a = 1", "limit of 20,000 characters"),
        ("steps = " + "9" * 400, "'steps' must be"),
        ('recipe = [["hybrid"]]', "'recipe' must be"),
        ('modalities = [{name = "x", label = "X"}]', "its keys are name, kind, labels"),
        ("[training]\nsteps = 1", "under no"),
    ],
    ids=["nested", "long", "huge number", "list", "modality", "heading"],
)
def test_senseless_settings_are_refused(tmp_path, text, cause):
    (tmp_path / "settings.toml").write_text(text)
    with pytest.raises(InputError, match=rf"settings\.toml.*{cause}"):
        read_settings(tmp_path / "settings.toml")
