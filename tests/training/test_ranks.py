"""Two gloo ranks on loopback compute what one process does on the joined batch."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import pytest
import torch
from torch import distributed as dist
from torch.nn.utils import parameters_to_vector
from torch.testing import assert_close

import pysleep
from pysleep import InputError
from pysleep.recipes import RECIPES
from pysleep.training import ranks
from pysleep.training.distributed import join_ranks
from pysleep.training.run_folder import RunFolder
from pysleep.training.step import Stepper
from tests.recipes.batches import people, random_batch, tiny_network
from tests.training.ranks_script import SETTINGS
from tests.training.runs import CPU, assert_identical, before_step, every_recipe, in_processes, short_run

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


def as_rank(rank, rendezvous, function, arguments):
    os.environ.update(LOOPBACK)
    torch.set_num_threads(1)
    dist.init_process_group("gloo", rendezvous.as_uri(), rank=rank, world_size=2)
    try:
        function(*arguments)
    finally:
        dist.destroy_process_group()


def on_two_ranks(folder, function, *arguments):
    rendezvous = Path(tempfile.mkdtemp(dir=folder)) / "rendezvous"
    return in_processes(as_rank, *[(rank, rendezvous, function, arguments) for rank in (0, 1)])


def steps_on_own_rows(recipe):
    """The terms and gradients of a step in each stage. In the first, the second rank's rows have no EEG."""
    network = tiny_network(recipe, steps=8, precision="fp32", learning_rate=1e-9, clip_norm=1e9)
    batch = random_batch(network, windows=6, epochs=4)
    batch = batch._replace(**people([0, 1, 2, 0, 3, 4], [0, 0, 1, 0, -1, 1], [0, 1, 1, 0, 0, -1], [30, 45, 60] * 2))
    stepper, results = Stepper(network, network.config, CPU), []
    for step in (0, 7):
        batch.valid["eeg"][3:] = step > 0
        own = batch.map(lambda tensor: tensor.chunk(ranks.count())[ranks.rank()])
        terms = {name: ranks.total(value) / ranks.count() for name, value in stepper(step, iter([own])).items()}
        gradients = {name: each.grad.clone() for name, each in network.named_parameters() if each.grad is not None}
        results.append((terms, gradients))
    return results


def save_steps(folder, recipe):
    torch.save(steps_on_own_rows(recipe), folder / f"rank{ranks.rank()}.pt")


@every_recipe
def test_two_ranks_have_the_loss_and_gradients_of_one_process(recipe, tmp_path):
    assert on_two_ranks(tmp_path, save_steps, tmp_path, recipe) == [0, 0]
    expected = steps_on_own_rows(recipe)
    assert all(terms["gradient_norm"] > 0 for terms, _ in expected)
    for rank in (0, 1):
        assert_close(torch.load(tmp_path / f"rank{rank}.pt"), expected, rtol=1e-3, atol=1e-5)


def compiled_equals_eager(recipe):
    results = []
    torch.compile = partial(torch.compile, backend="aot_eager", fullgraph=True)
    for mode in ("never", "always"):
        network = tiny_network(recipe, ["eeg", "resp"], precision="fp32", compile=mode)
        terms = Stepper(network, network.config, CPU)(0, iter([random_batch(network, seed=ranks.rank())]))
        results.append((terms, [each.grad for each in network.parameters() if each.grad is not None]))
    assert_close(*results, rtol=1e-3, atol=1e-5)


@every_recipe
def test_a_compiled_step_on_two_ranks_has_the_same_gradients(recipe, tmp_path):
    assert on_two_ranks(tmp_path, compiled_equals_eager, recipe) == [0, 0]


def run_with_a_signal_on_the_second_rank(nights, out, number):
    if ranks.rank() == 1:
        RunFolder._write_checkpoint = RunFolder._claim = None  # it must never write
        if number:
            before_step(pytest.MonkeyPatch(), 2, partial(signal.raise_signal, number))
    short_run(nights, "sleep2vec", out=out)


def test_a_signal_to_one_rank_stops_both_and_they_resume_bit_for_bit(nights, tmp_path):
    run = partial(on_two_ranks, tmp_path, run_with_a_signal_on_the_second_rank, nights)
    assert run(tmp_path / "broken", signal.SIGTERM) == [128 + signal.SIGTERM] * 2
    assert (tmp_path / "broken" / "checkpoint.safetensors").exists()
    assert run(tmp_path / "broken", None) == run(tmp_path / "unbroken", None) == [0, 0]
    assert_identical(pysleep.load(tmp_path / "broken"), pysleep.load(tmp_path / "unbroken"))


def expect_refusals(nights, occupied):
    for cohort, settings, message in [
        (nights, {"out": occupied}, "not a pysleep run"),
        (nights, {"batch_size": 3}, "must divide by 2"),
        (nights[ranks.rank() :], {}, "Rank 1 has a different cohort"),
    ]:
        with pytest.raises(InputError, match=message):
            short_run(cohort, **settings)


def test_every_rank_hears_of_a_refusal(nights, tmp_path):
    (tmp_path / "notes.txt").touch()
    assert on_two_ranks(tmp_path, expect_refusals, nights, tmp_path) == [0, 0]


@pytest.fixture(scope="module")
def torchrun_folder(manifest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("torchrun")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    for recipe in RECIPES:
        pysleep.prepare(manifest, recipe, "tiny")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--master-port={port}"]
    command = [*launcher, "--nproc-per-node=2", "-m", "tests.training.ranks_script", manifest, folder]
    subprocess.run(command, cwd=Path(__file__).parents[2], env=os.environ | LOOPBACK, check=True, timeout=400)
    return folder


@every_recipe
def test_pretrain_under_torchrun_equals_one_process(recipe, nights, torchrun_folder):
    expected = short_run(nights, recipe, **SETTINGS)
    log = [json.loads(line) for line in (torchrun_folder / recipe / "metrics.jsonl").read_text().splitlines()]
    for name in ("step", "loss", "gradient_norm", "held_out_loss"):
        assert [row.get(name, 0) for row in log] == pytest.approx([row.get(name, 0) for row in expected.log], rel=2e-3)

    saved = pysleep.load(torchrun_folder / recipe, "cpu")
    for rank in (0, 1):
        assert_identical(pysleep.load(torchrun_folder / f"{recipe}-rank{rank}", "cpu"), saved)
    ours, theirs, start = (parameters_to_vector(m.network.parameters()) for m in (saved, expected, saved.untrained()))
    assert (ours - theirs).norm() < 0.02 * (theirs - start).norm()


@pytest.mark.parametrize(
    ("environment", "is_refused"),
    [
        ("SLURM_NTASKS=2 SLURM_PROCID=0", True),
        ("SLURM_NTASKS=2 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 ENVIRONMENT=BATCH", True),
        ("SLURM_NTASKS=2 SLURM_PROCID=0 ENVIRONMENT=BATCH", False),  # the batch script itself
        ("SLURM_NTASKS=2 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1", False),
        ("SLURM_NTASKS=2 SLURM_PROCID=1 WORLD_SIZE=1", False),
    ],
)
def test_slurms_tasks_do_not_each_train_alone(monkeypatch, environment, is_refused):
    monkeypatch.setattr(os, "environ", dict(pair.split("=") for pair in environment.split()))
    with pytest.raises(InputError, match="2 tasks without torchrun") if is_refused else nullcontext():
        join_ranks(CPU)
    assert not dist.is_initialized()
