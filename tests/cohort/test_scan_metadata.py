import pandas as pd
import pytest

from pysleep import InputError, InputWarning, scan
from tests.cohort.mock_folders import write_folder


def sheet(folder, text):
    (folder / "people.csv").write_text(text.replace("|", "\n"))
    return folder / "people.csv"


@pytest.mark.parametrize(
    "text",
    [
        "Subject,Age|p02,61|P01,40",
        "code,age|p01,40|p02,61",
        "file,age|p01_night1.edf,40|p01_night2.edf,40|p02.edf,61",
        "recording,age|p01_night1,40|p01_night2,40|p02,61",
        "path,age|psg/p01_night1.edf,40|psg\\p01_night2.edf,40|./psg/p02.edf,61",
    ],
)
def test_join_by_subject_or_file(tmp_path, text):
    root = write_folder(tmp_path / "psg", "p01_night1.edf", "p01_night2.edf", "p02.edf")
    nights = scan(root, metadata=sheet(tmp_path, text))
    assert list(nights["age"]) == [40, 40, 61] and list(nights["subject"]) == ["p01", "p01", "p02"]


def test_a_sheet_of_files_can_name_the_subject(tmp_path):
    write_folder(tmp_path, "a.edf", "b.edf", "c.edf")
    people = pd.DataFrame({"file": ["a.edf", "b.edf"], "subject": ["007", "007"], "osa": [True, False]})
    with pytest.warns(InputWarning, match=r"no row for c\.edf"):
        nights = scan(tmp_path, metadata=people)
    assert list(nights["subject"]) == ["007", "007", "c"]
    assert list(nights["osa"][:2]) == [True, False] and pd.isna(nights["osa"][2])


def test_a_subject_is_not_confused_with_a_file_name(tmp_path):
    write_folder(tmp_path, "1.edf", "2.edf")
    table = pd.DataFrame({"path": [tmp_path / "1.edf", tmp_path / "2.edf"], "subject": ["2", "3"]})
    with pytest.warns(InputWarning, match=r"no row for 2\.edf"):
        nights = scan(table, metadata=sheet(tmp_path, "subject,age|1,10|2,20"))
    assert nights["age"][0] == 20 and pd.isna(nights["age"][1])


def test_a_stray_copy_does_not_give_someone_anothers_row(tmp_path):
    write_folder(tmp_path, "p01.edf", "p02_night2.edf")
    (tmp_path / "p02_night1.edf").write_bytes((tmp_path / "p01.edf").read_bytes())
    assert list(scan(tmp_path, metadata=sheet(tmp_path, "subject,age|p01,40|p02,61"))["age"]) == [40, 61, 61]


def test_ids_are_text(tmp_path):
    write_folder(tmp_path, "002.edf")
    with pytest.raises(InputError, match=r"'002'.*subject has '2'"):
        scan(tmp_path, metadata=sheet(tmp_path, "subject,age|2,40"))


def test_nsrr_sheets(tmp_path):
    shhs = write_folder(tmp_path / "shhs", "shhs1-200001.edf", "shhs2-200001.edf")
    visits = sheet(tmp_path, "nsrrid,visitnumber,nsrr_age|200001,2,60|200001,1,55")
    assert list(scan(shhs, metadata=visits)["age"]) == [55, 60]
    mesa = write_folder(tmp_path / "mesa", "mesa-sleep-0012.edf")
    assert list(scan(mesa, metadata=sheet(tmp_path, "mesaid,age|12,70|1,50"))["age"]) == [70]


def test_rows_that_disagree_give_no_value(tmp_path):
    write_folder(tmp_path, "p01.edf")
    with pytest.warns(InputWarning, match="differ in age"):
        nights = scan(tmp_path, metadata=sheet(tmp_path, "subject,age,sex|p01,40,F|p01,45,F"))
    assert pd.isna(nights["age"][0]) and nights["sex"][0] == "F"


@pytest.mark.filterwarnings("ignore:the same file names")
def test_namesakes_do_not_share_a_row(tmp_path):
    write_folder(tmp_path, "a/001.edf", "b/001.edf")
    for text in ("subject,age|001,40", "file,age|001.edf,40"):
        with pytest.raises(InputError, match="fits different people, a:001, b:001"):
            scan(tmp_path, metadata=sheet(tmp_path, text))
    for text in ("subject,site,age|001,b,61|001,a,40", "path,age|b/001.edf,61|a/001.edf,40"):
        nights = scan(tmp_path, metadata=sheet(tmp_path, text))
        assert list(nights["age"]) == [40, 61] and nights["subject"].nunique() == 2


def test_a_row_of_another_site_is_not_used(tmp_path):
    write_folder(tmp_path, "a/001.edf", "b/002.edf")
    with pytest.warns(InputWarning, match=r"no row for 001\.edf"):
        nights = scan(tmp_path, metadata=sheet(tmp_path, "subject,site,age|001,b,40|002,b,61"))
    assert pd.isna(nights["age"][0]) and list(nights["site"]) == ["a", "b"]


def test_a_measurement_named_like_a_source_is_no_override(tmp_path):
    write_folder(tmp_path, "p01.edf")
    with pytest.warns(InputWarning, match="spo2_given"):
        (night,) = scan(tmp_path, metadata=sheet(tmp_path, "subject,spo2|p01,94.5")).itertuples()
    assert (night.spo2, night.spo2_given, night.problem) == (None, 94.5, None)


def test_bids_participants(tmp_path):
    write_folder(tmp_path, *(f"sub-{n}/eeg/sub-{n}_task-Sleep_eeg.edf" for n in (1, 2, 3)))
    (tmp_path / "participants.tsv").write_text("participant_id\tage\tpid\nsub-1\t27\t89\nsub-2\t27\t89\nsub-3\t31\t1\n")
    with pytest.warns(InputWarning, match="subject='pid'"):
        nights = scan(tmp_path)
    assert list(nights["subject"]) == ["sub-1", "sub-2", "sub-3"] and list(nights["age"]) == [27, 27, 31]
    assert list(scan(tmp_path, subject="pid")["subject"]) == ["89", "89", "1"]


def test_real_ucddb_sheet(real_data, tmp_path):
    write_folder(tmp_path, "ucddb002.rec", "ucddb005.rec")
    nights = scan(tmp_path, metadata=real_data / "annotations/ucddb/SubjectDetails.xls")
    assert list(nights["age"]) == [54, 65] and list(nights["subject"]) == ["002", "005"]


def test_real_sleep_edf_sheets(real_data, tmp_path):
    write_folder(tmp_path, "c/SC4001E0-PSG.edf", "c/SC4012E0-PSG.edf", "t/ST7021J0-PSG.edf")
    nights = scan(tmp_path / "c", metadata=real_data / "annotations/sleep-edf/SC-subjects.xls")
    assert list(nights["age"]) == [33, 33] and list(nights["sex"]) == ["F", "F"]
    nights = scan(tmp_path / "t", metadata=real_data / "annotations/sleep-edf/ST-subjects.xls")
    assert (nights["age"][0], nights["sex"][0]) == (35, "F")


@pytest.mark.parametrize(
    ("name", "visits", "sheet"),
    [
        ("wsc-visit{}-10001-nsrr.edf", "12", "wsc_id,wsc_vst,age\n10001,1,55\n"),
        ("chat-{}-300001.edf", ["baseline", "followup"], "nsrrid,visit,age\n300001,Baseline,55\n"),
    ],
)
def test_a_visit_does_not_get_another_visits_row(tmp_path, name, visits, sheet):
    write_folder(tmp_path, *map(name.format, visits))
    (tmp_path / "sheet.csv").write_text(sheet)
    with pytest.warns(InputWarning, match="has no row for"):
        assert scan(tmp_path, tmp_path / "sheet.csv")["age"].fillna(-1).tolist() == [55, -1]


def test_a_row_with_no_visit_does_not_let_another_visits_row_in(tmp_path):
    write_folder(tmp_path, "wsc-visit2-10001-nsrr.edf")
    (tmp_path / "sheet.csv").write_text("wsc_id,wsc_vst,sex,ahi\n10001,1,F,12\n10001,,F,\n")
    assert scan(tmp_path, tmp_path / "sheet.csv")[["sex", "ahi"]].fillna(-1).to_numpy().tolist() == [["F", -1]]


def test_bids_gives_the_unit_of_age_the_codes_of_sex_and_each_sessions_values(tmp_path):
    write_folder(tmp_path, *(f"sub-1/ses-{name}/eeg/sub-1_ses-{name}_eeg.edf" for name in ("a1", "b1")))
    (tmp_path / "participants.tsv").write_text("participant_id\tage\tsex\nsub-1\t18\t2\n")
    (tmp_path / "participants.json").write_text('{"age": {"Units": "month"}, "sex": {"Levels": {"2": "female"}}}')
    (tmp_path / "sub-1/sub-1_sessions.tsv").write_text("session_id\tage\tahi\nses-b1\t730.5\t4\n")
    (tmp_path / "sessions.json").write_text('{"age": {"Units": "days"}}')
    assert scan(tmp_path)[["age", "sex", "ahi"]].fillna(-1).to_numpy().tolist() == [[1.5, "F", -1], [2, "F", 4]]
    (tmp_path / "sessions.json").unlink()
    (tmp_path / "sub-1/sub-1_sessions.tsv").write_text("session_id\tage\nses-b1\t24\n")
    assert scan(tmp_path)["age"].tolist() == [1.5, 2]
