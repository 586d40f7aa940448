"""Blocks compile once, whole, and change no result."""

from functools import cache, partial
from itertools import combinations

import pytest
import torch

from pysleep.models import blocks
from pysleep.training.loop import train
from tests.recipes.batches import random_batch, tiny_network
from tests.training.runs import COMPILER_WARNINGS, CPU, every_recipe

pytestmark = pytest.mark.filterwarnings(f"ignore:{COMPILER_WARNINGS}")
MODALITIES = ["eeg", "eog", "ecg"]


def varied_batches(network):
    """A sampler whose batches differ in their holes, their absent modalities and, where there are subsets, keys."""
    subsets = network.plan({pair for a, b in combinations(MODALITIES, 2) for pair in ((a, b), (b, a))}) or [None]

    def sample(step, part):
        batch = random_batch(network, epochs=4, modalities=subsets[step % len(subsets)], seed=step)
        batch.valid.get(MODALITIES[step % 3], torch.empty(0)).zero_()
        return batch

    return sample


@pytest.fixture
def graphs(monkeypatch):
    """The graphs that get compiled. A graph break is an error."""
    found = []

    def backend(graph, inputs):
        found.append(graph)
        return graph.forward

    torch.compiler.reset()
    monkeypatch.setattr(blocks, "_compiled", cache(blocks._compiled.__wrapped__))
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend, fullgraph=True))
    yield found
    torch.compiler.reset()


@every_recipe
def test_compiled_blocks_train_as_eager_ones_do(recipe, graphs):
    logs = {}
    for mode in ("never", "always"):
        network = tiny_network(recipe, MODALITIES, compile=mode, steps=8, log_every=1, validations=2, precision="fp32")
        sampler = varied_batches(network)

        def validate(network=network, sampler=sampler):
            return {"held_out_loss": network(sampler(0, 0))["loss"].item()}

        logs[mode] = train(network, sampler, network.config, CPU, validate=validate, progress=False)
        assert bool(graphs) == (mode == "always")
    compiled, eager = ([row["loss"] for row in logs[mode]] for mode in ("always", "never"))
    assert compiled == pytest.approx(eager, rel=1e-3)


@every_recipe
def test_more_modalities_steps_and_runs_compile_nothing_new(recipe, graphs):
    def run(modalities, steps):
        network = tiny_network(recipe, modalities, compile="always", steps=steps, precision="fp32")
        train(network, lambda step, _: random_batch(network, seed=step), network.config, CPU, progress=False)
        return len(graphs)

    assert 0 < run(["eeg", "eog"], steps=1) == run(["eeg", "eog", "emg"], steps=4) <= 4


def test_the_kernels_dropout_and_activation_checkpointing_break_no_graph(graphs):
    settings = {"width": 16, "heads": 1, "dropout": 0.1, "activation_checkpointing": True, "precision": "fp32"}
    device = torch.device("cuda", 0) if torch.cuda.is_available() else CPU
    network = tiny_network("omnisleep", ["eeg", "eog"], backend="triton", compile="always", steps=1, **settings)
    train(network, lambda *_: random_batch(network, 1, 2, holes=0), network.config, device, progress=False)
    assert any("pysleep.rotary_attention" in graph.print_readable(print_output=False) for graph in graphs)
