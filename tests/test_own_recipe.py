"""Building on pysleep from outside: your own signals, recipe and settings."""

import json
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pysleep
from pysleep import InputError, InputWarning
from pysleep.cli import main
from pysleep.recipes import RECIPES
from tests.inference.examples import assert_same, play
from tests.io.physiology import write_edf
from tests.training.runs import assert_identical, before_step
from tests.wrist import MOTION, PULSE, RATES, Agreement, AgreementConfig, wrist_night

SHORT = {"steps": 3, "window": 8, "batch_size": 2, "validations": 1, "device": "cpu", "progress": False}
IN_A_NEW_PROCESS = """
import sys, numpy as np, pysleep
from tests.wrist import Agreement, RATES, wrist_night

folder = sys.argv[1]
model = pysleep.load(f"{folder}/run", recipe=Agreement)
report = pysleep.probe(model, f"{folder}/nights", folds=2, progress=False)
signals, _ = wrist_night(9)
stream = report.model.stream(RATES, lookahead=1)
epochs = []
for second in range(0, 720, 7):
    epochs += stream.push({label: x[second * rate : (second + 7) * rate] for label, (x, rate) in signals.items()})
epochs += stream.flush()
assert {epoch.modalities for epoch in epochs} == {("pulse", "motion")}
np.savez(
    f"{folder}/results.npz",
    embedding=model.embed(pysleep.from_arrays(signals)),
    live=[epoch.probabilities for epoch in epochs],
    offline=report.model.predict(pysleep.from_arrays(signals), lookahead=1).probabilities,
)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wrist")
    (folder / "nights").mkdir()
    for person in range(4):
        signals, stages = wrist_night(person)
        write_edf(folder / f"nights/p{person}.edf", {at: (*pair, "", (-4, 4)) for at, pair in signals.items()})
        pysleep.Hypnogram(stages).save(folder / f"nights/p{person}-hypnogram.tsv")
    return folder


@pytest.fixture(scope="module")
def trained(folder):
    settings = {"steps": 30, "log_every": 1, "learning_rate": 0.01, "kernels": [7, 3], "softness": 0.1, "note": "first"}
    return pysleep.pretrain(folder / "nights", Agreement, out=folder / "run", **SHORT | settings)


def test_a_recipe_from_outside_trains_saves_loads_probes_and_streams(folder, trained):
    losses = [record["loss"] for record in trained.log]
    assert np.mean(losses[-10:]) < np.mean(losses[:10])
    subprocess.run([sys.executable, "-c", IN_A_NEW_PROCESS, folder], check=True, cwd=Path(__file__).parents[1])
    signals, stages = wrist_night(9)
    with np.load(folder / "results.npz") as results:
        np.testing.assert_allclose(results["embedding"], trained.embed(pysleep.from_arrays(signals)), atol=1e-6)
        np.testing.assert_allclose(results["live"], results["offline"], atol=1e-3, equal_nan=False)
        awake = results["live"][:, 0]
    assert awake[stages == 0].min() > awake[stages != 0].max()


def test_the_folder_records_its_own_settings_and_only_its_own_modalities(folder, trained):
    loaded = pysleep.load(folder / "run", recipe=Agreement)
    assert loaded.config == trained.config
    assert (loaded.config.kernels, loaded.config.softness, loaded.config.note) == ((7, 3), 0.1, "first")
    assert loaded.inputs == (PULSE, MOTION)
    assert loaded.network.encoders["pulse"][-1].weight is loaded.network.encoders["motion"][-1].weight
    assert "spo2" not in (folder / "run/config.json").read_text()


@pytest.mark.parametrize("recipe", [None, "hybrid", type("Other", (Agreement,), {})])
def test_a_class_that_was_not_given_is_refused_by_name(folder, trained, recipe):
    with pytest.raises(InputError, match=r"recipe class Agreement.*recipe=Agreement"):
        pysleep.load(folder / "run", recipe=recipe)


@pytest.mark.parametrize("names", [{}, {"name": "hybrid"}])
def test_a_subclass_never_loads_as_its_parent(folder, tmp_path, names):
    mine = type("Mine", (pysleep.Hybrid,), names)
    pysleep.pretrain(folder / "nights", mine, "tiny", modalities="ppg", **SHORT | {"steps": 0}).save(tmp_path)
    with pytest.raises(InputError, match="recipe class Mine"):
        pysleep.load(tmp_path)
    assert type(pysleep.load(tmp_path, recipe=mine).network) is mine


def test_a_class_that_has_changed_is_said(folder, trained):
    class Agreement(pysleep.Recipe):
        Config, forward = AgreementConfig, None

        def __init__(self, config, modalities):
            super().__init__(config, modalities)
            self.encoders.update({name: self.patch_encoder(name) for name in self.modalities})

    with pytest.raises(InputError, match="class, which has changed"):
        pysleep.load(folder / "run", recipe=Agreement)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"forward": lambda self, batch: Agreement.forward(self, batch)["loss"]}, "Mine.forward must give a dict"),
        ({"contextualise": lambda self, name, h, valid: h[..., :7]}, r"\(2, 8, 7\) for pulse.*feature_width"),
        ({"__init__": pysleep.Recipe.__init__}, "self.encoders for pulse, motion"),
    ],
)
def test_a_slip_in_a_recipe_is_said_before_training(folder, members, message):
    with pytest.raises(InputError, match=message):
        pysleep.pretrain(folder / "nights", type("Mine", (Agreement,), members), **SHORT)


def test_arrays_with_stages_in_memory_are_a_cohort(trained):
    signals, stages = zip(*map(wrist_night, range(3)), strict=True)
    nights = pd.DataFrame({"path": map(pysleep.from_arrays, signals), "hypnogram": map(pysleep.Hypnogram, stages)})
    nights = pysleep.scan(nights)
    assert nights["scoring_problem"].isna().all()
    assert [labels.tolist() for _, _, labels in trained.dataset(nights)] == [each.tolist() for each in stages]
    assert pysleep.probe(trained, nights, folds=3, baselines=False).metrics["kappa"] > 0.5
    with pytest.raises(InputError, match="has 24 epochs, and its Hypnogram has 20"):
        trained.dataset(nights.assign(hypnogram=[pysleep.Hypnogram(each[:20]) for each in stages]))


def test_it_resumes_and_continues(folder, tmp_path, monkeypatch):
    unbroken, call = pysleep.pretrain(folder / "nights", Agreement, **SHORT), SHORT | {"checkpoint_minutes": 0}
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        before_step(patch, 2, lambda: 1 / 0)
        pysleep.pretrain(folder / "nights", Agreement, out=tmp_path, **call)
    with pytest.raises(InputError, match="different modalities"):
        pysleep.pretrain(
            folder / "nights", Agreement, out=tmp_path, modalities=[replace(PULSE, fast=True), "all"], **call
        )
    for _ in ("resumed", "finished"):
        assert_identical(pysleep.pretrain(folder / "nights", Agreement, out=tmp_path, **call), unbroken)
    assert_identical(pysleep.pretrain(folder / "nights", Agreement, init=tmp_path, **SHORT | {"steps": 0}), unbroken)
    with pytest.raises(InputError, match="reads pulse in another way"):
        pysleep.pretrain(folder / "nights", init=unbroken, modalities=replace(PULSE, rate=16), **SHORT)


@pytest.mark.filterwarnings("ignore::pysleep.CollapseWarning")  # three steps prove nothing about it
@pytest.mark.parametrize("recipe", RECIPES)
def test_every_recipe_takes_your_modalities(folder, recipe, tmp_path):
    nights = folder / "nights"
    model = pysleep.pretrain(nights, recipe, "tiny", modalities=[MOTION, replace(PULSE, system="cns")], **SHORT)
    assert (model.modalities, model.select("CNS")) == (("pulse", "motion"), ("pulse",))
    pysleep.finetune(model, nights, steps=1, early_stopping=False, baselines=False).model.save(tmp_path)
    stager, (signals, _) = pysleep.load(tmp_path), wrist_night(9)
    del signals["AccY"]
    live = play(stager.stream({at: RATES[at] for at in signals}), [{at: x for at, (x, _) in signals.items()}])
    assert_same(live, stager.predict(pysleep.from_arrays(signals), lookahead=0), 1e-3)
    assert {epoch.modalities for epoch in live} == {("pulse", "motion")}


def test_channels_of_your_modalities_can_be_named_wherever_channels_can(folder, trained):
    stager = pysleep.probe(trained, folder / "nights", folds=2, baselines=False).model
    signals, _ = wrist_night(9)
    expected = stager.predict(pysleep.from_arrays(signals), lookahead=0)
    renamed = pysleep.from_arrays({f"ch{at}": pair for at, pair in enumerate(signals.values())})
    channels = {"pulse": "ch0", "motion": ["ch1", "ch2", "ch3"]}
    row = pysleep.scan(renamed, channels=channels, modalities=stager.inputs)
    assert row[["pulse", "motion"]].to_numpy().tolist() == [["ch0", "ch1, ch2, ch3"]]
    np.testing.assert_array_equal(stager.predict(row, lookahead=0).probabilities, expected.probabilities)
    assert stager.embed(renamed, modalities=PULSE, channels=channels).shape == (24, 16)
    for modalities in (None, "motion"):
        replayed = [epoch["stage"] for epoch in pysleep.replay(stager, row, modalities=modalities)]
        stages = stager.predict(row, modalities, lookahead=0).stages
        assert replayed == [expected.classes[stage] for stage in stages]


def test_a_column_of_measurements_is_not_taken_for_channels(folder):
    nights = pysleep.scan(folder / "nights").assign(pulse=[61, 72, 58, 66])
    with pytest.warns(InputWarning, match="pulse_given"):
        nights = pysleep.scan(nights, modalities=[PULSE])
    assert nights["problem"].isna().all()
    assert nights["pulse_given"].tolist() == [61, 72, 58, 66]


@pytest.mark.parametrize(
    ("modalities", "message"),
    [
        (None, "have only ppg. Pass modalities="),
        (["ppg", "eeg"], "No night has a valid epoch of eeg"),
        ([replace(MOTION, labels=["AccX", "AccW"])], "looked for as AccW"),
        (["pulse"], "no signal 'pulse'"),
        ([replace(MOTION, name="train")], "cannot be called train"),
        ([replace(MOTION, name="age")], "cannot be called age"),
        ([replace(MOTION, rate=0.5)], "whole number of Hz"),
        ([], "nothing to read"),
    ],
)
def test_modalities_that_cannot_be_used_are_explained(folder, modalities, message):
    with pytest.raises(InputError, match=message):
        pysleep.pretrain(folder / "nights", size="tiny", modalities=modalities, **SHORT)


def test_a_config_of_your_own_is_checked():
    class Undecorated(pysleep.RecipeConfig):
        depth: int = 3

    @dataclass(frozen=True, kw_only=True)
    class Unsavable(pysleep.RecipeConfig):
        where: Path = Path()

    for config, settings, message in [
        (AgreementConfig, {"kernels": [3, 2.5]}, "a list, each item a whole number"),
        (AgreementConfig, {"softness": "low"}, "a number or None"),
        (Undecorated, {}, "Put @dataclass"),
        (Unsavable, {}, "cannot be saved"),
    ]:
        with pytest.raises(InputError, match=message):
            config.from_settings(settings)


def test_the_command_takes_your_modalities_from_a_file(folder, tmp_path, capsys):
    motion = '{name = "motion", labels = ["AccX", "AccY", "AccZ"], rate = 8, band = [0.2, false]}'
    (tmp_path / "wrist.toml").write_text(f'size = "tiny"\nsteps = 0\nmodalities = ["ppg", {motion}]\n')
    command = ["pretrain", str(folder / "nights"), "--config", str(tmp_path / "wrist.toml"), "--json", "--out"]
    assert main([*command, str(tmp_path / "a")]) == 0
    assert pysleep.load(tmp_path / "a").inputs[1] == replace(MOTION, band=(0.2, None))
    capsys.readouterr()
    assert main([*command, str(tmp_path / "b"), "--modalities", "ppg"]) == 0
    assert json.loads(capsys.readouterr().out)["modalities"] == ["ppg"]
