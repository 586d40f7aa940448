"""`pretrain` as users call it."""

import json
import math
import warnings
from dataclasses import asdict
from pathlib import Path

import pandas as pd
import pytest
import torch

import pysleep
from pysleep import InputError, InputWarning
from pysleep.cli import main
from pysleep.errors import CollapseWarning
from pysleep.io.modality import SOURCES
from pysleep.recipes import DEFAULT_RECIPE, configure
from pysleep.recipes.health import spread_and_rank
from pysleep.recipes.pretraining import FEWEST_STEPS, Pretraining
from tests.training.runs import CPU, assert_identical, contents, every_recipe, short_run, weights


def only(nights, *sources):
    return nights.assign(**{source: "none" for source in SOURCES if source not in sources})


def changed(after, before):
    return {name for name, tensor in weights(before).items() if not torch.equal(tensor, weights(after)[name])}


def test_a_folder_a_manifest_and_a_data_frame_are_the_same_cohort(manifest, nights):
    expected = short_run(nights, steps=2)
    table = pd.read_csv(manifest, usecols=["path", "subject", "site", "age", "sex"])
    table["path"] = [manifest.parent / name for name in table["path"]]
    for data in (manifest, str(manifest.parent), table):
        assert_identical(short_run(data, steps=2), expected)


def test_a_list_of_recordings_or_a_single_one(nights):
    for data, people in ((list(nights["path"][:3]), 3), (Path(nights["path"][0]), 1)):
        model = short_run(data, steps=2)
        assert len(model.subjects.hashes) == people
        assert changed(model, model.untrained())


@every_recipe
def test_the_run_folder(nights, recipe, tmp_path, with_curves):
    model = short_run(nights, recipe, out=tmp_path, validations=2, log_every=2)
    files = contents(tmp_path)
    assert files.keys() == {"run.json", "metrics.jsonl", "curves.png", "config.json", "model.safetensors"}
    assert files["curves.png"].startswith(b"\x89PNG")
    description = json.loads(files["run.json"])
    assert (description["run"]["recipe"], description["run"]["steps"]) == (recipe, 6)
    assert torch.__version__.startswith(description["versions"]["torch"])
    assert [json.loads(line) for line in files["metrics.jsonl"].splitlines()] == model.log
    assert [row["step"] for row in model.log] == [2, 3, 4, 6]
    assert [row["step"] for row in model.log if "held_out_loss" in row] == [3, 6]
    assert {"spread/eeg", "rank/eeg", "spread/ecg", "rank/ecg"} <= model.log[-1].keys()
    assert_identical(pysleep.load(tmp_path, "cpu"), model)
    assert not any(word.encode() in file for word in (*nights["subject"], *nights["path"]) for file in files.values())


def test_one_step_on_too_little_to_watch_still_gives_a_plot(nights, tmp_path, with_curves):
    short_run(nights[:1], out=tmp_path, steps=1, window=2, batch_size=2)
    assert (tmp_path / "curves.png").exists()


@every_recipe
def test_the_loss_falls(nights, recipe):
    cohort = only(nights, "eeg", "eog")
    stages = {"warmup_fraction": 0.0} if recipe == "omnisleep" else {}
    log = short_run(cohort, recipe, steps=60, log_every=10, batch_size=8, **stages).log
    assert log[-1]["loss"] < 0.95 * log[0]["loss"]


@every_recipe
def test_no_label_reaches_pretraining(nights, recipe):
    unlabelled = nights.drop(columns="osa").assign(hypnogram=nights["hypnogram"][::-1].tolist(), diagnosis=range(6))
    assert_identical(short_run(unlabelled, recipe, steps=2), short_run(nights, recipe, steps=2))


def test_the_seed_decides_the_run(nights):
    first, second = (short_run(nights, steps=1, seed=seed) for seed in (0, 1))
    assert first.log[0]["loss"] != second.log[0]["loss"]


def test_settings_come_from_toml_and_arguments_win(nights, tmp_path):
    file = tmp_path / "settings.toml"
    file.write_text('recipe = "sleep2vec"\nsize = "tiny"\nsteps = 1\nmargin = 0.3\ndash = false\n', "utf-8-sig")
    model = pysleep.pretrain(nights, config=file, margin=0.2, seed=None, progress=False)
    config = model.config
    assert (model.network.name, config.width, config.steps, config.margin, config.dash) == (
        "sleep2vec",
        32,
        1,
        0.2,
        False,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stpes = 1", "Did you mean 'steps'"),
        ("steps: 1", r"settings\.toml is not a readable TOML"),
        ('steps = "many"', "steps is 'many'"),
        (None, r"settings\.toml is not a readable TOML"),
    ],
)
def test_bad_toml_is_named_before_any_data_are_read(tmp_path, text, message):
    if text:
        (tmp_path / "settings.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        pysleep.pretrain(tmp_path / "absent", config=tmp_path / "settings.toml")


def test_unusable_data_get_one_clear_error_and_leave_no_run(tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "bad").mkdir()
    (tmp_path / "bad" / "letter.edf").write_text("Dear colleague, " * 100)
    for data, message in [
        (tmp_path / "absent", "absent"),
        (tmp_path / "empty", "empty: no recording"),
        (tmp_path / "bad", r"(?s)none of its 1 recordings.*letter\.edf.*EDF"),
        (tmp_path / "bad" / "letter.edf", r"(?s)letter\.edf.*EDF"),
    ]:
        with pytest.raises(InputError, match=message):
            short_run(data, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_bad_night_is_left_out_with_a_warning(nights, tmp_path):
    (tmp_path / "letter.edf").write_text("Dear colleague, " * 100)
    with pytest.warns(InputWarning, match=r"(?s)1 of 3 nights were left out.*letter\.edf"):
        short_run([*nights["path"][:2], tmp_path / "letter.edf"], steps=1)


@pytest.mark.parametrize(
    ("recipe", "sources", "settings"),
    [
        ("omnisleep", ["spo2"], {}),
        ("omnisleep", ["eeg"], {"temporal_layers": 0}),
        ("omnisleep", ["eeg"], {"prediction_weight": 0}),
        ("omnisleep", ["eeg"], {"window": 1}),
        ("omnisleep", ["eeg", "ecg"], {"temporal_layers": 0, "inter_system_weight": 0}),
        ("sleep2vec", ["eeg"], {}),
    ],
)
def test_with_no_term_left_it_says_which_recipe_fits(nights, recipe, sources, settings):
    with pytest.raises(InputError, match="recipe='hybrid' fits"):
        short_run(only(nights[:2], *sources), recipe, **settings)


def test_omnisleep_on_one_modality_warns_and_predicts_from_the_first_step(nights):
    with pytest.warns(InputWarning, match="masked prediction alone"):
        model = short_run(only(nights[:2], "eeg"))
    assert model.modalities == ("eeg",)
    assert all(row["loss"] == row["prediction"] > 0 for row in model.log)


def test_signals_derived_from_a_belt_count(nights):
    assert short_run(only(nights[:2], "thorax"), "sleep2vec", steps=1).modalities == ("belt", "resp")


def planned(nights, recipe="omnisleep", size="tiny", **given):
    method, config = configure(recipe, size, given)
    return Pretraining(pysleep.prepare(nights, recipe, size), method, config, given, CPU, None)


def test_defaults_fit_the_cohort(nights):
    config = planned(nights).config
    assert (config.window, config.batch_size, config.steps) == (24, 5, FEWEST_STEPS)
    assert planned(nights, passes=3, window=6, batch_size=2, accumulation=2).config.steps == 3 * 5 * 24 // (6 * 2 * 2)


def test_the_default_batch_shrinks_to_fit_the_memory(nights, monkeypatch):
    monkeypatch.setattr("pysleep.recipes.pretraining.CPU_ACTIVATION_BYTES", 20 << 20)
    assert planned(nights).config.batch_size == 3
    assert planned(nights, batch_size=64).config.batch_size == 64


def test_whole_people_are_held_out_and_never_trained_on(nights):
    run = planned(nights.assign(subject=["a", "a", "b", "c", "d", "e"]), held_out_fraction=0.4)
    held_out = set(run.prepared.nights["subject"][run.held_out])
    assert len(held_out) == 2
    assert held_out.isdisjoint(run.training_nights.subject)


def test_nobody_is_held_out_who_alone_has_a_pair_of_modalities(nights):
    alone = planned(nights).held_out
    cohort = only(nights, "eeg", "eog")
    others = cohort.index[~alone]
    cohort.loc[others[:2], "eeg"], cohort.loc[others[2:], "eog"] = "none", "none"
    assert not planned(cohort).held_out.any()


@every_recipe
def test_continuing_starts_from_the_saved_weights(nights, recipe, tmp_path):
    first = short_run(nights[:3], recipe, out=tmp_path / "first")
    before = contents(tmp_path / "first")
    assert_identical(short_run(nights[3:], None, None, init=tmp_path / "first", steps=0), first)
    second = short_run(nights[3:], None, None, init=first, out=tmp_path / "second", steps=2)
    assert changed(second, first)
    assert_identical(first, pysleep.load(tmp_path / "first", "cpu"))
    assert (first.seen(nights["subject"]), second.seen(nights["subject"])) == (3, 6)
    assert contents(tmp_path / "first") == before


@every_recipe
def test_continuing_on_other_modalities_keeps_the_old_and_adds_the_new(nights, recipe):
    first = short_run(only(nights[:2], "eeg", "eog"), recipe, steps=2)
    second = short_run(only(nights[:2], "eog", "emg"), None, None, init=first, steps=2)
    assert second.modalities == ("eeg", "eog", "emg")
    moved = changed(second, first)
    assert any(name.startswith("encoders.eog.") for name in moved)
    assert not any(name.startswith("encoders.eeg.") for name in moved)
    assert any(name.startswith("encoders.emg.") for name in changed(second, second.untrained()))


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"recipe": "sleep2vec"}, "recipe is 'omnisleep'"), ({"size": "small"}, "different"), ({"heads": 1}, "different")],
)
def test_continuing_as_another_network_is_refused(nights, settings, message):
    with pytest.raises(InputError, match=message):
        short_run(nights, init=short_run(nights, steps=0), **settings)


def test_spread_and_rank():
    axes = torch.cat([torch.eye(8), -torch.eye(8)])
    assert spread_and_rank(axes) == pytest.approx((1, 8))
    assert spread_and_rank(axes[[0, 8]]) == pytest.approx((1, 1))
    assert spread_and_rank(torch.ones(16, 8))[0] < 1e-6


@every_recipe
def test_collapse_is_said_and_logged(nights, recipe):
    model = short_run(only(nights[:2], "eeg", "eog"), recipe, steps=0)
    with torch.no_grad():  # with no weights, a layer's output is its bias whatever comes in
        for name, tensor in model.network.named_parameters():
            if ".eog." not in name:
                tensor.fill_(name.endswith("bias"))
    with pytest.warns(CollapseWarning) as caught:
        log = short_run(only(nights[:2], "eeg", "eog"), None, None, init=model, steps=1).log
    assert "eeg embeddings have collapsed" in str(caught[0].message)
    assert log[-1]["spread/eeg"] < 0.01


def test_prepare_fills_the_cache_that_pretrain_reads(nights, tmp_path):
    prepared = pysleep.prepare(nights[:2], cache=tmp_path)
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.night")}
    assert len(before) == len(prepared.nights) == 2
    assert short_run(nights[:2], None, steps=0, cache=tmp_path).network.name == DEFAULT_RECIPE
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.night")} == before


@every_recipe
def test_a_real_nox_export_of_four_epochs(real_data, recipe):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InputWarning)
        file = real_data / "formats" / "rsleep" / "subject1.edf"
        model = pysleep.pretrain(file, recipe, "tiny", steps=3, log_every=1, validations=1, progress=False)
    assert {"eeg", "eog", "emg", "ecg", "resp"} <= set(model.modalities)
    assert model.config.window == 4
    assert all(0 < row["loss"] < math.inf for row in model.log)


def test_the_real_oximetry_cohort(real_data):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InputWarning)
        cohort = pysleep.scan(real_data / "cohorts" / "oximetry")[::5]
    model = pysleep.pretrain(cohort, "sleep2vec", "tiny", steps=40, validations=1, progress=False)
    assert model.modalities == ("spo2", "ibi")
    assert model.log[-1]["loss"] < model.log[0]["loss"]
    with pytest.raises(InputError, match="have only spo2, ibi"):
        short_run(cohort, "omnisleep")


@pytest.mark.parametrize("size", [None, "tiny"])
def test_continuing_keeps_the_models_settings(nights, size):
    first = short_run(nights[:2], "hybrid", steps=0, learning_rate=1e-5, passes=2, live_window=5)
    config = short_run(nights[2:4], None, size, init=first, steps=0).config
    assert (config.learning_rate, config.passes, config.live_window) == (1e-5, 2, 5)


def test_a_config_object_counts_as_the_settings_that_it_was_made_with(nights):
    config = short_run(nights[:2], None, config=pysleep.HybridConfig(passes=30.0, seed=4), steps=0, seed=5).config
    assert config == short_run(nights[:2], "hybrid", steps=0, passes=30.0, seed=5).config
    assert (
        short_run(nights[:2], None, config=pysleep.HybridConfig(learning_rate=8e-4), steps=0).config.learning_rate
        == 8e-4
    )
    first = short_run(nights[:2], "omnisleep", steps=2)
    assert_identical(pysleep.pretrain(nights[:2], config=first.config, device="cpu"), first)


@every_recipe
def test_the_settings_that_are_printed_are_those_that_training_uses(nights, recipe, capsys):
    assert main(["settings", "--recipe", recipe, "--json"]) == 0
    printed, used = json.loads(capsys.readouterr().out), asdict(planned(nights, recipe, "small").config)
    assert {name for name in used if printed[name] != used[name]} <= {"steps", "batch_size", "window"}


def test_callbacks_get_each_record_and_cannot_change_the_run(nights):
    records = []
    model = short_run(nights[:2], steps=3, callbacks=[lambda record: records.append(dict(record)), dict.clear])
    assert records == model.log
    assert [record["step"] for record in records] == [1, 2, 3]
    with pytest.raises(InputError, match="must be functions"):
        short_run(nights, callbacks=["tensorboard"])
