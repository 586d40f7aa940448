import math

import pytest
import torch
from torch.testing import assert_close

from pysleep.models.roformer import LayerSpec
from pysleep.models.summaries import BANDS, CONTEXT_WIDTH, summarise_context, summarise_epochs
from pysleep.models.summarisers import Brief, Full
from pysleep.models.summary_tower import SummaryTower


@pytest.mark.parametrize(("hz", "band"), [(1.5, 1), (6, 3), (13.5, 6), (35, 9)])
def test_a_tone_lands_in_its_band_with_a_level_course(hz, band):
    summary, _ = summarise_epochs(torch.sin(2 * torch.pi * hz * torch.arange(3000) / 100), fast=True, has_level=False)
    assert summary[:BANDS].argmax() == band
    assert_close(summary[BANDS:], torch.full((15,), math.log(0.5) / 2), atol=0.01, rtol=0)


def test_a_desaturation_is_a_fall_in_its_own_third_of_its_own_epoch():
    spo2 = torch.zeros(1, 7, 120)
    spo2[0, 3, 104:112] = -1
    context = summarise_context(summarise_epochs(spo2, False, True)[0], torch.ones(1, 7, dtype=torch.bool))
    falls = context[0, :, 2 * BANDS + 2 :][:, :3].exp() - 0.2
    expected = torch.zeros(7, 3)
    expected[3, 2] = 1
    assert_close(falls, expected)


def test_a_gap_is_no_part_of_its_neighbours_summaries():
    steady = torch.cat([torch.linspace(1, -1, BANDS), torch.full((15,), 0.7)]).repeat(1, 30, 1)
    valid = torch.ones(1, 30, dtype=torch.bool)
    whole = summarise_context(steady, valid)
    valid[0, 10:14] = False
    steady[~valid] = 99
    assert whole.shape[-1] == CONTEXT_WIDTH
    assert_close(summarise_context(steady, valid)[valid], whole[valid], atol=1e-4, rtol=0)


def whole_night(summariser, samples, valid):
    features = summariser.features(summariser.of_epochs(samples[:, None])[None], valid[None])
    return summariser.trends.of_nights(features, valid[None])[0]


@pytest.mark.parametrize(("fast", "length"), [(True, 3000), (False, 120)])
def test_full_summaries_know_nothing_of_an_invalid_epoch(fast, length):
    torch.manual_seed(0)
    samples, valid = torch.randn(50, length), torch.arange(50) // 5 != 3
    spoiled = torch.where(valid[:, None], samples, 20 * samples + 5)
    before, after = (whole_night(Full(fast, not fast), each, valid)[valid] for each in (samples, spoiled))
    assert_close(after, before)


def test_full_summaries_of_an_oscillation_do_not_depend_on_its_gain():
    torch.manual_seed(0)
    samples, valid = torch.randn(50, 3000) * (1 + torch.rand(50, 1)), torch.ones(50, dtype=torch.bool)
    assert_close(*(whole_night(Full(True, False), gain * samples, valid) for gain in (1, 3)), atol=0.05, rtol=0)


def test_full_summaries_come_from_the_first_part_that_is_there():
    belt = torch.randn(4, 1, 300)
    full = Full(False, False)
    assert_close(full.of_epochs(torch.cat([0 * belt, belt, -2 * belt], 1)), full.of_epochs(belt))


def tower(kind):
    spec = LayerSpec(width=16, heads=1, feed_forward=32, dropout=0)
    return SummaryTower(kind(False, True), spec, local_layers=2, layers=1, outputs=8)


@pytest.mark.parametrize("kind", [Brief, Full])
def test_a_masked_epoch_is_hidden_from_every_learned_feature(kind):
    torch.manual_seed(0)
    model, valid = tower(kind), torch.ones(1, 9, dtype=torch.bool)
    embeddings, mask = torch.randn(1, 9, 16 + model.summariser.epoch_width), torch.arange(9)[None] == 4
    changed = embeddings + 5 * mask.unsqueeze(-1)
    assert_close(model(changed, valid, mask), model(embeddings, valid, mask))
    assert not torch.allclose(model(changed, valid)[0, 3], model(embeddings, valid)[0, 3])


def test_the_moments_are_those_of_all_finite_batches():
    torch.manual_seed(0)
    model, rows = tower(Brief), 3 + 2 * torch.randn(500, CONTEXT_WIDTH)
    for part in (rows[:0], rows[:100], rows[:5] * torch.nan, rows[100:]):
        model.observe(torch.stack([part.sum(0), part.square().sum(0)]), torch.tensor(len(part)))
    standardised = model.standardised(rows)
    assert_close(standardised.mean(0), torch.zeros(CONTEXT_WIDTH), atol=1e-4, rtol=0)
    assert_close(standardised.std(0), torch.ones(CONTEXT_WIDTH), atol=1e-2, rtol=0)
