"""Units, BIDS sidecars and MNE's types, beside what the labels say."""

import mne
import numpy as np
import pytest

from pysleep import Channel, InputError, channel_kind, scan
from pysleep.io.channels.montage import choose_channels, describe
from tests.cohort.mock_folders import write_night


@pytest.mark.parametrize(
    ("channels", "chosen"),
    [
        ([("O2_Finger", "%", "")], {"spo2": "O2_Finger"}),
        ([("O2", "uV", "")], {"eeg": "O2"}),
        ([("P3", "cmH2O", ""), ("T1", "°C", ""), ("Chin", "g", "")], {}),
        ([("HB_1", "uV", "eeg"), ("X1", "uV", "ecg")], {"eeg": "HB_1", "ecg": "X1"}),
        ([("C4", "uV", "other"), ("Fp1", "uV", "eog"), ("O1", "uV", "eeg")], {"eeg": "O1", "eog": "Fp1"}),
        # Types that a converter gave to everything say nothing.
        ([("ECG", "uV", "eeg"), ("Light", "uV", "eeg")], {"ecg": "ECG"}),
        ([("Position", "uV", "eeg")], {}),
        ([("C4", "uV", "other"), ("SpO2", "%", "other")], {"eeg": "C4", "spo2": "SpO2"}),
    ],
)
def test_a_unit_or_a_stated_kind_can_overrule_a_label(channels, chosen):
    channels = [Channel(label, 100, unit, stated_kind=kind) for label, unit, kind in channels]
    assert describe(choose_channels(channels), channels) == chosen


def test_vendors_labels_for_breathing_and_oximetry():
    assert {channel_kind(label) for label in ("N.Press", "N Pres", "NPress", "New A")} == {"airflow"}
    assert {channel_kind(label) for label in ("SentecSpO2", "TcSpO2", "O2_Masimo")} == {"spo2"}


@pytest.mark.parametrize("sidecar", ["sub-1/eeg/sub-1_task-sleep_channels.tsv", "task-sleep_channels.tsv"])
def test_a_bids_sidecar_gives_types_and_bad_channels(tmp_path, sidecar):
    write_night(tmp_path / "sub-1/eeg/sub-1_task-sleep_eeg.edf", ["C4-M1", "HB_1", "X1"])
    (tmp_path / "task-rest_channels.tsv").write_text("name\ttype\nX1\tEOG\n")
    assert scan(tmp_path)[["eeg", "eog", "ecg"]].to_numpy().tolist() == [["C4-M1", None, None]]
    (tmp_path / sidecar).write_text("name\ttype\tstatus\nC4-M1\tEEG\tbad\nHB_1\tEEG\tn/a\nX1\tECG\tgood\n")
    assert scan(tmp_path)[["eeg", "eog", "ecg"]].to_numpy().tolist() == [["HB_1", None, "X1"]]
    assert scan(tmp_path, channels={"eeg": "C4-M1"})["eeg"][0] == "C4-M1"
    (tmp_path / sidecar).write_text("\ufeff")
    with pytest.raises(InputError, match=r"channels\.tsv: needs a column called name"):
        scan(tmp_path)


def test_mnes_types_count_once_someone_has_set_them(tmp_path):
    raw = mne.io.read_raw_edf(write_night(tmp_path / "a.edf", ["X1", "X2"]), verbose="error")
    assert "no usable channel" in scan(raw)["problem"][0]
    assert scan(raw.set_channel_types({"X2": "eog"}))[["eeg", "eog"]].to_numpy().tolist() == [["X1", "X2"]]
    array = mne.io.RawArray(np.asarray(raw.get_data()), mne.create_info(["a", "b"], 64, "eeg"), verbose="error")
    assert scan(array)["eeg"][0] == "a"
