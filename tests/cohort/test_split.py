import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pysleep import InputError, InputWarning, scan, split
from pysleep.cohort.ties import subject_groups
from tests.cohort.mock_folders import write_folder, write_night


@given(st.lists(st.integers(0, 30)).filter(lambda ids: len(set(ids)) > 1), st.floats(0.01, 0.99), st.integers(0, 9))
def test_each_subject_is_on_one_side_whatever_the_order(ids, test_size, seed):
    nights = pd.DataFrame({"subject": [f"p{n}" for n in ids]})
    train, test = split(nights, test_size, seed)
    assert len(train) and len(test) and not set(train["subject"]) & set(test["subject"])
    assert sorted([*train.index, *test.index]) == list(nights.index)
    assert set(split(nights[::-1], test_size, seed)[1].index) == set(test.index)


def test_size_seed_and_strata():
    nights = pd.DataFrame({"subject": range(50), "osa": [1] * 10 + [0] * 40})
    assert len(split(nights)[1]) == 10 and len(split(nights, 7)[1]) == 7
    assert set(split(nights, seed=0)[1].index) != set(split(nights, seed=1)[1].index)
    assert {split(nights, seed=seed, stratify="osa")[1]["osa"].sum() for seed in range(10)} == {2}


def test_a_measurement_is_balanced_and_the_seed_still_counts():
    nights = pd.DataFrame({"subject": range(40), "ahi": np.arange(40.0)})
    tests = [split(nights, 8, seed, stratify="ahi")[1] for seed in (0, 1)]
    assert all((test["ahi"] // 10).value_counts().tolist() == [2] * 4 for test in tests)
    assert set(tests[0].index) != set(tests[1].index)


def test_copies_stay_together_even_under_different_subjects(tmp_path):
    files = [write_night(tmp_path / f"{n}.edf", seed=seed) for n, seed in enumerate([0, 1, 2, 3, 0, 4])]
    nights = pd.DataFrame({"path": files, "subject": list("abcdee")})
    for seed in range(8):
        assert len(set(split(nights, 0.5, seed)[1].index) & {0, 4, 5}) in (0, 3)


@pytest.mark.filterwarnings("ignore:the same file names")
def test_namesakes_stay_together_in_case_they_are_one_person(tmp_path):
    groups = subject_groups(scan(write_folder(tmp_path, "dry/01.edf", "dry/02.edf", "wet/01.edf")))
    assert groups[0] == groups[2] != groups[1]


@pytest.mark.parametrize(("column", "sex"), [("pid", "F"), ("pid", "1"), ("Patient_ID", "F")])
@pytest.mark.parametrize("as_list", [False, True])
def test_bids_ids_of_one_person_stay_together_even_if_the_sheet_is_refused(tmp_path, column, sex, as_list):
    write_folder(tmp_path, *(f"sub-{n}/eeg/sub-{n}_task-Sleep_eeg.edf" for n in range(5)))
    rows = "".join(f"sub-{n}\t{sex}\t{person}\n" for n, person in enumerate([89, 7, 89, "n/a", "n/a"]))
    (tmp_path / "participants.tsv").write_text(f"participant_id\tsex\t{column}\n{rows}")
    with pytest.warns(InputWarning, match="keep them together|not used"):
        nights = scan(sorted(tmp_path.rglob("*.edf")) if as_list else tmp_path)
    groups = subject_groups(nights)
    assert list(nights["subject"]) == [f"sub-{n}" for n in range(5)]
    assert groups[0] == groups[2] and len(set(groups)) == 4
    assert all(len(set(split(nights, 0.5, seed)[1].index) & {0, 2}) != 1 for seed in range(4))


@pytest.mark.parametrize(("names", "column"), [("1 2", "subject '1'"), ("x y", "pid '1'")])
def test_ids_of_two_cohorts_clash_until_one_has_a_suffix(tmp_path, names, column):
    def cohort(site, names):
        return pd.DataFrame({"path": [write_night(tmp_path / site / f"{n}.edf") for n in names.split()], "pid": [1, 2]})

    train, test, is_test = scan(cohort("a", "1 2")), cohort("b", names), np.arange(4) >= 2
    with pytest.raises(InputError, match=f"2 of the test subjects.*both sides have the {column}.*id_suffix"):
        subject_groups(pd.concat([train, scan(test)]), is_test)
    apart = scan(scan(test, id_suffix="_b"))
    assert list(apart["pid"]) == ["1_b", "2_b"]
    subject_groups(pd.concat([train, apart]), is_test)
    with pytest.raises(InputError, match=r"1\.edf is on both sides"):
        subject_groups(pd.concat([train, scan(train, id_suffix="_b")]), is_test)


def test_a_suffix_leaves_unknown_ids_unknown(tmp_path):
    files = [write_night(tmp_path / f"p{n}.edf") for n in range(3)]
    nights = scan(pd.DataFrame({"path": files, "pid": ["n/a", "n/a", None]}), id_suffix="_b")
    assert len(set(subject_groups(nights))) == 3


def test_a_manifests_person_column_counts_and_a_diagnosis_does_not():
    nights = pd.DataFrame({"subject": list("abc"), "Person ID": ["x1", "X1", "x2"], "patient": ["yes"] * 3})
    groups = subject_groups(nights)
    assert groups[0] == groups[1] != groups[2]


def test_a_bad_seed_is_explained():
    with pytest.raises(InputError, match="seed is -1"):
        split(pd.DataFrame({"subject": list("ab")}), seed=-1)


def test_unusable_nights_do_not_make_up_a_side(tmp_path):
    files = [write_night(tmp_path / f"p{n}.edf") for n in (1, 2)] + [tmp_path / f"p{n + 3}.edf" for n in range(8)]
    for seed in range(4):
        assert [side["problem"].isna().sum() for side in split(files, seed=seed)] == [1, 1]


@pytest.mark.parametrize(
    ("subjects", "test_size", "message"),
    [
        ("aa", 0.2, "at least two subjects"),
        ("ab", 20, "test_size is 20"),
        ("ab", 0.0, "test_size"),
        ("a ", 0.5, "row 1"),
    ],
)
def test_an_impossible_split_is_explained(subjects, test_size, message):
    with pytest.raises(InputError, match=message):
        split(pd.DataFrame({"subject": list(subjects)}), test_size)
