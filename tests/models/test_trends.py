import pytest
import torch
from torch.testing import assert_close

from pysleep.models.trends import REACHES, Trends

TRENDS = Trends(figures=3, levels=1)


def night(epochs, seed=0):
    """One learned feature, then the smoothed figures and the figures."""
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(1, epochs, 7, generator=generator), torch.rand(1, epochs, generator=generator) > 0.2


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("epochs", [1, 32, 75])
def test_a_trend_is_the_weighted_mean_of_valid_epochs(epochs, live):
    features, valid = night(epochs)
    valid[0, 0] = True
    age = torch.arange(epochs)[:, None] - torch.arange(epochs)
    weights = (-age.abs() / REACHES[1]).exp() * valid * ((age >= 0) | (not live))
    found = TRENDS.of_nights(features, valid, live)[0]
    assert found.shape[1] == 7 + TRENDS.added
    assert_close(found[:, 7:9], weights @ features[0, :, 4:6] / weights.sum(1, keepdim=True))


@pytest.mark.parametrize("live", [False, True])
def test_a_level_counts_only_against_the_rest_of_the_night(live):
    features, valid = night(60)
    raised = features + torch.tensor([0, 0, 0, 5, 0, 0, 5])
    assert_close(*(TRENDS.of_nights(each, valid, live)[valid] for each in (raised, features)), atol=1e-4, rtol=0)


def test_beds_that_advance_unevenly_get_what_their_nights_so_far_give():
    nights, past, done = [night(40, seed) for seed in (0, 1)], TRENDS.no_past(2, torch.device("cpu")), [0, 0]
    expected = [TRENDS.of_nights(*each, live=True)[0] for each in nights]
    for counts in [(1, 5), (30, 1), (9, 34)]:
        rows = [(bed, turn, done[bed] + turn) for bed, count in enumerate(counts) for turn in range(count)]
        features, valid = (torch.stack([nights[bed][part][0, at] for bed, _, at in rows]) for part in (0, 1))
        found, sums = TRENDS.of_beds(features, valid, past, *torch.tensor(rows).T)
        assert_close(found, torch.stack([expected[bed][at] for bed, _, at in rows]))
        past, done = sums[[counts[0] - 1, -1]], [before + count for before, count in zip(done, counts, strict=True)]
