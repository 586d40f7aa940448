"""Random batches and tiny networks, for tests that need no files."""

import copy

import torch

from pysleep.data.batch import Batch
from pysleep.recipes import configure


def tiny_network(recipe, modalities=None, **settings):
    method, config = configure(recipe, "tiny", {"dropout": 0.0} | settings)
    return method.untrained(config, modalities)


def people(person, site=None, sex=None, age=None):
    unknown = [-1] * len(person)
    return {
        "person": torch.tensor(person),
        "site": torch.tensor(site or unknown),
        "sex": torch.tensor(sex or unknown),
        "age": torch.tensor(age or [torch.nan] * len(person), dtype=torch.float32),
        "night": torch.arange(len(person)),
        "start": torch.zeros(len(person), dtype=torch.int64),
    }


def random_batch(network, windows=4, epochs=8, modalities=None, holes=0.2, seed=0):
    generator = torch.Generator().manual_seed(seed)
    if modalities is None and network.name == "sleep2vec":
        modalities = network.modalities[:2]
    sizes = network.samples_per_epoch(modalities)
    return Batch(
        samples={name: torch.randn(windows, epochs, size, generator=generator).half() for name, size in sizes.items()},
        affine={name: torch.tensor([1.0, 0.0]).repeat(windows, epochs, 1) for name in sizes},
        valid={name: torch.rand(windows, epochs, generator=generator) >= holes for name in sizes},
        **people([row // 2 for row in range(windows)], age=[30 + 7 * (row // 2) for row in range(windows)]),
    )


def loss_and_gradients(network, batch):
    torch.manual_seed(0)
    network = copy.deepcopy(network).train()  # a recipe may keep running statistics
    terms = network(batch)
    terms["loss"].backward()
    gradients = {
        name: torch.zeros_like(tensor) if tensor.grad is None else tensor.grad.clone()
        for name, tensor in network.named_parameters()
    }
    return {name: value.detach() for name, value in terms.items()}, gradients
