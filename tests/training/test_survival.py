"""A run that is stopped, killed or mistaken for another loses nothing."""

import json
import signal
from functools import cache
from pathlib import Path

import pytest
from filelock import FileLock

import pysleep
from pysleep import InputError
from tests.training.runs import assert_identical, before_step, contents, every_recipe, in_processes, short_run


@pytest.fixture(scope="module")
def unbroken(nights):
    return cache(lambda recipe: short_run(nights, recipe))


def signalled_run(nights, recipe, out, number, settings):
    before_step(pytest.MonkeyPatch(), 3, lambda: signal.raise_signal(number))
    short_run(nights, recipe, out=out, **settings)


def run_killed_while_writing(nights, recipe, out, file, turn):
    write, written = Path.write_bytes, []

    def write_half_and_die(path, data):
        written.extend([path] * (file in path.name))
        if len(written) == turn:
            write(path, data[: len(data) // 2])
            signal.raise_signal(signal.SIGKILL)
        return write(path, data)

    Path.write_bytes = write_half_and_die
    short_run(nights, recipe, out=out, checkpoint_minutes=0)


def assert_resumes(nights, recipe, out, expected, from_step):
    taken = []
    with pytest.MonkeyPatch.context() as patch:
        for step in range(6):
            before_step(patch, step, lambda step=step: taken.append(step))
        resumed = short_run(nights, recipe, out=out)
    assert taken == list(range(from_step, 6))
    assert_identical(resumed, expected)
    assert_identical(pysleep.load(out, "cpu"), expected)
    logged = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
    assert [(row["step"], row["loss"]) for row in logged] == [(row["step"], row["loss"]) for row in expected.log]
    assert contents(out).keys() == {"run.json", "metrics.jsonl", "config.json", "model.safetensors"}


@every_recipe
def test_a_killed_run_resumes_bit_for_bit(nights, recipe, unbroken, tmp_path):
    arguments = nights, recipe, tmp_path, signal.SIGKILL, {"checkpoint_minutes": 0}
    assert in_processes(signalled_run, arguments) == [-signal.SIGKILL]
    assert_resumes(nights, recipe, tmp_path, unbroken(recipe), from_step=3)


@every_recipe
def test_a_kill_in_the_middle_of_a_save_leaves_the_checkpoint_before(nights, recipe, unbroken, tmp_path):
    # Step 1 is in Omni-Sleep's first stage, where half of the weights have no optimiser state yet.
    assert in_processes(run_killed_while_writing, (nights, recipe, tmp_path, "checkpoint", 2)) == [-signal.SIGKILL]
    assert (tmp_path / ".partial-checkpoint.safetensors").exists()
    assert_resumes(nights, recipe, tmp_path, unbroken(recipe), from_step=1)


@pytest.mark.parametrize(("file", "from_step"), [("checkpoint", 0), ("model", 5)])
def test_a_kill_in_the_first_save_or_the_last(nights, unbroken, tmp_path, file, from_step):
    assert in_processes(run_killed_while_writing, (nights, "omnisleep", tmp_path, file, 1)) == [-signal.SIGKILL]
    assert_resumes(nights, "omnisleep", tmp_path, unbroken("omnisleep"), from_step)


@every_recipe
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_sigterm_and_ctrl_c_finish_the_step_and_save(nights, recipe, number, unbroken, tmp_path):
    assert in_processes(signalled_run, (nights, recipe, tmp_path, number, {})) == [128 + number]
    assert_resumes(nights, recipe, tmp_path, unbroken(recipe), from_step=4)


def interrupted(nights, out, presses=1):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        before_step(patch, 3, lambda: [signal.raise_signal(signal.SIGINT) for _ in range(presses)])
        short_run(nights, out=out)


def test_a_second_ctrl_c_acts_at_once_and_the_handlers_are_put_back(nights, tmp_path):
    handlers = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
    interrupted(nights, tmp_path, presses=2)
    assert not (tmp_path / "checkpoint.safetensors").exists()
    assert (signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)) == handlers


def test_a_finished_run_is_returned_as_it_is(nights, unbroken, tmp_path):
    short_run(nights, out=tmp_path)
    before = contents(tmp_path)
    assert_resumes(nights, "omnisleep", tmp_path, unbroken("omnisleep"), from_step=6)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("state", ["logged", "checkpointed", "finished"])
def test_another_run_in_the_same_folder_is_refused(nights, unbroken, tmp_path, state):
    if state == "finished":
        short_run(nights, out=tmp_path)
    else:
        interrupted(nights, tmp_path, presses=1 if state == "checkpointed" else 2)
    before = contents(tmp_path)
    for cohort, settings, message in [
        (nights, {"temperature": 0.3}, r"different temperature \(0.1, now 0.3\)"),
        (nights, {"recipe": "sleep2vec"}, "different recipe"),
        (nights, {"init": unbroken("omnisleep")}, "different initial_model"),
        (nights[1:], {}, "different cohort"),
        (nights.assign(age=nights["age"] + 1), {}, "different cohort"),
    ]:
        with pytest.raises(InputError, match=message):
            short_run(cohort, out=tmp_path, **settings)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["notes.txt", "config.json", "run.json"])
def test_a_folder_of_other_things_is_refused(nights, tmp_path, name):
    (tmp_path / name).write_text("{}")
    for out in (tmp_path, tmp_path / name):
        with pytest.raises(InputError, match=r"not (describe )?a pysleep run"):
            short_run(nights, out=out)
    with pytest.raises(InputError, match="Nothing can be saved"):
        short_run(nights, out=tmp_path / name / "run")
    assert contents(tmp_path) == {name: b"{}"}


def test_a_folder_in_use_is_refused(nights, tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(InputError, match="Another process"):
        short_run(nights, out=tmp_path)


def test_a_damaged_checkpoint_is_named_and_left(nights, tmp_path):
    interrupted(nights, tmp_path)
    checkpoint = tmp_path / "checkpoint.safetensors"
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"checkpoint\.safetensors is damaged"):
        short_run(nights, out=tmp_path)
    assert contents(tmp_path) == before


def test_a_run_that_did_not_fit_can_be_tried_again_with_a_smaller_batch(nights, tmp_path):
    def run_out():
        raise MemoryError

    with pytest.MonkeyPatch.context() as patch, pytest.raises(InputError, match="Out of memory"):
        before_step(patch, 0, run_out)
        short_run(nights, out=tmp_path)
    assert short_run(nights, out=tmp_path, batch_size=2).config.batch_size == 2
