"""Who each night belongs to and which scoring it gets, on mock folders."""

import numpy as np
import pytest

from pysleep import InputWarning, scan
from pysleep.inference.targets import read_target
from tests.cohort.mock_folders import STAGES, by_file, write_folder, write_night

NSRR = "polysomnography/annotations-events-nsrr"
PROFUSION = "polysomnography/annotations-events-profusion"
EDFS = "polysomnography/edfs"

# recording: (subject, scoring)
LAYOUTS = {
    "shhs": {
        f"{EDFS}/shhs1/shhs1-200001.edf": ("200001", f"{NSRR}/shhs1/shhs1-200001-nsrr.xml"),
        f"{EDFS}/shhs1/shhs1-200002.edf": ("200002", None),
        f"{EDFS}/shhs2/shhs2-200001.edf": ("200001", f"{PROFUSION}/shhs2/shhs2-200001-profusion.xml"),
    },
    "mesa": {f"{EDFS}/mesa-sleep-0001.edf": ("0001", f"{NSRR}/mesa-sleep-0001-nsrr.xml")},
    "mros": {
        f"{EDFS}/visit1/mros-visit1-aa0001.edf": ("aa0001", f"{NSRR}/visit1/mros-visit1-aa0001-nsrr.xml"),
        f"{EDFS}/visit2/mros-visit2-aa0001.edf": ("aa0001", f"{NSRR}/visit2/mros-visit2-aa0001-nsrr.xml"),
    },
    "sleep-edf": {
        "sleep-cassette/SC4001E0-PSG.edf": ("SC400", "sleep-cassette/SC4001EC-Hypnogram.edf"),
        "sleep-cassette/SC4002E0-PSG.edf": ("SC400", "sleep-cassette/SC4002EH-Hypnogram.edf"),
        "sleep-telemetry/ST7011J0-PSG.edf": ("ST701", "sleep-telemetry/ST7011JP-Hypnogram.edf"),
    },
    "hmc": {
        "recordings/SN001.edf": ("SN001", "recordings/SN001_sleepscoring.edf"),
        "recordings/SN002.edf": ("SN002", None),
    },
    "isruc": {"1/1.rec": ("1", "1/1_1.txt"), "2/2.rec": ("2", "2/2_2.txt"), "11/11.rec": ("11", "11/11_1.txt")},
    "isruc sessions": {
        "1/1/1.rec": ("1", "1/1/1_1.txt"),
        "1/2/2.rec": ("1", "1/2/2_1.txt"),
        "2/1/1.rec": ("2", "2/1/1_1.txt"),
    },
    "ucddb": {"ucddb002.rec": ("002", "ucddb002_stage.txt"), "ucddb002_lifecard.edf": ("002", None)},
    "bids": {
        "sub-1/ses-a/eeg/sub-1_ses-a_task-Sleep_eeg.edf": (
            "sub-1",
            "sub-1/ses-a/eeg/sub-1_ses-a_task-Sleep_events.tsv",
        ),
        "sub-1/ses-b/eeg/sub-1_ses-b_task-Sleep_eeg.edf": ("sub-1", None),
        "sub-10/eeg/sub-10_task-Sleep_eeg.edf": ("sub-10", "sub-10/eeg/sub-10_task-Sleep_events.tsv"),
    },
    "nch": {"Sleep_Data/10_22.edf": ("10", "Sleep_Data/10_22.tsv"), "Sleep_Data/10_87.edf": ("10", None)},
    "a folder for each visit": {
        "baseline/p01.edf": ("p01", "scoring/baseline/p01.txt"),
        "follow-up/p01.edf": ("p01", None),
    },
    "a folder for each person": {
        "anna/night1.edf": ("anna", "anna/night1_hypnogram.txt"),
        "anna/night2.edf": ("anna", None),
        "ben/night1.edf": ("ben", None),
        "p07/psg.edf": ("p07", "p07/hypnogram.txt"),
    },
    "vendors": {
        "VAL01_psg.edf": ("VAL01", "VAL01_Sleep profile_psg.txt"),
        "VAL02.edf": ("VAL02", "Schlafprofil - VAL02.txt"),
        "VAL03.edf": ("VAL03", "VAL03.STA"),
    },
    "a folder for annotations": {
        "a/edf/n1.edf": ("n1", "a/hypnograms/n1.txt"),
        "b/n10.edf": ("n10", "scoring/hypno_n10.txt"),
        "b/n100.edf": ("n100", "scoring/n100.edf"),
    },
    "one person in two folders": {"march/p01_night1.edf": ("p01", None), "april/p01_night2.edf": ("p01", None)},
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout(tmp_path, name):
    layout = LAYOUTS[name]
    write_folder(tmp_path, *layout, stages=[scoring for _, scoring in layout.values() if scoring])
    nights = scan(tmp_path)
    assert by_file(nights, "subject", tmp_path) == {file: subject for file, (subject, _) in layout.items()}
    assert by_file(nights, "hypnogram", tmp_path) == {file: scoring for file, (_, scoring) in layout.items()}
    assert nights[["problem", "scoring_problem"]].isna().all(axis=None)


@pytest.mark.parametrize(
    "pair",
    [
        "p01_night1 p01_night2", "P01N1 p01n2", "S03-visit1-psg S03-visit2-psg", "anna_night_1 anna_night_2",
        "1042_baseline 1042_followup", "pat7_2021-03-04 pat7_2022-01-09", "subj01_1 subj01_2", "AB123a AB123b",
        "night1_p01 night2_p01", "p01 p01_night2", "001_V1 001_V2", "p01_pre p01_post", "x12_Nacht1 x12_Nacht2",
        "001_1 001_2", "SN01_rested SN01_deprived", "sub-01_task-nap sub-01_task-night", "S01/psg1 S01/psg2",
        "17/1 17/2",
        "anna/psg1 anna/psg2", "s01_ses-1 s01_ses-2",
        "PSG_001_N1 PSG_001_N2", "rec_001 rec_001_night2", "s1_night1_psg s1_night2_psg",
        "smith_04.03.2021 smith_19.01.2022", "smith_03-24-2021 smith_04Mar2022", "smith_04.03.21 smith_cropped",
        "smith/04.03.2021/Traces smith/09.01.2022/Traces", "2021-03/smith 2022-01/smith", "anna_N1 anna_N2",
        "12345_210304 12345_220109", "A123456 A123456_MSLT1", "12345_01 12345_02", "10112005_night1 10112005_night2",
        "shhs1-200001 shhs2-200001_filtered", "SC4001E0-PSG SC4002E0-PSG_trimmed",
    ],
)  # fmt: skip
def test_two_nights_of_one_person(tmp_path, pair):
    assert scan(write_folder(tmp_path, *(f"{stem}.edf" for stem in pair.split())))["subject"].nunique() == 1


@pytest.mark.parametrize(
    "pair",
    [
        "night1 night2", "n1 n2", "p1 p11", "site1_01 site1_02", "psg_001 psg_002", "study2020_1 study2020_2",
        "patient_1 patient_2", "site1_n1 site1_n2", "01-03-0001 01-03-0002", "2021-03-04 2021-03-05", "p01_n1 p02_n1",
        "hosp01_01 hosp01_02", "2019_smith 2019_jones", "site01/1 site01/2",
        "sim_night_001 sim_night_002", "PSG1 PSG2", "lab_psg1 lab_psg2", "boston_psg_001 boston_psg_002",
        "NCT01234_001 NCT01234_002", "1001-003 1001-004", "12345_01 12346_01",
    ],
)  # fmt: skip
def test_two_people(tmp_path, pair):
    assert scan(write_folder(tmp_path, *(f"{stem}.edf" for stem in pair.split())))["subject"].nunique() == 2


def test_namesakes_at_two_sites_are_two_people_with_their_own_scoring(tmp_path):
    write_folder(tmp_path, "boston/001.edf", "boston/002.edf", "paris/001.edf", stages=["paris/001.txt"])
    with pytest.warns(InputWarning, match="boston:001, paris:001"):
        nights = scan(tmp_path)
    assert list(nights["subject"]) == ["boston:001", "002", "paris:001"]
    assert list(nights["site"]) == ["boston", "boston", "paris"]
    assert list(nights["hypnogram"]) == [None, None, str(tmp_path / "paris/001.txt")]


@pytest.mark.filterwarnings("ignore:the same file names")
def test_scoring_that_fits_two_recordings_goes_to_neither(tmp_path):
    write_folder(tmp_path, "boston/001.edf", "paris/001.edf", stages=["scoring/001.txt"])
    nights = scan(tmp_path)
    assert nights["hypnogram"].isna().all() and nights["problem"].isna().all()
    assert scan(nights)["scoring_problem"].str.contains("fits several").tolist() == [True, True]
    assert scan(tmp_path / "boston")["hypnogram"].isna().all()


def test_scoring_is_not_taken_from_another_site(tmp_path):
    write_folder(tmp_path, "a/edf/n1.edf", "b/edf/n2.edf", stages=["b/scoring/n1.txt", "b/edf/n1.txt"])
    assert scan(tmp_path)["hypnogram"].isna().all()


@pytest.mark.filterwarnings("ignore:the same file names")
def test_isruc_subgroups(tmp_path):
    files = ["subgroupI/1/1.rec", "subgroupII/1/1/1.rec", "subgroupII/1/2/2.rec", "subgroupIII/1/1.rec"]
    write_folder(tmp_path, *files)
    for file in files:
        (tmp_path / file.replace(".rec", "_1.txt")).write_text("0\n1\n2\n5\n")
    nights = scan(tmp_path)
    assert list(nights["subject"]) == ["subgroupI:1", "subgroupII:1", "subgroupII:1", "subgroupIII:1"]
    assert list(nights["hypnogram"]) == [path.replace(".rec", "_1.txt") for path in nights["path"]]
    assert set(nights["stage_codes"]) == {"nsrr"} and nights["scoring_problem"].isna().all()


def test_stages_inside_the_recording(tmp_path):
    path = write_night(tmp_path / "n1.edf", stages=STAGES)
    assert list(scan(tmp_path)["hypnogram"]) == [str(path)]


def test_stages_that_start_late_inside_the_recording(tmp_path):
    path = write_night(tmp_path / "n1.edf", stages=["?"] * 6 + ["W", "N1"], epochs=8)
    assert list(scan(tmp_path)["hypnogram"]) == [str(path)]


def test_stages_are_preferred_to_events_and_notes(tmp_path):
    write_folder(tmp_path, "n1.edf", stages=["n1_events.tsv", "n1.csv", "n1_stages.txt"])
    assert by_file(scan(tmp_path), "hypnogram", tmp_path) == {"n1.edf": "n1_stages.txt"}


def test_cinc_2018(tmp_path):
    wfdb = pytest.importorskip("wfdb")
    folder = tmp_path / "tr03-0005"
    folder.mkdir()
    samples = np.random.default_rng(0).normal(0, 20, (24000, 2))
    wfdb.wrsamp("tr03-0005", 200, ["uV"] * 2, ["C4-M1", "ABD"], samples, fmt=["16"] * 2, write_dir=str(folder))
    wfdb.wrann("tr03-0005", "arousal", np.array([1, 6000]), ['"'] * 2, aux_note=["W", "N1"], write_dir=str(folder))
    (night,) = scan(tmp_path).itertuples()
    assert (night.subject, night.site, night.eeg, night.abdomen) == ("tr03-0005", "cinc2018", "C4-M1", "ABD")
    assert (night.hypnogram, night.scoring_problem) == (str(folder / "tr03-0005.arousal"), None)


def test_other_nsrr_cohorts(tmp_path):
    subjects = {
        **{"chat-baseline-300001": "300001", "chat-followup-300001": "300001", "cfs-visit5-800002": "800002"},
        **{"sof-visit-8-07853": "07853", "wsc-visit2-10119-nsrr": "10119", "abc-month09-900001": "900001"},
    }
    nights = scan([write_night(tmp_path / f"{stem}.edf") for stem in subjects])
    assert list(nights["subject"]) == list(subjects.values())


@pytest.mark.parametrize(
    ("recording", "annotations", "other"),
    [
        ("wsc-visit1-10001-nsrr.edf", "wsc-visit1-10001-nsrr.stg.txt", "wsc-visit1-10001-nsrr.log.txt"),
        ("wsc-visit1-10001-nsrr.edf", "wsc-visit1-10001-nsrr.allscore.txt", "wsc-visit1-10001-nsrr.log.txt"),
        ("sub-1_task-sleep_eeg.edf", "sub-1_task-sleep_acq-scoring_events.tsv", "sub-1_task-sleep_events.tsv"),
        ("n1.edf", "n1_scorer1.json", "n1_hypnogram.json"),
        ("n1.edf", "n1.rml", "n1.json"),
    ],
)
def test_the_file_with_the_stages_is_told_from_others_of_its_night(tmp_path, recording, annotations, other):
    write_night(tmp_path / recording)
    (tmp_path / annotations).write_text('["W", "N1", "N2", "REM"]')
    (tmp_path / other).write_text('{"notes": []}')
    assert by_file(scan(tmp_path), "hypnogram", tmp_path) == {recording: annotations}


def test_a_list_of_events_hides_no_stages_and_keeps_its_events(tmp_path):
    write_night(tmp_path / "a1.edf", stages=STAGES)
    write_folder(tmp_path, "b2.edf", "c3.edf", stages=["b2.txt"])
    write_night(tmp_path / "d4.edf", stages=STAGES)
    for name in ("a1_events.csv", "b2.csv", "c3_events.csv"):
        (tmp_path / name).write_text("onset,duration,event,stage\n40,12,Apnea,N1\n")
    (tmp_path / "d4.txt").write_text("0\n1\n2\n5\n")  # a hypnogram with a fault is not passed over
    nights = scan(tmp_path)
    assert list(by_file(nights, "hypnogram", tmp_path).values()) == ["a1.edf", "b2.txt", "c3_events.csv", "d4.txt"]
    assert nights["scoring_problem"].notna().tolist() == [False, False, True, True]
    nights[:3].to_csv(tmp_path / "saved.csv", index=False)
    for table in (nights[:3], scan(tmp_path / "saved.csv")):
        assert [night[:, 0].tolist() for night in read_target(table, "event:Apnea").labels] == [[0, 1, 0, 0]] * 3
