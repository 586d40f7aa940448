"""The rules that hold for every recipe."""

import pytest
import torch
from torch.testing import assert_close

from pysleep.recipes import RECIPES, configure
from pysleep.training.step import Stepper
from tests.recipes.batches import loss_and_gradients, random_batch, tiny_network

every_recipe = pytest.mark.parametrize("recipe", RECIPES)


@pytest.fixture
def fixed_draws(monkeypatch):
    """Random draws depend on a batch's shape, so they are fixed where batches of two shapes are compared."""
    monkeypatch.setattr("pysleep.training.ranks.uniform", lambda *shape, device: torch.full(shape, 0.7, device=device))


def parameters(recipe, size):
    method, config = configure(recipe, size, {})
    with torch.device("meta"):
        return sum(tensor.numel() for tensor in method(config).parameters())


@pytest.mark.parametrize(("recipe", "published"), [("omnisleep", 56e6), ("sleep2vec", 134e6)])
def test_base_has_the_papers_size(recipe, published):
    assert parameters(recipe, "base") == pytest.approx(published, rel=0.03)


@every_recipe
def test_sizes_grow_and_small_is_a_few_million(recipe):
    tiny, small, base, large = (parameters(recipe, size) for size in ("tiny", "small", "base", "large"))
    assert tiny < small < base < large
    assert 1e6 < small < 8e6


@every_recipe
def test_what_invalid_epochs_hold_changes_nothing(recipe):
    network = tiny_network(recipe)
    batch = random_batch(network)
    expected = loss_and_gradients(network, batch)
    for name, valid in batch.valid.items():
        batch.samples[name][~valid], batch.affine[name][~valid] = 1000, 3
    assert_close(loss_and_gradients(network, batch), expected, rtol=0, atol=0)
    for name, valid in batch.valid.items():
        batch.samples[name][valid] += 1
    assert loss_and_gradients(network, batch)[0]["loss"] != expected[0]["loss"]


@every_recipe
@torch.no_grad()
def test_not_even_nan_in_an_invalid_epoch_reaches_a_feature(recipe):
    network = tiny_network(recipe)
    batch = random_batch(network, modalities=network.modalities)

    def features(signals):
        encoded = network.encode_windows(signals, batch.valid)
        return {name: network.in_context(name, *pair) for name, pair in encoded.items()}

    spoiled = {name: x.masked_fill(~batch.valid[name][..., None], torch.nan) for name, x in batch.normalised().items()}
    assert_close(features(spoiled), features(batch.normalised()), rtol=0, atol=0)


@every_recipe
def test_windows_with_nothing_valid_are_no_negatives(recipe, fixed_draws):
    network = tiny_network(recipe, mask_fraction=0.0, shift_seconds=0.0)
    padded = random_batch(network, windows=6)
    for valid in padded.valid.values():
        valid[4:] = False
    plain = padded.map(lambda tensor: tensor[:4])
    assert_close(loss_and_gradients(network, padded), loss_and_gradients(network, plain), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("recipe", ["omnisleep", "sleep2vec"])
def test_padding_a_window_changes_nothing(recipe, fixed_draws):
    network = tiny_network(recipe, mask_fraction=0.0, shift_seconds=0.0)
    padded = random_batch(network, epochs=12)
    for valid in padded.valid.values():
        valid[:, 8:] = False
    plain = padded.map(lambda tensor: tensor[:, :8] if tensor.ndim > 1 else tensor)
    assert_close(loss_and_gradients(network, padded), loss_and_gradients(network, plain), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("recipe", [name for name in RECIPES if name != "sleep2vec"])
def test_an_absent_modality_is_as_if_it_had_never_been_asked_for(recipe, fixed_draws):
    network = tiny_network(recipe, ["eeg", "eog", "ecg"], mask_fraction=0.0, shift_seconds=0.0)
    batch = random_batch(network)
    batch.valid["ecg"][:] = False
    terms, gradients = loss_and_gradients(network, batch)
    for field in (batch.samples, batch.affine, batch.valid):
        del field["ecg"]
    expected_terms, expected_gradients = loss_and_gradients(network, batch)
    assert_close((terms["loss"], gradients), (expected_terms["loss"], expected_gradients), rtol=1e-3, atol=1e-5)


@every_recipe
def test_a_batch_with_nothing_valid_gives_zero_loss_and_gradients(recipe):
    network = tiny_network(recipe)
    terms, gradients = loss_and_gradients(network, random_batch(network, holes=1.0))
    assert terms["loss"] == 0
    assert not any(gradient.any() for gradient in gradients.values())


@every_recipe
@torch.no_grad()
def test_features_do_not_depend_on_batch_mates(recipe):
    network = tiny_network(recipe, ["eeg", "ecg"])
    batch = random_batch(network, epochs=100)
    together = network.in_context("eeg", *network.encode_batch(batch)["eeg"])
    alone = network.in_context("eeg", *network.encode_batch(batch.map(lambda tensor: tensor[2:3]))["eeg"])
    assert together.shape == (4, 100, network.feature_width)
    assert_close(alone[0], together[2], rtol=1e-4, atol=1e-4)


@every_recipe
def test_activation_checkpointing_changes_nothing(recipe):
    plain, saving = (tiny_network(recipe, activation_checkpointing=flag, dropout=0.1) for flag in (False, True))
    batch = random_batch(plain)
    assert_close(loss_and_gradients(saving, batch), loss_and_gradients(plain, batch))


@every_recipe
def test_training_through_the_triton_kernels_matches_torch(recipe):
    device = torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("cpu")
    runs = {}
    for backend in ("torch", "triton"):
        settings = {"backend": backend, "width": 16, "heads": 1, "steps": 2, "precision": "fp32"}
        network = tiny_network(recipe, ["eeg", "eog", "ecg"], **settings)
        batch = random_batch(network, windows=2, epochs=4, holes=0.1).map(lambda tensor: tensor.to(device))
        stepper = Stepper(network, network.config, device)
        runs[backend] = [
            (stepper(step, iter([batch])), [tensor.grad for tensor in network.parameters() if tensor.grad is not None])
            for step in range(2)
        ]
    assert runs["torch"][0][0]["loss"] > 0
    assert_close(runs["triton"], runs["torch"], rtol=2e-3, atol=1e-4)
