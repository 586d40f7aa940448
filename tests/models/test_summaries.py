import math

import pytest
import torch
from torch.testing import assert_close

from pysleep.models.roformer import LayerSpec
from pysleep.models.summaries import BANDS, CONTEXT_WIDTH, EPOCH_WIDTH, summarise_context, summarise_epochs
from pysleep.models.summary_tower import SummaryTower


@pytest.mark.parametrize(("hz", "band"), [(1.5, 1), (6, 3), (13.5, 6), (35, 9)])
def test_a_tone_lands_in_its_band_with_a_level_course(hz, band):
    summary = summarise_epochs(torch.sin(2 * torch.pi * hz * torch.arange(3000) / 100), fast=True, has_level=False)
    assert summary[:BANDS].argmax() == band
    assert_close(summary[BANDS:], torch.full((15,), math.log(0.5) / 2), atol=0.01, rtol=0)


def test_a_desaturation_is_a_fall_in_its_own_third_of_its_own_epoch():
    spo2 = torch.zeros(1, 7, 120)
    spo2[0, 3, 104:112] = -1
    context = summarise_context(summarise_epochs(spo2, False, True), torch.ones(1, 7, dtype=torch.bool))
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


def tower():
    return SummaryTower(LayerSpec(width=16, heads=1, feed_forward=32, dropout=0), layers=1, outputs=8)


def test_a_masked_epoch_is_hidden_from_every_learned_feature():
    torch.manual_seed(0)
    model, embeddings, valid = tower(), torch.randn(1, 9, 16 + EPOCH_WIDTH), torch.ones(1, 9, dtype=torch.bool)
    mask = torch.arange(9)[None] == 4
    changed = embeddings + 5 * mask.unsqueeze(-1)
    assert_close(model(changed, valid, mask)[0], model(embeddings, valid, mask)[0])
    assert not torch.allclose(model(changed, valid)[0][0, 3], model(embeddings, valid)[0][0, 3])


def test_the_moments_are_those_of_all_finite_batches():
    torch.manual_seed(0)
    model, rows = tower(), 3 + 2 * torch.randn(500, CONTEXT_WIDTH)
    for part in (rows[:0], rows[:100], rows[:5] * torch.nan, rows[100:]):
        model.observe(torch.stack([part.sum(0), part.square().sum(0)]), torch.tensor(len(part)))
    standardised = model.standardised(rows)
    assert_close(standardised.mean(0), torch.zeros(CONTEXT_WIDTH), atol=1e-4, rtol=0)
    assert_close(standardised.std(0), torch.ones(CONTEXT_WIDTH), atol=1e-2, rtol=0)
