import mne
import numpy as np
import openpyxl
import pandas as pd
import pytest

from pysleep.cohort.manifest import clean_table, night_hypnogram, read_manifest
from pysleep.errors import InputError, InputWarning
from pysleep.tables.rows import write_table
from tests.hypnogram.files import words, write, write_edf

CLEAN = "path,subject,age,sex,site,ahi,osa\nedf/a.edf,002,54,M,Zürich,23.5,1\nedf/b.edf,2,61.5,F,Zürich,4.25,\n"
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
AS_SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".5", ",5").replace(".25", ",25"),
    "quoted decimal commas": CLEAN.replace("23.5", '"23,5"').replace("4.25", '"4,25"'),
    "tabs": CLEAN.replace(",", "\t"),
    "capitals": HEADER.upper() + "".join(ROWS),
    "other headings": "File Name,Subject ID,Age (years),Gender,Centre,AHI,OSA\n" + "".join(ROWS),
    "titles": "Sleep study, spring\nSite:,Zürich\n,,,,,,\n" + CLEAN,
    "separator line": "sep=,\n" + CLEAN,
    "empty rows": HEADER + "\n" + ROWS[0] + ",,,,,,\n   \n" + ROWS[1] + "\n\n",
    "units row": HEADER + ",,years,,,[1/h],-\n" + "".join(ROWS),
    "bare units": HEADER + ",,yr,,,events/h,%\n" + "".join(ROWS),
    "exponents": CLEAN.replace(",54,", ",5.4E+01,"),
    "spaces": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\r\n"),
    "old line ends": CLEAN.replace("\n", "\r"),
    "words for sex": CLEAN.replace(",M,", ",male,").replace(",F,", ",Female,"),
    "stated codes": CLEAN.replace("sex", "Sex (1=male; 2=female)").replace(",M,", ",1,").replace(",F,", ",2,"),
    "backslashes": CLEAN.replace("/", "\\"),
    "NA": CLEAN.replace(",\n", ",NA\n"),
    "joined files": HEADER + ROWS[0] + HEADER + ROWS[1],
}


def read(folder, text, encoding="utf-8"):
    return read_manifest(write(folder, text, "nights.csv", encoding))


def test_the_clean_file(tmp_path):
    expected = {
        "path": [str(tmp_path / "edf/a.edf"), str(tmp_path / "edf/b.edf")],
        "subject": ["002", "2"],
        "age": [54, 61.5],
        "sex": ["M", "F"],
        "site": ["Zürich"] * 2,
        "ahi": [23.5, 4.25],
        "osa": [1, np.nan],
    }
    pd.testing.assert_frame_equal(read(tmp_path, CLEAN), pd.DataFrame(expected))


@pytest.mark.parametrize("name", AS_SAVED)
def test_files_as_people_save_them(tmp_path, name):
    pd.testing.assert_frame_equal(read(tmp_path, AS_SAVED[name]), read(tmp_path, CLEAN))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(tmp_path, encoding):
    pd.testing.assert_frame_equal(read(tmp_path, CLEAN, encoding), read(tmp_path, CLEAN))


def test_a_workbook_with_notes_a_title_and_padded_ids(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the study"])
    sheet = book.create_sheet("Nights")
    rows = [["edf/a.edf", 2, 54, "M", "Zürich", 23.5, 1], ["edf/b.edf", 2, 61.5, "f", "Zürich", 4.25, "#N/A"]]
    for row in [["Sleep study"], [], HEADER.strip().split(","), *rows]:
        sheet.append(row)
    sheet["B4"].number_format = "000"
    book.save(tmp_path / "nights.xlsx")
    pd.testing.assert_frame_equal(read_manifest(tmp_path / "nights.xlsx"), read(tmp_path, CLEAN))

    book.copy_worksheet(sheet)
    book.save(tmp_path / "nights.xlsx")
    with pytest.raises(InputError, match="'Nights', 'Nights Copy' each hold a table"):
        read_manifest(tmp_path / "nights.xlsx")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("subject,sex\na,1\nb,2\n", r"column 'sex', row 2: '1' is a code.*'sex \(M=1 F=2\)'"),
        ("subject,sex (F=1)\na,1\nb,2\nc,0\n", "row 3: '2' is a code"),
        ("subject,sex\na,yes\n", "'yes' is not a sex"),
        ("subject,age\na,50\n\nb,999\n", "column 'age', row 4: '999' is not an age"),
        ("subject,age\na,about 50\n", "'about 50' is not an age"),
        ("subject,age,ahi\na,50,3,5\nb,50,3\n", "row 2: 4 cells under 3"),
        ('subject,age\n"a,50\nb,60\n', "row 2: the quote .* is not closed"),
        ("subject,AHI,ahi\na,1,2\n", "2 columns are called 'ahi'"),
        ("patient,participant\na,b\n", "both 'patient' and 'participant'"),
        ("a.edf,54\nb.edf,61\n", "no row of column names"),
        (HEADER, "no rows below"),
        ("", "empty"),
        ("PK\x03\x04broken", "not a readable Excel workbook"),
    ],
)
def test_refusals_name_their_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"nights\.csv.*{message}"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("rows", "warning", "column", "expected"),
    [
        ("a,x,1\nb,x,2\nTotal,,3\n", "row 4: skipped", "ahi", [1, 2]),
        ("a,Bern,1\nb,Bern,1\nc,BERN,1\n", "read 'BERN' as 'Bern'", "site", ["Bern"] * 3),
        ("a,x,1\nb,x,2\nc,x,<5\n", "'<5' in row 4 is not a number", "ahi", ["1", "2", "<5"]),
        ('a,x,"1,234"\nb,x,2\n', "decimals or thousands", "ahi", ["1,234", "2"]),
        ("a,x,1.200\nb,x,950\n", "decimals or thousands", "ahi", ["1.200", "950"]),
    ],
)
def test_repairs_and_doubts_are_told(tmp_path, rows, warning, column, expected):
    with pytest.warns(InputWarning, match=warning):
        assert read(tmp_path, "subject,site,ahi\n" + rows)[column].tolist() == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("site", ["Nuë Fémü-Goçrîgâ", "Łódź", "Москва", "北京", "é"])
def test_a_few_letters_of_any_script_survive(tmp_path, site, encoding):
    assert read(tmp_path, f"subject,site\n1,{site}\n", encoding)["site"].tolist() == [site]


def test_text_that_looks_the_same_is_one_value(tmp_path):
    assert set(read(tmp_path, "subject,site\n1,São Paulo\n2,Sa\u0303o\xa0Paulo\n")["site"]) == {"São Paulo"}


def test_initials_are_neither_missing_nor_a_summary(tmp_path):
    table = read(tmp_path, "subject,ahi,age\nJB,1,50\nNA,NA,50\nn/a,2,50\nSD,3,50\n")
    assert table["subject"].fillna("").tolist() == ["JB", "NA", "", "SD"]
    assert table["ahi"].isna().tolist() == [False, True, False, False]
    assert clean_table(table[1:2])["subject"].tolist() == ["NA"]


def test_na_among_other_ids_is_unknown(tmp_path):
    with pytest.warns(InputWarning, match="row 3: 'NA' is read as unknown"):
        table = read(tmp_path, "subject,site,ahi\n001,Bern,1\nNA,NA,2\n")
    assert table.iloc[1].isna().tolist() == [True, True, False]


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in [["subject", "age"], [None, "years"], ["a", 50], [None, 51], [None, 60]]:
        book.active.append(row)
    book.active.merge_cells("A1:A2")
    book.active.merge_cells("A3:A4")
    book.save(tmp_path / "nights.xlsx")
    assert read_manifest(tmp_path / "nights.xlsx").fillna("").to_numpy().tolist() == [["a", 50], ["a", 51], ["", 60]]


def test_a_name_may_start_with_a_tilde(tmp_path):
    assert read(tmp_path, "path\n~night.edf\n")["path"].tolist() == [str(tmp_path / "~night.edf")]


def test_each_column_keeps_its_kind(tmp_path):
    table = read(tmp_path, "subject,eeg,room,treated,gene,age (months)\n1,24,007,TRUE,Aa,18\n2,none,12,false,AA,\n")
    assert table.iloc[0].tolist() == ["1", "24", "007", True, "Aa", 1.5]
    assert table.iloc[1, :5].tolist() == ["2", "none", "12", False, "AA"]


def test_every_file_is_relative_to_the_manifest(tmp_path):
    table = read(tmp_path, "path,hypnogram,Event File\na.edf,1,b.xml\n")
    assert table.iloc[0].tolist() == [str(tmp_path / name) for name in ("a.edf", "1", "b.xml")]


def test_a_written_table_reads_back(tmp_path):
    table = read(tmp_path, CLEAN).assign(note=["=1+1", "two\nlines, here"])
    for name in ("out.csv", "out.tsv"):
        pd.testing.assert_frame_equal(read_manifest(write_table(table, tmp_path / name)), table)


def test_a_dataframe_keeps_its_own_columns_index_and_recordings(tmp_path):
    raw = mne.io.RawArray(np.zeros((1, 10)), mne.create_info(1, 10), verbose="error")
    table = pd.DataFrame({"Path": [tmp_path, None], "Subject": [7, np.nan], "Sex": ["female", ""], "AHI": ["1", "2"]})
    table.index = [5, 5]
    table.iat[1, 0] = raw
    clean = clean_table(table)
    assert list(clean) == ["path", "subject", "sex", "AHI"]
    assert clean.iloc[0].tolist() == [str(tmp_path), "7", "F", "1"]
    assert clean.iat[1, 0] is raw
    assert clean.iloc[1, 1:3].isna().all()
    pd.testing.assert_frame_equal(clean_table(clean).iloc[:, 1:], clean.iloc[:, 1:])


def test_a_row_says_how_to_read_its_scoring(tmp_path):
    write_edf(tmp_path / "a.edf", epochs=3)
    write(tmp_path, "epoch,first_scorer,second_scorer\n1,0,0\n2,0,1\n", "a.txt")
    write(tmp_path, "W\nNREM\nREM\n", "b.txt")
    header = "path,hypnogram,Stage Codes,stage_column,stage_start\n"
    table = read(tmp_path, header + "a.edf,a.txt,UCDDB,second_scorer,30\na.edf,b.txt,,,\n")
    assert words(night_hypnogram(table.iloc[0])) == "? W REM"
    with pytest.raises(InputError, match="scored as W, NREM, REM"):
        night_hypnogram(table.iloc[1])


def test_real_subject_sheets(real_data):
    cassette = read_manifest(real_data / "annotations/sleep-edf/SC-subjects.xls")
    assert len(cassette) == 153
    assert cassette.iloc[0].tolist() == ["0", 1, 33, "F", "00:38:00"]  # SC4001's header says Female_33yr
    assert set(cassette["sex"]) == {"F", "M"}

    telemetry = read_manifest(real_data / "annotations/sleep-edf/ST-subjects.xls")
    assert telemetry[["age", "sex"]][:2].to_numpy().tolist() == [[60, "M"], [35, "F"]]  # as in ST7011 and ST7022
    assert telemetry["temazepam_night_night_nr"][:2].tolist() == [2, 1]

    dublin = read_manifest(real_data / "annotations/ucddb/SubjectDetails.xls")
    columns = ["study_number", "sex", "age", "psg_ahi", "epworth_sleepiness_score"]
    assert dublin[columns].iloc[0].tolist() == ["UCDDB002", "M", 54, 23, 16]
    assert dublin.shape == (25, 13)

    bids = read_manifest(real_data / "annotations/bids/participants.tsv")
    assert (bids["subject"].nunique(), bids["pid"].nunique(), bids["age"].isna().sum()) == (128, 100, 1)


@pytest.mark.parametrize(
    ("note", "years"),
    [("in months", 2), ("mo", 2), ("wk", 24 * 7 / 365.25), ("d", 24 / 365.25), ("on study day", 24), ("birthday", 24)],
)
def test_the_unit_of_age_is_taken_from_its_heading(note, years):
    assert clean_table(pd.DataFrame({f"Age ({note})": [24]}))["age"][0] == pytest.approx(years)
