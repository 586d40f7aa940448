import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pysleep.models.heads import Task
from tests.evaluation.synthetic import STAGING, YES_OR_NO, labelled

DIAGNOSIS = Task("night", (YES_OR_NO,))


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 2)), min_size=2, max_size=40), st.integers(0, 99))
def test_nobody_is_on_both_sides_and_every_night_is_tested_once(rows, seed):
    person, site = np.array(rows).T
    nights = labelled(DIAGNOSIS, person % 2, person, site)
    for splits in (nights.folds(4, seed), nights.leave_one_site_out()):
        assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(rows)))
        assert not any(set(person[train]) & set(person[test]) for train, test in splits)
    inner = nights.inner_folds(np.arange(len(rows)), 3, seed)
    assert len({(person[night], fold[0]) for night, fold in inner.items()}) == len(set(person))


def test_folds_share_a_rare_diagnosis_out():
    ill = np.arange(50) < 5
    assert [ill[test].sum() for _, test in labelled(DIAGNOSIS, ill).folds(5, seed=3)] == [1] * 5


def test_label_fractions_take_whole_people_nest_and_vary_with_the_seed():
    person = np.arange(100).repeat(2)
    nights, everyone = labelled(STAGING, [[0, 1]] * 200, person), np.arange(200)
    small, large = (nights.draw(everyone, fraction, seed=0) for fraction in (0.02, 0.8))
    assert (len(small), len(set(person[small])), len(large)) == (4, 2, 160)
    assert set(small) < set(large)
    assert set(small) != set(nights.draw(everyone, 0.02, seed=1))


def test_a_small_fraction_grows_until_it_holds_both_classes():
    ill = np.arange(40) < 8
    for seed in range(5):
        drawn = labelled(DIAGNOSIS, ill).draw(np.arange(40), 0.02, seed)
        assert 0 < ill[drawn].sum() < len(drawn) <= 8


def test_one_subject_is_split_into_blocks_of_time():
    (fold,) = labelled(STAGING, [np.zeros(600)]).inner_folds(np.array([0]), 3, seed=0).values()
    assert np.bincount(fold).tolist() == [200] * 3
    assert np.count_nonzero(np.diff(fold)) == 5
