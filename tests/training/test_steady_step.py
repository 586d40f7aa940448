"""What makes a step quick on a GPU, counted on the CPU: blocks that compile once, and no wait for a value."""

from contextlib import nullcontext
from functools import cache, partial
from itertools import combinations

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from pysleep.models import blocks
from pysleep.training.loop import train
from pysleep.training.step import Stepper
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

    assert 0 < run(["eeg", "eog"], steps=1) == run(["eeg", "eog", "emg"], steps=4) <= 3


def test_the_kernels_dropout_and_activation_checkpointing_break_no_graph(graphs):
    settings = {"width": 16, "heads": 1, "dropout": 0.1, "activation_checkpointing": True, "precision": "fp32"}
    device = torch.device("cuda", 0) if torch.cuda.is_available() else CPU
    network = tiny_network("omnisleep", ["eeg", "eog"], backend="triton", compile="always", steps=1, **settings)
    train(network, lambda *_: random_batch(network, 1, 2, holes=0), network.config, device, progress=False)
    assert any("pysleep.rotary_attention" in graph.print_readable(print_output=False) for graph in graphs)


class Waits(TorchDispatchMode):
    """Notes each operation whose result, or its shape, the host must know."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(function.tags)
        if function.overloadpacket.__name__ in ("index", "index_put", "index_put_"):
            waits = any(index is not None and index.dtype == torch.bool for index in args[1])
        if waits:
            self.found.append(str(function))
        return function(*args, **kwargs or {})


class Copies(TorchFunctionMode):
    """Notes the blocking copies between host and device, which on a CPU are no operation at all."""

    def __init__(self, found):
        super().__init__()
        self.found = found

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if getattr(function, "__name__", "") in ("tolist", "numpy", "cpu", "tensor", "new_tensor", "from_numpy"):
            self.found.append(function.__name__)
        return function(*args, **kwargs or {})


def waits_in(function):
    with Waits() as waits, Copies(waits.found):
        function()
    return waits.found


@pytest.mark.parametrize(
    "wait", [lambda x: x.sum().item(), lambda x: bool(x[0]), lambda x: x[x > 0], torch.nonzero, lambda x: x.tolist()]
)
def test_waits_are_noticed(wait):
    assert waits_in(lambda: wait(torch.ones(3)))


@every_recipe
def test_nothing_in_a_steady_step_waits_for_the_device(recipe, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)  # takes the branches that a GPU takes
    network = tiny_network(recipe, MODALITIES, steps=8, accumulation=2, dropout=0.1, backend="torch")
    sampler, stepper = varied_batches(network), Stepper(network, network.config, CPU)
    for step in (0, 7):
        batches = iter([sampler(step, 0)] * 4)
        stepper(step, batches)  # a stage's first step makes the optimiser's state
        assert waits_in(partial(stepper, step, batches)) == []


def test_the_loop_waits_once_for_each_record(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    network = tiny_network("sleep2vec", ["spo2", "ibi"], steps=6, log_every=3, backend="torch")
    batch = random_batch(network)
    found = waits_in(lambda: train(network, lambda *_: batch, network.config, CPU, progress=False))
    assert found == ["tolist"] * 2


@every_recipe
def test_masks_and_augmentation_are_made_on_the_batchs_device(recipe, monkeypatch):
    """The meta device holds no values and, like a GPU, refuses to be mixed with CPU tensors."""
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda device: False)  # autocast does not know that device
    monkeypatch.setattr(torch, "autocast", lambda *arguments, **keywords: nullcontext())
    network = tiny_network(recipe, MODALITIES, dropout=0.1, backend="torch").to("meta").train()
    loss = network(random_batch(network).map(lambda tensor: tensor.to("meta")))["loss"]
    loss.backward()
    assert loss.is_meta
