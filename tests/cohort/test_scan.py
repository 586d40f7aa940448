import shutil

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from pysleep import InputError, InputWarning, scan
from pysleep.cohort.scan import row_overrides
from pysleep.tables.rows import write_table
from tests.cohort.mock_folders import by_file, write_folder, write_night, write_stages
from tests.io.edf_files import Stored, noise, write_edf


@pytest.fixture
def cohort(tmp_path):
    root = tmp_path / "psg"
    write_night(root / "a/001.edf", ("C3", "C4", "M1", "M2", "ECG", "Thorax", "EMG+", "EMG-"))
    write_night(root / "a/002.edf", ("EEG", "EEG", "ECG", "THORAX"), dead=[0])
    write_night(root / "b/003.edf", ("C4-A1", "24", "25", "30", "31"))
    write_stages(root / "a/001.txt")
    (root / "b/004.edf").write_text("not a recording")
    return root


def test_a_row_for_each_night(cohort):
    nights = scan(cohort)
    assert list(nights["subject"]) == ["001", "002", "003", "004"]
    assert list(nights["eeg"]) == ["C4 - M1", "EEG #2", "C4-A1", None]
    assert list(nights["hours"][:3]) == [2 / 60] * 3
    assert nights["problem"][:3].isna().all() and "004.edf" in nights["problem"][3]
    assert row_overrides(nights.iloc[1]) == {"eeg": "EEG #2", "ecg": "ECG", "thorax": "THORAX"}


def test_scanning_its_own_output_changes_nothing(cohort):
    nights = scan(cohort, channels={"ecg": None, "b": {"eeg": "Cz"}}).assign(Score=[1, 2, 3, 4]).iloc[::-1]
    assert_frame_equal(scan(nights), nights)


@pytest.mark.parametrize("save", [write_table, lambda table, path: table.to_csv(path, index=False, sep=";")])
def test_a_saved_table_is_a_manifest(cohort, tmp_path, save):
    nights = scan(cohort, channels={"a": {"ecg": None}}, stage_codes={0: "W", 9: None})
    save(nights, tmp_path / "saved.csv")
    assert_frame_equal(scan(tmp_path / "saved.csv"), nights)


def test_edits_to_a_saved_table_count_and_mended_files_are_seen(cohort, tmp_path):
    saved = tmp_path / "saved.csv"
    saved.write_text(scan(cohort).to_csv(index=False).replace("C4 - M1", "C3 - M2").replace(",002,", ",001,"))
    write_night(cohort / "b/004.edf")
    nights = scan(saved)
    assert list(nights["eeg"]) == ["C3 - M2", "EEG #2", "C4-A1", "C4-M1"]
    assert list(nights["subject"][:2]) == ["001", "001"] and nights["problem"].isna().all()


def test_a_row_added_with_pandas_is_filled_in_and_an_emptied_hypnogram_is_not(tmp_path):
    write_folder(tmp_path, "101.edf", "102.edf", stages=["101.txt", "102.txt"])
    saved = tmp_path / "saved.csv"
    scan(tmp_path / "101.edf").assign(hypnogram=None).to_csv(saved, index=False)
    pd.concat([pd.read_csv(saved), pd.DataFrame({"path": ["102.edf"]})]).to_csv(saved, index=False)
    nights = scan(saved)
    assert ",101.0," in saved.read_text() and list(nights["subject"]) == ["101", "102"]
    assert list(nights["hypnogram"]) == [None, str(tmp_path / "102.txt")]


def test_overrides_by_site(cohort):
    nights = scan(cohort, channels={"ecg": None, "a": {"eeg": "C3 - M2"}, "b": {"ecg": "30"}})
    assert list(nights["ecg"][:3]) == ["none", "none", "30"]
    assert nights["eeg"][0] == "C3 - M2" and "no such channel among EEG, EEG" in nights["problem"][1]
    with pytest.raises(InputError, match="no site 'c'; the sites are a, b"):
        scan(cohort, channels={"c": {"eeg": "C3"}})


def test_bad_nights_are_rows(tmp_path):
    good = write_night(tmp_path / "good.edf")
    (tmp_path / "empty.edf").touch()
    (tmp_path / "cut.edf").write_bytes(good.read_bytes()[:300])
    odd = write_night(tmp_path / "odd.edf", {"Snore": 64, "EEG": 1})
    files = [good, tmp_path / "empty.edf", tmp_path / "cut.edf", tmp_path / "gone.edf", odd]
    problems = scan([*files, write_stages(tmp_path / "stages.edf")])["problem"]
    assert problems[0] is None and problems[1:].notna().all()
    assert "Snore (64 Hz), EEG (1 Hz)" in problems[4] and "no signals" in problems[5]


def test_what_cannot_be_a_cohort_is_one_error(tmp_path):
    with pytest.raises(InputError, match="nowhere: no such file or folder"):
        scan(tmp_path / "nowhere")
    with pytest.raises(InputError, match="no recording in this folder"):
        scan(tmp_path)
    (tmp_path / "photo.edf").write_bytes(b"\x89PNG" * 200)
    with pytest.raises(InputError, match=r"photo\.edf"):
        scan(tmp_path / "photo.edf")
    with pytest.raises(InputError, match=r"none of its 1 recordings is usable.*photo\.edf"):
        scan(tmp_path)
    with pytest.raises(InputError, match="no column named path"):
        scan(pd.DataFrame({"subject": ["a"]}))
    with pytest.raises(InputError, match="empty"):
        scan([])


def test_content_decides_what_is_a_recording(tmp_path):
    write_folder(tmp_path, "n1.EDF", "n2.dat", "n3", "._n1.EDF", ".trash/n4.edf")
    (tmp_path / "notes.doc").write_text("notes")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert list(by_file(scan(tmp_path), "path", tmp_path)) == ["n1.EDF", "n2.dat", "n3"]


def test_scoring_problems_do_not_bar_a_night(tmp_path):
    write_folder(tmp_path, "n1.edf")
    (tmp_path / "n1.txt").write_text("0\n1\n2\n4\n")
    (night,) = scan(tmp_path).itertuples()
    assert night.problem is None and "yasa" in night.scoring_problem
    assert scan(scan(tmp_path), stage_codes="yasa")["scoring_problem"][0] is None
    (night,) = scan(pd.DataFrame({"path": [tmp_path / "n1.edf"], "hypnogram": ["gone.txt"]})).itertuples()
    assert night.problem is None and "gone.txt: no such file" in night.scoring_problem
    assert "no such file" in scan(scan(tmp_path).assign(hypnogram="W" * 300))["scoring_problem"][0]


def test_a_changed_hypnogram_is_read_again(tmp_path):
    nights = scan(write_folder(tmp_path, "n1.edf", stages=["n1.txt"]))
    (tmp_path / "n1.txt").write_text("0\n1\n2\n4\n")
    assert nights["scoring_problem"][0] is None and scan(nights)["scoring_problem"][0] is not None


def test_copies_are_noticed_whatever_their_header_says(tmp_path):
    original = write_night(tmp_path / "p01.edf").read_bytes()
    (tmp_path / "x9.edf").write_bytes(original[:8] + b"anonymised".ljust(80) + original[88:])
    write_folder(tmp_path, "p02.edf", "x9_night2.edf", stages=["x9.txt"])
    nights = scan(tmp_path)
    assert list(nights["subject"]) == ["p01", "p02", "p01", "p01"]
    assert list(nights["duplicate_of"]) == [str(tmp_path / "x9.edf"), None, None, None]  # the scored copy is kept
    assert "duplicate" in nights["problem"][0] and nights["problem"][1:].isna().all()


def test_flat_recordings_are_not_copies_of_each_other(tmp_path):
    files = [write_night(tmp_path / name, dead=[0]) for name in ("a.edf", "b.edf")]
    assert scan([*files, files[0]])["duplicate_of"].notna().tolist() == [False, False, True]


@pytest.mark.parametrize("difference", ["one sample", "a gap"])
def test_recordings_that_differ_only_between_the_surveyed_epochs_are_both_kept(tmp_path, difference):
    samples, onsets = noise(300, 64), np.arange(300)
    files = [write_edf(tmp_path / name, [Stored("C4-M1", samples)], onsets=onsets) for name in ("a.edf", "b.edf")]
    if difference == "a gap":
        onsets = np.delete(onsets, range(100, 110))
    else:
        samples[100, 1] += 1
    files.append(write_edf(tmp_path / "c.edf", [Stored("C4-M1", samples[onsets])], onsets=onsets))
    nights = scan(files)
    assert list(nights["duplicate_of"]) == [None, str(files[0]), None] and nights["problem"][2] is None
    assert nights["subject"].nunique() == 1  # too alike to be on two sides of a split


def test_each_kind_of_repair_is_told_once(tmp_path):
    for night in range(6):
        fields = {"records": 200 + night} if night < 5 else {"header_bytes": 9}
        write_edf(tmp_path / f"p{night}.edf", [Stored("C4-M1", noise(60, 64, night))], **fields)
    with pytest.warns(InputWarning) as caught:
        scan(tmp_path)
    common, rare = (str(warning.message) for warning in caught)
    assert "p0.edf" in common and "in 4 more: p1.edf" in common and "p5.edf" in rare


def test_a_manifest_speaks_for_its_folder(tmp_path):
    write_folder(tmp_path, "a/n1.edf", "a/n2.edf", "b/n3.edf", stages=["a/n1.txt", "b/n3.txt"])
    (tmp_path / "a/nights.csv").write_text("path,subject,osa\nn1.edf,007,1\n")
    with pytest.warns(InputWarning, match=r"does not list n2\.edf"):
        nights = scan(tmp_path)
    assert by_file(nights, "subject", tmp_path) == {"a/n1.edf": "007", "b/n3.edf": "n3"}
    assert nights["hypnogram"].notna().all() and nights["osa"][0] == 1


def test_a_list_may_mix_folders_manifests_and_recordings(tmp_path):
    write_folder(tmp_path, "a/n1.edf", "b/n2.edf", "c/n3.edf", stages=["a/n1.txt", "a/n1-predicted.edf"])
    (tmp_path / "list.csv").write_text("path,subject\nb/n2.edf,007\n")
    nights = scan([tmp_path / "a", tmp_path / "list.csv", tmp_path / "c/n3.edf"])
    assert list(nights["subject"]) == ["n1", "007", "n3"]
    assert list(nights["hypnogram"]) == [str(tmp_path / "a/n1.txt"), None, None]


def test_a_night_without_a_subject_follows_its_other_night(tmp_path):
    files = [write_night(tmp_path / f"p01_night{n}.edf") for n in (1, 2)]
    assert list(scan(pd.DataFrame({"path": files, "subject": ["anna", None]}))["subject"]) == ["anna", "anna"]


def test_a_users_column_with_one_of_our_names_is_kept(tmp_path):
    table = pd.DataFrame({"path": [write_night(tmp_path / "n1.edf")], "problem": ["insomnia"], "spo2": "94.5"})
    with pytest.warns(InputWarning, match="(problem|spo2|hours)_given"):
        (night,) = scan(table.assign(hours=5.5)).itertuples()
    assert (night.hours, night.hours_given) == (2 / 60, 5.5)
    assert (night.problem, night.problem_given, night.spo2_given) == (None, "insomnia", 94.5)


def test_mne_raw_objects(tmp_path):
    mne = pytest.importorskip("mne")
    raws = [mne.io.read_raw_edf(write_night(tmp_path / f"p01_night{n}.edf"), verbose="error") for n in (1, 2)]
    raws.append(mne.io.RawArray(raws[0].get_data()[:, ::-1], raws[0].info, verbose="error"))
    nights = scan(scan(raws))
    assert all(cell is raw for cell, raw in zip(nights["path"], raws, strict=True))
    assert list(nights["subject"]) == ["p01", "p01", "recording3"] and set(nights["eeg"]) == {"C4-M1"}
    assert scan(raws[0])["path"][0] is raws[0]


@pytest.mark.parametrize(("name", "count", "scored"), [("ucddb", 18, 18), ("oximetry", 55, 0)])
def test_real_cohorts(real_data, tmp_path, name, count, scored):
    folder = real_data / "cohorts" / name
    nights = scan(folder)
    assert_frame_equal(nights, scan(folder / "nights.csv"))
    assert (nights["subject"].nunique(), nights["hypnogram"].count()) == (count, scored)
    assert nights[["problem", "scoring_problem"]].isna().all(axis=None)

    bare = shutil.copytree(folder, tmp_path / name, ignore=shutil.ignore_patterns("*.csv"))
    columns = ["subject", "stage_codes", "hours", "eeg", "spo2", "ibi", "problem", "scoring_problem"]
    assert_frame_equal(*(table[columns].sort_values("subject", ignore_index=True) for table in (scan(bare), nights)))
