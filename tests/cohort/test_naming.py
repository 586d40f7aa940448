"""No way of naming a person's nights may put them on both sides of a split."""

import uuid
from pathlib import Path

import pandas as pd
import pytest

from pysleep import InputError, InputWarning, scan, split
from pysleep.cohort.naming import read_names
from pysleep.cohort.ties import subject_groups
from tests.cohort.mock_folders import write_folder

NAMES = ["anna", "ben", "carla", "dmitri", "eve", "jo", "Søren", "hana", "ivo", "kai"]
# Either part may be the person, so all stay together, and a split asks for a pattern.
AMBIGUOUS = (
    "{state}_{name}",
    "{name}/{state}",
    "{name}/{night:03}",
    "dreams_{name}_{night}",
    "{state}_{id:03}",
    "{name}/{state}/eeg",
)
ROOT = Path("/cohort")


def people(stems):
    return [name.person for name in read_names([ROOT / f"{stem}.edf" for stem in stems], ROOT, tell=False)]


@pytest.mark.parametrize("count", [3, 10])
@pytest.mark.parametrize(
    "form",
    [
        "{name}_{night}", "{name}{night}", "{name}{night:02}", "{name}-{night:03}", "{name} ({night})", "{name}_{ab}",
        "{name}_smith_{night}", "{name}_{date}", "{name}_{state}", "{name}_S{night}", "{name}_psg{night}",
        "S{id:02}_{night:02}", "S{id:02}_{night:03}", "S{id}_{night}", "S{id:02}{ab}", "S{id:02}R{night:02}",
        "study_S{id:02}_{night}", "dreams_S{id:02}_{night}", "dreams_{name}_{night}", "dreams_{id:03}_{night}",
        "AB{id:02}_{date}", "{date}_AB{id:02}", "{date}_{name}", "{night}_{name}", "{state}_S{id:02}",
        "{state}_{name}", "{id}_{night}", "{id:02}_{state}", "{id:03}.{night}", "site1_{id:02}_{night}",
        "{name}/{name}_{night}", "{name}/{night}", "{name}/{night:03}", "{name}/{state}", "{name}/A{id}{night}77",
        "{state}/{name}", "{state}/S{id:02}", "S{id:02}/{date}", "2023_S{id:02}_{night}",
        "{name}{date}", "{name}{night:03}", "{name}{AB}", "{name}{State}", "{initials}{night:02}", "{initials}{date}",
        "{date}{name}", "{date}_{id:03}", "{date}_2230_{name}", "N{night}_S{id:02}", "V{night}_{id:03}",
        "{night}_{id:03}", "exp{night}_S{id:02}", "{state}_{id:03}", "rec{id}{night}0_S{id:02}", "lab_{id:03}_{night}",
        "{name}/{date}/data", "{name}/{state}/eeg", "S{id:02}/{state}/{id}0{night}", "{name}_{code}", "S{id:02}_{code}",
        "202{night}_{name}", "{id:03}_V{night:02}", "20{id:02}_{night}", "subject_{letter}_{night}",
    ],
)  # fmt: skip
def test_two_nights_each(form, count):
    stems = [
        form.format(
            name=name, initials=name[:2].upper(), letter=chr(64 + id), id=id, night=night, ab=ab, AB=ab.upper(),
            state=state, State=state.title(), date=f"230{night}{id + 10}",
            code=uuid.uuid5(uuid.NAMESPACE_OID, name + ab),
        )
        for id, name in enumerate(NAMES[:count], 1)
        for night, ab, state in ((1, "a", "rested"), (2, "b", "deprived"))
    ]  # fmt: skip
    found = people(stems)
    assert found[::2] == found[1::2]
    assert len(set(found)) in ((count, 1) if form in AMBIGUOUS else (count,))


@pytest.mark.parametrize("count", [6, 40])
@pytest.mark.parametrize(
    "form",
    [
        "psg_{:03}", "psg_{}", "{}", "{:04}", "p{}", "SN{:03}", "pilot{:02}", "dreams_{:03}", "dreams_S{:02}",
        "1001-{:03}", "subject {}", "site1/{:02}", "rec{:02}_2023-01-14", "control_{:02}", "S{:02}_rested",
        "night{:02}",
    ],
)  # fmt: skip
def test_numbered_files_are_as_many_people(form, count):
    assert len(set(people([form.format(number) for number in range(1, count + 1)]))) == count


def test_anonymised_names_are_whole_ids():
    codes = [str(uuid.uuid5(uuid.NAMESPACE_OID, str(number))) for number in range(200)]
    for names in (codes, [code.replace("-", "") for code in codes]):
        assert people([f"{name}_{night}" for night in (1, 2) for name in names]) == names * 2


def test_a_stray_file_leaves_a_numbered_study_as_it_is():
    assert len(set(people([*(f"dreams_{number:03}" for number in range(40)), "calibration_1"]))) == 41


def test_only_one_person_has_numbered_nights():
    assert people(["anna_01", "anna_02", "ben", "carla"]) == ["anna", "anna", "ben", "carla"]


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(
    "form",
    ["{name}_{night:02}", "{name}{night}", "{name}_2301{night:02}", "{name}_smith_{night}", "S{id:02}_{night:03}"],
)
def test_a_month_of_nights_each(form, count):
    found = people([form.format(name=NAMES[id], id=id, night=night) for id in range(count) for night in range(1, 31)])
    assert all(len(set(found[start : start + 30])) == 1 for start in range(0, len(found), 30))


@pytest.mark.parametrize("form", ["S{id:02}_2301{day:02}", "{name}_2301{day:02}", "2301{day:02}/S{id:02}"])
def test_sleeping_on_the_same_date_joins_nobody(form):
    stems = [form.format(name=name, id=id, day=id + night) for id, name in enumerate(NAMES, 1) for night in (0, 1)]
    assert len(set(people(stems))) == len(NAMES)


def test_people_joined_to_be_safe_keep_their_own_rows_of_a_sheet(tmp_path):
    write_folder(tmp_path, *(f"{name}_{night:02}.edf" for name in NAMES[:3] for night in range(5)))
    with pytest.warns(InputWarning):
        nights = scan(tmp_path, metadata=pd.DataFrame({"subject": ["anna", "ben"], "age": [30, 60]}))
    assert nights["age"].fillna(0).tolist() == [30] * 5 + [60] * 5 + [0] * 5


def test_a_doubtful_guess_stays_together_until_a_pattern_settles_it(tmp_path):
    write_folder(tmp_path, *(f"{site}{n}.edf" for site in ("boston", "paris") for n in range(5)))
    with pytest.warns(InputWarning, match="10 recordings may all be of 'boston'.*subject_pattern="):
        nights = scan(tmp_path)
    with pytest.raises(InputError, match="subject_pattern="):
        split(nights)
    for data in (nights, tmp_path):
        assert list(scan(data, subject_pattern=r"(\w+)\.edf")["subject"][4:6]) == ["boston4", "paris0"]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("(", "not a regular expression"), ("p", "brackets"), (r"(p\d)", "no person in 'a/q1.edf'")],
)
def test_a_bad_pattern_is_explained(tmp_path, pattern, message):
    with pytest.raises(InputError, match=message):
        scan(write_folder(tmp_path, "p1.edf", "a/q1.edf"), subject_pattern=pattern)


@pytest.mark.parametrize("column", ["subject", "pid"])
def test_ids_that_a_spreadsheet_or_a_typist_changed_stay_together(column):
    nights = pd.DataFrame({"subject": list("abcdefg")} | {column: ["007", 7.0, "S-01", "s1", "70", "1-11", "11-1"]})
    assert pd.factorize(subject_groups(nights))[0].tolist() == [0, 0, 1, 1, 2, 3, 4]
