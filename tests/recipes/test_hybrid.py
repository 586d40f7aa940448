import pytest
import torch
from torch.testing import assert_close

from pysleep import InputError
from pysleep.recipes import configure
from pysleep.recipes.augment import jitter_gain, regrid
from tests.recipes.batches import loss_and_gradients, random_batch, tiny_network


@pytest.mark.parametrize(
    ("modalities", "expected"),
    [
        (["eeg"], {"own"}),
        (["spo2", "ibi"], {"own", "cross", "contrast"}),
        (["eeg", "ecg"], {"own", "cross", "contrast"}),
    ],
)
def test_any_montage_trains_every_encoder(modalities, expected):
    network = tiny_network("hybrid", modalities)
    terms, gradients = loss_and_gradients(network, random_batch(network))
    assert terms.keys() == expected | {"loss"}
    assert all(value > 0 for value in terms.values())
    assert all(gradient.any() for name, gradient in gradients.items() if name.startswith("encoders."))


def test_contrast_takes_no_negative_from_another_window():
    network = tiny_network("hybrid", ["eeg", "eog", "ibi"], mask_fraction=0.0)
    batch = random_batch(network, windows=2, holes=0)
    alone = [network(batch.map(lambda tensor, row=row: tensor[row : row + 1]))["contrast"] for row in range(2)]
    assert_close(network(batch)["contrast"], sum(alone) / 2)


def test_regridding_moves_all_signals_together_and_spoils_the_epochs_that_touch_a_gap():
    torch.manual_seed(0)
    batch = random_batch(tiny_network("hybrid", ["eeg", "spo2"]), windows=20, epochs=4, holes=0)
    for name, rate in (("eeg", 100), ("spo2", 4)):
        batch.samples[name][:] = (torch.arange(120 * rate) // rate).view(4, -1)  # each sample holds its second
    batch.valid["eeg"][:, 3] = False
    moved, valid = regrid(batch.normalised(), batch.valid)
    eeg, spo2 = moved.values()
    assert valid["eeg"].tolist() == [[True, True, False]] * 20
    assert torch.equal(eeg[:, :2, ::100], spo2[:, :2, ::4])
    assert len(spo2[:, 0, 0].unique()) > 8


def test_gain_jitter_leaves_absolute_scales_alone():
    torch.manual_seed(0)
    batch = random_batch(tiny_network("hybrid", ["eeg", "spo2"]), windows=40, epochs=2)
    affine = jitter_gain(batch, 0.3, ["spo2"]).affine
    assert torch.equal(affine["spo2"], batch.affine["spo2"])
    gains = affine["eeg"][..., 0]
    assert gains.min() < 0 < gains.max()
    assert 0.2 < gains.abs().log().abs().max() <= 0.3


def test_a_larger_cohort_gets_a_larger_batch_and_smaller_steps():
    config = configure("hybrid", "small", {})[1]
    few, many = config.defaults_for(30_000), config.defaults_for(2_000_000)
    assert (few["batch_size"], many["batch_size"]) == (8, 64)
    assert few["passes"] > many["passes"]
    assert few["learning_rate"] > many["learning_rate"]


def test_rates_too_low_for_the_summaries_are_refused():
    with pytest.raises(InputError, match="fast_rate=64"):
        configure("hybrid", "tiny", {"fast_rate": 64})
