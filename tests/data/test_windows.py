from collections import Counter
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from torch.testing import assert_close

from pysleep.data.normaliser import affine, make_track
from pysleep.data.windows import WindowSampler

SAMPLES = {"eeg": 12, "ecg": 12, "spo2": 3}


def cohort(*nights, **columns):
    """Stands in for a prepared cohort. Each night is {signal: validity of its epochs}."""
    rng = np.random.default_rng(0)

    def track(name, valid):
        valid = np.asarray(valid, bool)
        return make_track(rng.normal(95, rng.uniform(1, 9, (len(valid), 1)), (len(valid), SAMPLES[name])), valid)

    tracks = [{name: track(name, valid) for name, valid in night.items()} for night in nights]
    table = {"subject": [f"p{row}" for row in range(len(nights))], "site": None, "sex": None, "age": np.nan}
    return SimpleNamespace(
        nights=pd.DataFrame(table | columns),
        usable={name: np.array([np.sum(night.get(name, 0)) for night in nights]) for name in SAMPLES},
        open=tracks.__getitem__,
    )


def night(epochs, *names):
    return dict.fromkeys(names or SAMPLES, np.ones(epochs))


def sampler(prepared, **settings):
    return WindowSampler(prepared, SAMPLES, **{"window": 8, "batch_size": 6} | settings)


def assert_same(a, b):
    assert_close(a._asdict(), b._asdict(), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("live", [False, True])
def test_a_window_is_a_stretch_of_the_normalised_night(live):
    prepared = cohort(night(30), night(40))
    batch = sampler(prepared, live_fraction=float(live))(0)
    for name, windows in batch.normalised().items():
        for window, row, start in zip(windows, batch.night, batch.start, strict=True):
            track = prepared.open(row)[name]
            gain, offset = affine(track, live)
            whole = torch.from_numpy(track.samples * gain[:, None] + offset[:, None])
            assert_close(window, whole[start : start + 8], rtol=2e-3, atol=2e-3)


def test_short_nights_and_absent_signals_are_invalid_zeros():
    batch = sampler(cohort(night(5, "eeg")))(0)
    assert batch.valid["eeg"].tolist() == [[True] * 5 + [False] * 3] * 6
    assert not batch.valid["spo2"].any()
    assert not any(windows[~batch.valid[name]].any() for name, windows in batch.normalised().items())


def test_a_batch_follows_from_the_seed_the_step_and_the_part_alone():
    prepared = cohort(*[night(50)] * 5)
    used = sampler(prepared)
    used(0)
    assert_same(used(7, 1), sampler(prepared)(7, 1))
    others = used(7, 1), used(7, 0), used(8, 1), sampler(prepared, seed=1)(7, 1)
    assert len({tuple(batch.start.tolist()) for batch in others}) == 4


@pytest.mark.parametrize("ranks", [2, 3])
def test_the_ranks_shares_join_into_the_batch(ranks):
    prepared = cohort(*[night(50)] * 5)
    whole = sampler(prepared, windows_per_night=2)(3)
    for rank in range(ranks):
        share = sampler(prepared, windows_per_night=2, rank=rank, ranks=ranks)(3)
        assert_same(share, whole.map(lambda tensor, rank=rank: tensor.chunk(ranks)[rank]))


def test_nights_are_drawn_by_their_usable_epochs_and_only_those_allowed():
    draw = sampler(cohort(night(20), night(60), night(50), {"eeg": [1] * 20 + [0] * 80}), nights=np.array([0, 1, 3]))
    counts = Counter(row for step in range(50) for row in draw(step).night.tolist())
    assert {row: count / 300 for row, count in counts.items()} == pytest.approx({0: 0.2, 1: 0.6, 3: 0.2}, abs=0.04)


def test_windows_reach_both_ends_and_never_fall_wholly_in_a_gap():
    batch = sampler(cohort({"eeg": [1] * 10 + [0] * 80 + [1] * 10}), batch_size=200)(0)
    assert batch.valid["eeg"].any(1).all()
    assert (batch.start.min(), batch.start.max()) == (0, 92)


def test_pairs_come_from_what_nights_have():
    prepared = cohort(night(30, "eeg", "ecg"), night(90, "ecg", "spo2"), night(30, "eeg"))
    draw, seen = sampler(prepared, subsets=list(combinations(SAMPLES, 2))), Counter()
    for step in range(80):
        batch = draw(step)
        assert all(valid.all() for valid in batch.valid.values())
        assert draw(step, 1).samples.keys() == batch.samples.keys()
        seen[tuple(batch.samples)] += 1
    assert seen.keys() == {("eeg", "ecg"), ("ecg", "spo2")}
    assert seen["ecg", "spo2"] > 2 * seen["eeg", "ecg"]


def test_a_pairs_windows_fall_where_both_are_valid():
    prepared = cohort({"eeg": [1] * 100, "ecg": [0] * 90 + [1] * 10})
    assert sampler(prepared, subsets=[("eeg", "ecg")], batch_size=50)(0).valid["ecg"].any(1).all()


def test_windows_of_one_night_are_mixed_with_other_peoples():
    batch = sampler(cohort(*[night(200)] * 12), windows_per_night=2, batch_size=8)(0)
    assert list(Counter(batch.person.tolist()).values()) == [2] * 4
    assert (batch.start[::2] != batch.start[1::2]).all()


def test_people_are_told_apart_by_subject_and_the_unknown_is_marked():
    people = {"subject": ["a", "a", "b"], "site": ["x", "x", None], "sex": [None, None, "F"], "age": [30, 31, None]}
    batch = sampler(cohort(*[night(10)] * 3, **people), batch_size=3)(0)
    batch = batch.map(lambda tensor: tensor[batch.night.argsort()])
    assert (batch.person.tolist(), batch.site.tolist(), batch.sex.tolist()) == ([0, 0, 1], [0, 0, -1], [-1, -1, 0])
    assert_close(batch.age, torch.tensor([30, 31, torch.nan]), equal_nan=True)


def test_no_label_reaches_a_batch():
    labelled = cohort(*[night(30)] * 3, osa=[0, 1, 1], hypnogram=["a.txt", "b.txt", "c.txt"])
    assert_same(sampler(labelled)(0), sampler(cohort(*[night(30)] * 3))(0))


def test_each_window_draws_a_lead_and_the_others_fill_its_holes():
    tracks = {}
    for lead, (name, holes) in enumerate({"eeg": [2, 5], "eeg#2": [3, 5]}.items()):
        valid = ~np.isin(np.arange(8), holes)
        tracks[name] = make_track(np.full((8, 12), lead + 1.0), valid, scale=(0, 1))
    prepared = cohort(night(8, "eeg"))
    prepared.open = lambda night: tracks
    batch = sampler(prepared, batch_size=32)(0)
    drawn = Counter(tuple(row) for row in batch.normalised()["eeg"][..., 0].tolist())
    assert drawn.keys() == {(1, 1, 2, 1, 1, 0, 1, 1), (2, 2, 2, 1, 2, 0, 2, 2)}
    assert min(drawn.values()) > 8
    assert (batch.valid["eeg"].sum(1) == 7).all()
