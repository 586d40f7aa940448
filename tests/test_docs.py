"""The manual is true: its examples run, its calls and flags exist, and its links lead somewhere.

A page's examples run in order in one folder, on small simulated nights, with training cut to a step. One that needs a
GPU, a network or a real cohort has the line `<!-- not run: why -->` above it, and is only checked.
"""

import ast
import inspect
import re
import shlex
import shutil
import tomllib
from dataclasses import fields
from functools import cache, reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyedflib
import pytest
import typer

import pysleep
from pysleep import api, demo, simulator
from pysleep.cli import app, main
from pysleep.cli.options import split_settings
from pysleep.evaluation import finetune as finetuning
from pysleep.evaluation.fitting.tuning import TuningConfig
from pysleep.inference.model import Model
from pysleep.recipes import RECIPES

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")])
COMMAND = typer.main.get_command(app)
BLOCK = re.compile(r"^(<!-- not run: .+? -->\n+)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
RECIPE_FIELDS = {field.name for recipe in RECIPES.values() for field in fields(recipe.Config)}
SETTINGS = {"pretrain": RECIPE_FIELDS, "prepare": RECIPE_FIELDS, "finetune": {f.name for f in fields(TuningConfig)}}
METHODS = ("embed", "predict", "stream", "ward", "dataset", "to_torch")
MOST_PEOPLE, MOST_HOURS = 6, 0.5
ONE_STEP = {"steps": 1, "batch_size": 2, "validations": 1}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


class Block(NamedTuple):
    language: str
    code: str
    line: int
    runs: bool


@cache
def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks_of(page):
    text = text_of(page)
    return [Block(m[2], m[3], text.count("\n", 0, m.start(3)), not m[1]) for m in BLOCK.finditer(text)]


def prose_of(page):
    return BLOCK.sub("", text_of(page))


def command_lines(code):
    """The arguments of each `pysleep` command in some shell text, and whether it is started directly."""
    for line in code.replace("\\\n", " ").splitlines():
        for part in re.split(r" (?:&&|\|+|>+) ", line):
            words = shlex.split(part, comments=True)
            starts = [at for at, word in enumerate(words) if word == "pysleep" or word.endswith("bin/pysleep")]
            if starts and (starts[0] == 0 or words[0] in ("torchrun", "python")):
                yield words[starts[0] + 1 :], starts[0] == 0


def check_command(words):
    if words[0] in ("--help", "--version"):
        return
    command = COMMAND.commands[words[0]]
    context = command.make_context(words[0], words[1:])
    if words[0] in SETTINGS:
        assert split_settings(context, context.params["data"])[1].keys() <= SETTINGS[words[0]], words


def check_call(name, positions, keywords):
    """`name` is what follows `pysleep.`, or a method of a model."""
    if name in METHODS or name == "save":
        signature, positions = inspect.signature(getattr(Model, name)), positions + 1
    else:
        signature = inspect.signature(reduce(getattr, name.split("."), pysleep))
    bound = signature.bind_partial(*[None] * positions, **dict.fromkeys(keywords))
    assert bound.arguments.get("settings", {}).keys() <= SETTINGS.get(name, set()), (name, keywords)


@each_page
def test_links_resolve(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page)):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", prose_of(path), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], target


def test_the_readme_leads_to_every_page():
    assert not [
        page.name for page in PAGES if page.parent != ROOT and f"docs/{page.name}" not in text_of(ROOT / "README.md")
    ]


@each_page
def test_calls_and_flags_exist(page):
    for block in blocks_of(page):
        if block.language == "python":
            for call in (node for node in ast.walk(ast.parse(block.code)) if isinstance(node, ast.Call)):
                owner, _, name = ast.unparse(call.func).partition(".")
                if (owner == "pysleep" and "(" not in name) or name in METHODS:
                    check_call(name, len(call.args), [keyword.arg for keyword in call.keywords if keyword.arg])
        elif block.language in ("sh", "bash"):
            for words, _ in command_lines(block.code):
                check_command(words)
        elif block.language == "toml":
            assert tomllib.loads(block.code).keys() <= RECIPE_FIELDS | {"recipe", "size", "modalities"}
    for name in re.findall(r"`pysleep ([a-z]+)", text_of(page)):
        assert name in COMMAND.commands
    for module in re.findall(r"python -m (bench[\w.]*)", text_of(page)):
        path = ROOT / module.replace(".", "/")
        assert path.with_suffix(".py").exists() or (path / "__main__.py").exists(), module


@pytest.mark.parametrize("command", [COMMAND, *COMMAND.commands.values()], ids=lambda command: command.name or "root")
def test_examples_in_the_help_parse(command):
    lines = list(command_lines(f"{command.help}\n{command.epilog}".partition("Examples:")[2]))
    assert lines
    for words, _ in lines:
        check_command(words)


def test_the_api_page_lists_every_name_with_real_arguments():
    text = text_of(ROOT / "docs" / "api.md")
    assert not [name for name in pysleep.__all__ if not re.search(rf"^\| `{name}\b", text, re.MULTILINE)]
    for name, arguments in re.findall(r"^\| `(?:model\.)?([\w.]+)\((.*?)\)`", text, re.MULTILINE):
        check_call(name, 0, arguments.split(", "))


@pytest.fixture(scope="module")
def props(tmp_path_factory):
    """What a page may take the reader to have."""
    folder = tmp_path_factory.mktemp("props")
    nights = pysleep.scan(pysleep.simulate(folder / "psg", people=MOST_PEOPLE, hours=MOST_HOURS))
    for name in ("new.edf", "night.edf"):
        shutil.copy(nights["path"][0], folder / name)
    write_sleep_edf(folder / "sleep-edf", nights)
    model = pysleep.pretrain(nights, size="tiny", window=8, **ONE_STEP)
    pysleep.probe(model, nights[:2], test=nights[2:3], baselines=False).model.save(folder / "stager")
    return folder


def write_sleep_edf(folder, nights):
    """Sleep-EDF's names, labels and rates around noise."""
    rates = {"EEG Fpz-Cz": 100, "EEG Pz-Oz": 100, "EOG horizontal": 100, "Resp oro-nasal": 1, "EMG submental": 1}
    headers = [pyedflib.highlevel.make_signal_header(label, sample_frequency=rate) for label, rate in rates.items()]
    (folder / "sleep-cassette").mkdir(parents=True)
    rng, rows = np.random.default_rng(0), []
    for index, scoring in enumerate(nights["hypnogram"]):
        person, night = divmod(index, 2) if index < 2 else (index - 1, 0)
        stem, hypnogram = folder / "sleep-cassette" / f"SC4{person:02}{night + 1}E", pysleep.read_hypnogram(scoring)
        signals = [rng.normal(0, 20, 30 * len(hypnogram) * rate) for rate in rates.values()]
        pyedflib.highlevel.write_edf(f"{stem}0-PSG.edf", signals, headers)
        hypnogram.save(f"{stem}C-Hypnogram.edf")
        rows.append({"subject": person, "night": night + 1, "age": 30 + person, "sex (F=1)": 1 + person % 2})
    with (folder / "SC-subjects.xls").open("wb") as file:  # no library writes the old format, and readers go by content
        pd.DataFrame(rows).to_excel(file, engine="openpyxl", index=False)


@pytest.fixture
def small(props, monkeypatch):
    """The real verbs, with less to do."""
    simulate, pretrain, finetune = simulator.simulate, api.pretrain, finetuning.finetune

    def simulate_little(folder, people=MOST_PEOPLE, hours=MOST_HOURS, *rest, **named):
        return simulate(folder, min(people, MOST_PEOPLE), min(hours, MOST_HOURS), *rest, **named)

    def pretrain_little(data, recipe=None, size=None, **named):
        return pretrain(data, recipe, "tiny", **named | ONE_STEP | {"window": 8})

    for module in (simulator, demo):
        monkeypatch.setattr(module, "simulate", simulate_little)
    for module in (api, demo):
        monkeypatch.setattr(module, "pretrain", pretrain_little)
    monkeypatch.setattr(demo, "TEST_PEOPLE", 2)
    monkeypatch.setattr(finetuning, "finetune", lambda *given, **named: finetune(*given, **named | ONE_STEP))


def runnable(page):
    return [
        block
        for block in blocks_of(page)
        if block.runs
        and (block.language == "python" or (block.language in ("sh", "bash") and "pysleep " in block.code))
    ]


# Half an hour may hold no REM, and a step of training proves nothing about collapse.
@pytest.mark.filterwarnings("ignore:No epoch of the whole cohort", "ignore::pysleep.CollapseWarning")
@pytest.mark.filterwarnings("ignore:.*LeafSpec:FutureWarning")  # from within the ONNX exporter
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")  # of YASA's stager
@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page)], ids=lambda page: page.name)
def test_examples_run(page, props, small, tmp_path, monkeypatch):
    code = "".join(block.code for block in runnable(page))
    for prop in props.iterdir():
        is_made = re.search(rf"""(simulate|save|--save-model)[ ("]+{prop.name}\b""", code)
        if prop.name in code and not is_made:
            (tmp_path / prop.name).symlink_to(prop)
    monkeypatch.chdir(tmp_path)

    names = {}
    for block in runnable(page):
        if block.language == "python":
            exec(compile("\n" * block.line + block.code, str(page), "exec"), names)
            continue
        for words, is_direct in command_lines(block.code):
            if is_direct and words[0] != "check" and "--lsl" not in words:
                assert main(words) == 0, words
