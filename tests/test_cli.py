import json
import shutil
import subprocess
import sys
from dataclasses import asdict, fields
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import typer

import pysleep
from pysleep import demo
from pysleep.cli import app, main
from pysleep.cli.evaluation import _targets
from pysleep.cli.options import split_settings
from pysleep.evaluation.fitting.tuning import TuningConfig
from pysleep.ops import check
from pysleep.recipes import RECIPES

COMMANDS = typer.main.get_command(app).commands
QUICK = ("--size", "tiny", "--steps", "2", "--batch-size", "2", "--window", "8", "--validations", "1")


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """psg/, train.csv, test.csv, a pretrained run/, and a stager/ with its report/, all made by the command."""
    folder = tmp_path_factory.mktemp("project")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main(["simulate", "psg", "--people", "4", "--hours", "0.5", "--sites", "2"]) == 0
        assert main(["split", "psg", "--test-size", "1"]) == 0
        assert main(["pretrain", "train.csv", "--out", "run", *QUICK]) == 0
        probe = "probe run train.csv --test test.csv --modalities eeg,ecg --baselines band_power"
        assert main([*probe.split(), "--out", "report", "--save-model", "stager"]) == 0
    return folder


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        return Result(main(list(map(str, arguments))), *capsys.readouterr())

    return run


@pytest.fixture
def night(project):
    return project / "psg" / "sim001-night1.edf"


@pytest.fixture
def broken(tmp_path):
    path = tmp_path / "broken.edf"
    path.write_bytes(b"not a recording" * 100)
    return path


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from pysleep.cli import main; main(['--help']); main(['probe', '--help']); main(['--version']);"
        "sys.exit(' '.join({'torch', 'pandas', 'numpy', 'rich'} & set(sys.modules)) or None)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Examples:" in done.stdout


def test_loading_a_model_imports_neither_the_compiler_nor_plots():
    code = (
        f"import sys, pysleep; pysleep.load({str(Path(__file__).parent / 'inference/saved/format1/hybrid')!r}, 'cpu');"
        "sys.exit(' '.join({'torch._dynamo', 'matplotlib', 'scipy', 'sklearn'} & set(sys.modules)) or None)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_examples_and_json(run, name):
    status, out, _ = run(name, "--help")
    assert status == 0
    assert f"pysleep {name}" in out.partition("Examples:")[2]
    assert "--json" in out


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("scna psg", "'scan'"),
        ("scan", "DATA"),
        ("scan missing", "missing: no such file"),
        ("scan .", "no recording"),
        ("scan . --channels eeg", "SOURCE=LABEL"),
        ("scan . --out nights.xlsx", ".csv or .tsv"),
        ("split . --test-size half", "--test-size"),
        ("simulate psg --people 0", "people"),
        ("pretrain {psg} --out run --learnig-rate 0.1", "Did you mean 'learning_rate'?"),
        ("pretrain {psg} --out run --recipie omnisleep", "Did you mean --recipe?"),
        ("pretrain --data {psg} --out run", "DATA takes no flag"),
        ("pretrain {psg} --out run --dropout much", "dropout is 'much'"),
        ("pretrain {psg} --out {psg}", "Choose another --out"),
        ("probe missing {psg}", "not a saved model"),
        ("probe {run} {psg} --target ahi", "ahi"),
        ("probe {run} {psg} --test {psg} --folds site", "either --test or --folds 'site'"),
        ("probe {run} {psg} --label-fractions 0.1,most", "label"),
        ("finetune {run} {psg} --save-model new --patients 3", "Did you mean 'patience'?"),
        ("score {run} {psg}", "no head"),
        ("stream {run}", "RECORDING"),
        ("check --device tpu", "--device 'tpu'"),
    ],
)
def test_an_error_is_a_line_or_two_and_leaves_nothing(run, project, tmp_path, line, words):
    status, out, err = run(*(word.format(psg=project / "psg", run=project / "run") for word in line.split()))
    assert (status, out) == (2, "")
    assert err.startswith("Error: ")
    assert words in err
    assert len(err.splitlines()) <= 2
    assert not any(tmp_path.iterdir())


def test_scan_saves_a_manifest_that_keeps_its_choices(run, project):
    choices = ("--channels", "ecg=none", "--channels", "site1:eeg=E1-M2")
    status, out, _ = run("scan", project / "psg", *choices, "--out", "nights.csv")
    assert status == 0
    assert len(out.splitlines()) == 5
    rows = run("scan", "nights.csv", "--json").json
    assert [row["eeg"] for row in rows] == ["E1-M2", "EEG C3-A2"] * 2
    assert {(row["ecg"], row["problem"], row["ibi"]) for row in rows} == {("none", None, None)}


def test_split_matches_python(project):
    train, test = pysleep.split(project / "psg", test_size=1)
    assert list(pysleep.scan(project / "train.csv")["path"]) == list(train["path"])
    assert list(pysleep.scan(project / "test.csv")["path"]) == list(test["path"])


def test_users_text_stays_text(run, night):
    name = "[red]x\x1b[2J:smile:"
    shutil.copy(night, f"{name}.edf")
    Path(f"{name}-broken.edf").write_bytes(b"broken" * 100)
    _, out, err = run("scan", ".")
    assert "\x1b" not in out + err
    assert r"[red]x\x1b[2J:smile:.edf" in out
    assert r"[red]x\x1b[2J:smile:-broken.edf" in err
    assert any(row["path"].endswith(f"{name}.edf") for row in run("scan", ".", "--json").json)
    assert "seed=1 is not a saved model" in run("probe", "seed=1", ".").err


def test_a_bad_night_is_named_and_the_rest_is_done(run, project, night, broken):
    other = project / "psg" / "sim002-night1.edf"
    for command, made in [
        (["scan", "--out", "nights.csv"], "nights.csv"),
        (["split"], "test.csv"),
        (["prepare", "--cache", "scratch"], "scratch/pysleep-nights"),
        (["pretrain", "--out", "run", *QUICK], "run/model.safetensors"),
        (["probe", "run", "--modalities", "eeg", "--baselines", "none", "--out", "report"], "report/report.html"),
        (["score", project / "stager"], "predictions/sim002-night1-predicted.tsv"),
        (["embed", "run"], "embeddings/sim002-night1-embedding.npy"),
    ]:
        status, _, err = run(*command, night, broken, other)
        assert status == 1, command
        assert any(line.count("broken.edf: ") and "EDF" in line for line in err.splitlines()), command
        assert Path(made).exists()


@pytest.mark.parametrize(
    ("line", "existing"),
    [
        ("scan missing --out mine.csv", "mine.csv"),
        ("split missing", "test.csv"),
        ("probe missing missing --out mine", "mine/metrics.csv"),
        ("probe missing missing --predictions mine.csv", "mine.csv"),
        ("finetune missing missing --save-model mine", "mine/config.json"),
        ("score missing missing --summary mine.csv", "mine.csv"),
        ("probe missing missing --save-model mine/below", "mine"),
        ("embed missing missing --out mine/below", "mine"),
    ],
)
def test_outputs_are_checked_before_inputs_are_read(run, line, existing):
    path = Path(existing)
    path.parent.mkdir(exist_ok=True)
    path.write_text("mine")
    status, _, err = run(*line.split())
    assert status == 2
    assert "mine" in err or existing in err
    assert "missing" not in err
    assert path.read_text() == "mine"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("prepare {psg} --fast-rat 100", "'fast_rate'"),
        ("pretrain {psg} --out run --learnig-rate 0.1", "'learning_rate'"),
        ("pretrain {psg} --out run --size huge", "no size"),
        ("pretrain {psg} --out {psg}", "not a pysleep run"),
        ("pretrain {psg} --out {psg}/nights.csv/run", "Nothing can be saved"),
        ("probe {run} {psg} --modalities eg", "no modality"),
        ("probe {run} {psg} --out report --predictions report/metrics.csv --overwrite", "report's files"),
        ("finetune {run} {psg} --test {psg} --stpes 3", "'steps'"),
    ],
)
def test_arguments_are_checked_before_the_cohort_is_scanned(run, project, monkeypatch, line, words):
    monkeypatch.setattr("pysleep.cohort.scan.gather", lambda _: pytest.fail("scanned"))
    status, _, err = run(*(word.format(psg=project / "psg", run=project / "run") for word in line.split()))
    assert status == 2
    assert words in err


def test_an_unfinished_run_is_named_as_one(run, project, night):
    shutil.copytree(project / "run", "run", ignore=shutil.ignore_patterns("config.json", "model.safetensors"))
    assert "has not finished" in run("embed", "run", night).err


def test_a_file_of_stages_is_not_scored(run, project, night):
    assert run("score", project / "stager", night, "--format", "edf", "--out", ".").status == 0
    assert "or pass --overwrite" in run("score", project / "stager", night, "--format", "edf", "--out", ".").err
    assert "annotations and no signals" in run("score", project / "stager", "sim001-night1-predicted.edf").err


def test_scoring_again_does_the_missing_nights_and_calls_none_failed(run, project, night):
    run("score", project / "stager", night)
    status, out, err = run("score", project / "stager", night, project / "psg" / "sim002-night1.edf")
    assert status == 1
    assert [line.split()[-1] for line in out.splitlines()[1:]] == ["exists", "predictions/sim002-night1-predicted.tsv"]
    assert "Skipped 1 of 2 nights whose output exists" in err
    assert "failed" not in err


def test_prepare_and_cache(run, night):
    assert run("prepare", night, "--cache", "scratch", "--json").json["epochs"] == 60
    assert run("cache", "--cache", "scratch", "--json").json["nights"] == 1
    assert run("cache", "clear", "--cache", "scratch").out.startswith("Removed 1 ")
    assert run("cache", "show", "--cache", "scratch", "--json").json["bytes"] == 0


def test_prepare_fills_the_cache_that_a_settings_file_will_need(run, night):
    Path("settings.toml").write_text('recipe = "omnisleep"\nsize = "tiny"\nfast_rate = 50\nsteps = 0')
    shared = [night, "--config", "settings.toml", "--cache", "scratch"]
    assert "Caching 1" in run("prepare", *shared).err
    status, _, err = run("pretrain", *shared, "--out", "run")
    assert (status, "Caching" in err) == (0, False)


def test_flags_win_over_the_settings_file(run, night):
    Path("settings.toml").write_text('recipe = "omnisleep"\nsize = "tiny"\nseed = 5\ndropout = 0.3\ntemperature = 0.5')
    flags = "--steps 0 --dropout=0.2 --no-hierarchy --learning_rate 1e-4 --json --activation-checkpointing"
    printed = run("pretrain", "--config", "settings.toml", "--out", "run", *flags.split(), night).json["config"]
    wanted = {"seed": 5, "temperature": 0.5, "dropout": 0.2, "hierarchy": False, "learning_rate": 1e-4}
    assert printed == asdict(pysleep.load("run").config)
    assert printed.items() >= (wanted | {"activation_checkpointing": True}).items()


@pytest.mark.parametrize(
    ("name", "config"), [*(("pretrain", recipe.Config) for recipe in RECIPES.values()), ("finetune", TuningConfig)]
)
def test_every_field_is_a_flag(name, config):
    command = COMMANDS[name]
    for field in {field.name for field in fields(config)} - {parameter.name for parameter in command.params}:
        words = [f"--{field.replace('_', '-')}", "7", "psg"]
        assert split_settings(typer.Context(command), words) == (["psg"], {field: 7})


def test_a_time_to_an_event_keeps_its_comma_among_other_targets():
    assert _targets(["osa", "survival:years", "died", "age"]) == ["osa", "survival:years,died", "age"]


def test_settings_are_listed(run):
    assert run("settings", "--recipe", "sleep2vec", "--size", "base", "--json").json["width"] == 768


def test_probe_matches_python(run, project):
    model, train, test = pysleep.load(project / "run"), project / "train.csv", project / "test.csv"
    report = pysleep.probe(model, train, "stage3", test=test, modalities="eeg", baselines=False)
    flags = "--target stage3 --modalities eeg --baselines none --modality-sets eog+emg --predictions rows.csv --json"
    printed = run("probe", project / "run", train, "--test", test, *flags.split()).json
    assert printed["metrics"]["kappa"] == pytest.approx(report.metrics["kappa"])
    assert printed["baselines"] == {}
    assert len(printed["curves"]) == 1
    assert len(pd.read_csv("rows.csv")) == 60


def test_finetune_saves_a_trained_model(run, project):
    flags = "--steps 2 --batch-size 2 --validations 1 --modalities eeg --baselines none --save-model tuned --json"
    result = run("finetune", *flags.split(), project / "run", project / "psg")
    assert result.json["setup"]["method"] == "finetune"
    assert pysleep.load("tuned").head.modalities == ("eeg",)


def test_score_matches_python_and_overwrites_only_when_asked(run, project, night):
    hypnogram, output = pysleep.load(project / "stager").predict(night), Path("predictions/sim001-night1-predicted.tsv")
    (row,) = run("score", project / "stager", night, "--summary", "summary.csv", "--json").json
    assert row["TST"] == hypnogram.statistics()["TST"] == pd.read_csv("summary.csv")["TST"][0]
    np.testing.assert_array_equal(pysleep.read_hypnogram(output).stages, hypnogram.stages)

    output.write_text("mine")
    assert run("score", project / "stager", night).status == 1
    assert output.read_text() == "mine"
    assert run("score", project / "stager", night, "--overwrite").status == 0
    assert output.read_text() != "mine"


def test_embed_matches_python(run, project, night):
    assert run("embed", project / "run", night, "--per", "night", "--modalities", "eeg,eog").status == 0
    expected = pysleep.load(project / "run").embed(night, "night", ["eeg", "eog"])
    np.testing.assert_array_equal(np.load("embeddings/sim001-night1-embedding.npy"), expected)


def test_stream_prints_a_line_for_each_epoch(run, project, night):
    lines = run("stream", project / "stager", night, "--lookahead", "1").out.splitlines()
    expected = pysleep.load(project / "stager").predict(night, lookahead=1)
    streamed = [list(json.loads(line)["probabilities"].values()) for line in lines]
    np.testing.assert_allclose(streamed, expected.probabilities, atol=1e-3)


@pytest.mark.parametrize(("error", "status"), [(1e-6, 0), (float("nan"), 1)])
def test_check_fails_on_a_mismatch(run, monkeypatch, error, status):
    monkeypatch.setattr(check, "check_kernels", lambda *_: [check.CheckResult("op", "(1,)", "float32", error, 1e-5)])
    result = run("check", "--json")
    assert (result.status, result.json[0]["passed"]) == (status, status == 0)


def test_ctrl_c_is_quiet(run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("pysleep.cache_folder.cache_info", interrupt)
    assert run("cache") == (130, "", "")


def test_a_closed_pipe_is_quiet():
    with subprocess.Popen(
        [sys.executable, "-m", "pysleep", "--version"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_a_process_that_trained_prints_nothing_as_it_exits(project, tmp_path):
    # Training imports Triton, whose bindings report every object that the interpreter's last collection leaves.
    code = "import atexit, sys, pysleep.cli; atexit.register(print, 'exiting', file=sys.stderr); pysleep.cli.run()"
    command = [sys.executable, "-c", code, "pretrain", project / "train.csv", "--out", tmp_path / "run", *QUICK]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (tmp_path / "run" / "model.safetensors").exists()
    assert (done.returncode, done.stderr.splitlines()[-1]) == (0, "exiting")


def test_demo_says_it_is_simulated_and_spares_an_earlier_run(run, monkeypatch):
    for name, value in {"PEOPLE": 3, "TEST_PEOPLE": 1, "HOURS": 0.3, "STEPS": 2}.items():
        monkeypatch.setattr(demo, name, value)
    Path("pysleep-demo").mkdir()
    Path("pysleep-demo/hypnogram.png").write_text("mine")

    status, out, _ = run("demo")
    assert status == 0
    assert all(words in out for words in ("data are simulated", "untrained", "band_power", "pysleep-demo-2"))
    assert Path("pysleep-demo-2/hypnogram.png").read_bytes().startswith(b"\x89PNG")
    assert "data are simulated" in Path("pysleep-demo-2/report/report.html").read_text(encoding="utf-8")
    assert pysleep.load("pysleep-demo-2/stager").head is not None

    assert "not an empty folder" in run("demo", "--out", "pysleep-demo").err
    assert [path.read_text() for path in Path("pysleep-demo").iterdir()] == ["mine"]
