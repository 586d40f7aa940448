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
AMBIGUOUS = ("{state}_{name}", "{name}/{state}", "{name}/{night:03}", "dreams_{name}_{night}")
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
    ],
)  # fmt: skip
def test_two_nights_each(form, count):
    stems = [
        form.format(name=name, id=id, night=night, ab=ab, state=state, date=f"230{night}{id + 10}")
        for id, name in enumerate(NAMES[:count], 1)
        for night, ab, state in ((1, "a", "rested"), (2, "b", "deprived"))
    ]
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


def test_only_one_person_has_numbered_nights():
    assert people(["anna_01", "anna_02", "ben", "carla"]) == ["anna", "anna", "ben", "carla"]


def test_large_sites_and_many_nights():
    assert len(set(people([f"{site}_{n:02}" for site in ("boston", "paris") for n in range(20)]))) == 40
    assert len(set(people([f"S{id:02}_{night:02}" for id in range(3) for night in range(30)]))) == 3


def test_a_doubtful_guess_stays_together_until_a_pattern_settles_it(tmp_path):
    write_folder(tmp_path, *(f"{site}{n}.edf" for site in ("boston", "paris") for n in range(5)))
    with pytest.warns(InputWarning, match="5 recordings may all be of 'boston'.*subject_pattern="):
        nights = scan(tmp_path)
    with pytest.raises(InputError, match="subject_pattern="):
        split(nights[:5])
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
