import pytest
import torch

from pysleep.recipes.augment import shift_in_time, span_mask, stretch


@pytest.mark.parametrize("length", [1, 2, 4, 31, 180])
def test_half_of_the_valid_epochs_are_masked(length):
    torch.manual_seed(0)
    valid = torch.rand(50, length) > 0.3
    mask = span_mask(valid, 0.5, 5, 20)
    assert torch.equal(mask.sum(1), valid.sum(1) // 2)
    assert not (mask & ~valid).any()


def test_masks_come_in_long_spans():
    torch.manual_seed(0)
    mask = span_mask(torch.ones(200, 180, dtype=torch.bool), 0.5, 5, 20)
    spans = (mask[:, 1:] & ~mask[:, :-1]).sum() + mask[:, 0].sum()
    assert 12 < mask.sum() / spans < 25


def test_each_window_slides_as_a_whole_by_its_own_amount():
    torch.manual_seed(0)
    ramp = torch.arange(3 * 300.0).view(1, 3, 300).repeat(400, 1, 1)
    shifts = (shift_in_time(ramp, 1.0) - ramp).flatten(1)[:, 10:-10]
    assert (shifts == shifts[:, :1]).all()
    assert shifts.unique().tolist() == list(range(-10, 11))


def test_stretching_keeps_signals_and_labels_together_and_a_fast_signals_pace():
    torch.manual_seed(0)
    clocks = {
        name: (torch.arange(20 * length) / length).view(20, -1).repeat(50, 1, 1)
        for name, length in [("eeg", 300), ("ibi", 120)]
    }
    valid = dict.fromkeys(clocks, (torch.arange(20) != 9).repeat(50, 1))
    signals, usable, epochs = stretch(clocks, valid, 0.15, ["eeg"])
    middles = signals["ibi"][..., 60]
    assert torch.allclose(signals["eeg"][..., 150], middles, atol=0.01)
    assert (middles - epochs - 0.5).abs().max() <= 0.501
    assert torch.allclose(signals["eeg"].diff(), torch.tensor(1 / 300), atol=1e-5)
    paces = 120 * signals["ibi"].diff().mean((1, 2))
    assert 0.86 < paces.min() < 0.9 and 1.1 < paces.max() < 1.17
    for name, each in signals.items():
        assert 0.7 < usable[name].float().mean() < 1 and not (each[usable[name]].floor() == 9).any()
