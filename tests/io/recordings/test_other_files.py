"""Recordings that are gzipped, cut into a file for each channel, read through MNE, or not read at all."""

import datetime
import gzip
import sys

import edfio
import eeglabio.raw
import mne
import numpy as np
import pytest

from pysleep import InputError, Signal, read_epochs, read_events, read_hypnogram, scan
from pysleep.io.recordings.opening import open_recording, source_files
from pysleep.io.signals import read_signals
from tests.cohort.mock_folders import STAGES, by_file, write_folder, write_night, write_stages

RATE = 64
WAVES = np.random.default_rng(0).normal(0, 20, (2, 120 * RATE)).round(1)
NIGHT = {"C4": WAVES[0], "M1": WAVES[1], "SpO2": np.full(120 * RATE, 96.0)}


def pack(path):
    packed = path.with_name(f"{path.name}.gz")
    packed.write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
    return packed


def write_brainvision(path):
    (np.column_stack(list(NIGHT.values())) * 10).round().astype("<i2").tofile(path.with_suffix(".eeg"))
    common = f"[Common Infos]\nCodepage=UTF-8\nDataFile={path.stem}.eeg\n"
    marks = "".join(f"Mk{n + 1}=Comment,{stage},{n * 30 * RATE + 1},{30 * RATE},0\n" for n, stage in enumerate(STAGES))
    path.with_suffix(".vmrk").write_text(
        f"Brain Vision Data Exchange Marker File, Version 1.0\n{common}[Marker Infos]\n{marks}"
    )
    path.write_text(
        f"Brain Vision Data Exchange Header File Version 1.0\n{common}MarkerFile={path.stem}.vmrk\nDataFormat=BINARY\n"
        f"DataOrientation=MULTIPLEXED\nNumberOfChannels=3\nSamplingInterval={1e6 / RATE}\n[Binary Infos]\n"
        "BinaryFormat=INT_16\n[Channel Infos]\nCh1=C4,,0.1,uV\nCh2=M1,,0.1,uV\nCh3=SpO2,,0.1,uV\n"
    )
    return path


def write_eeglab(path):
    notes = [np.array(STAGES), np.arange(4) * 30.0, np.full(4, 30.0)]
    eeglabio.raw.export_set(str(path), np.array(list(NIGHT.values())) / 1e6, RATE, list(NIGHT), annotations=notes)
    return path


def write_fif(path):
    info = mne.create_info(list(NIGHT), RATE, ["eeg", "eeg", "misc"])
    samples = np.array(list(NIGHT.values())) * [[1e-6], [1e-6], [1]]
    raw = mne.io.RawArray(samples, info, first_samp=1000, verbose="error")
    raw.set_annotations(mne.Annotations(np.arange(4) * 30, 30, STAGES)).save(path, verbose="error")
    return path


def write_channel(path, label, samples, **header):
    path.parent.mkdir(parents=True, exist_ok=True)
    unit, limits = ("%", (0, 100)) if label == "SpO2" else ("uV", (-200, 200))
    signal = edfio.EdfSignal(samples, RATE, label=label, physical_dimension=unit, physical_range=limits)
    edfio.Edf([signal], **header).write(path)
    return path


def write_channel_files(path):
    write_stages(path.with_name("p01_stages.txt"))
    for label, row in NIGHT.items():
        write_channel(path.with_name(f"p01_{label}.edf"), label, row)
    return path.with_name("p01_C4.edf")


WRITERS = {
    "p01.vhdr": write_brainvision,
    "p01.set": write_eeglab,
    "p01_raw.fif": write_fif,
    "p01_raw.fif.gz": write_fif,
    "p01_C4.edf": write_channel_files,
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_night(tmp_path, name):
    path = WRITERS[name](tmp_path / name)
    (night,) = scan(tmp_path).itertuples()
    assert (night.path, night.subject, night.eeg, night.spo2) == (str(path), "p01", "C4 - M1", "SpO2")
    assert read_hypnogram(night.hypnogram, path).stages.tolist() == [0, 1, 2, 4]
    assert read_events(path, path).empty
    epochs = open_recording(path).read_epochs({"eeg": Signal("C4", "M1")}, start=1, stop=3)
    np.testing.assert_allclose(epochs.signals["eeg"], (WAVES[0] - WAVES[1]).reshape(4, -1)[1:3], atol=0.01)
    np.testing.assert_allclose(read_signals(path, {"spo2": 1}).signals["spo2"], np.full((4, 30), 96), atol=0.01)


def test_the_cache_watches_every_file_of_a_recording(tmp_path):
    assert {file.suffix for file in source_files(write_brainvision(tmp_path / "a.vhdr"))} == {".vhdr", ".vmrk", ".eeg"}
    assert len(source_files(write_channel_files(tmp_path / "p01"))) == 3


def test_a_gzipped_edf_is_the_edf(tmp_path):
    plain = write_night(tmp_path / "sub-1_eeg.edf", stages=STAGES)
    expected, packed = read_epochs(plain, {"C4-M1": 50}).signals["C4-M1"], pack(plain)
    np.testing.assert_array_equal(read_epochs(packed, {"C4-M1": 50}).signals["C4-M1"], expected)
    (night,) = scan(tmp_path).itertuples()
    assert (night.subject, night.hypnogram, night.scoring_problem) == ("sub-1", str(packed), None)
    beside = pack(write_stages(tmp_path / "sub-1_hypnogram.edf"))
    assert scan(tmp_path)["hypnogram"].tolist() == [str(beside)]
    with pytest.raises(InputError, match=r"sub-1_eeg\.edf\.gz: there is no channel 'x'"):
        read_epochs(packed, {"x": 1})
    packed.write_bytes(packed.read_bytes()[:-99])
    with pytest.raises(InputError, match=r"sub-1_eeg\.edf\.gz: cannot be unpacked"):
        read_epochs(packed, {"C4-M1": 50})


def test_a_plain_edfs_header_is_read_without_unpacking_its_samples(tmp_path):
    plain = write_channel(tmp_path / "a.edf", "EEG", np.tile(WAVES[0], 20))
    header, data = open_recording(plain).header, plain.read_bytes()
    packed = pack(plain)
    packed.write_bytes(packed.read_bytes()[:-8] + bytes(4) + packed.read_bytes()[-4:])  # a wrong sum shows at the end
    assert open_recording(packed).header == header
    assert read_events(packed).empty
    with pytest.raises(InputError, match="CRC check failed"):
        read_epochs(packed, {"EEG": None})
    packed.write_bytes(gzip.compress(data[:99_999]) + gzip.compress(data[99_999:]))  # in blocks, as bgzip packs
    assert open_recording(packed).header == header


@pytest.mark.parametrize("name", ["{}.edf", "EEG {}.edf.gz", "EEG {}_p007.edf", "p007 EEG_{} raw.edf"])
def test_channel_files_under_other_names(tmp_path, name):
    for lead, wave in zip(("C3", "C4"), WAVES, strict=True):
        path = write_channel(tmp_path / "p007" / name.format(lead).removesuffix(".gz"), f"EEG {lead}", wave)
        if name.endswith(".gz"):
            pack(path)
    assert scan(tmp_path, channels={"eeg": "all"})[["subject", "eeg"]].to_numpy().tolist() == [
        ["p007", "EEG C4, EEG C3"]
    ]


def test_another_night_in_an_unread_format_is_listed_beside_its_namesake(tmp_path):
    write_night(tmp_path / "p1.edf")
    for name in ("p1.cnt", "p1_features.mat", "p1_night2.cnt", "p2.rec.zip"):
        (tmp_path / name).write_bytes(b"other")
    assert set(by_file(scan(tmp_path).dropna(subset="problem"), "problem", tmp_path)) == {"p1_night2.cnt", "p2.rec.zip"}


def test_a_headbands_folder_is_one_night(tmp_path):
    rng = np.random.default_rng(0)
    for person in ("anna", "bert"):
        for label in ("BATT", "EEG L", "EEG R"):
            write_channel(tmp_path / person / f"{label}.edf", label, rng.normal(0, 20, 120 * RATE))
    write_stages(tmp_path / "anna/hypnogram.txt")
    for data in (tmp_path, sorted(tmp_path.glob("*/*.edf"))):
        nights = scan(data, channels={"eeg": "all"})
        assert by_file(nights, "subject", tmp_path) == {"anna/EEG L.edf": "anna", "bert/EEG L.edf": "bert"}
        assert nights["eeg"].tolist() == ["EEG L, EEG R"] * 2
        assert nights["hypnogram"].tolist() == [str(tmp_path / "anna/hypnogram.txt"), None]


def test_only_files_of_one_name_and_start_are_joined(tmp_path):
    first = write_channel(tmp_path / "p1_EEG.edf", "EEG", WAVES[0])
    write_channel(tmp_path / "p1_EOG.edf", "EOG", WAVES[1, : 60 * RATE])
    write_channel(tmp_path / "p1_ECG.edf", "ECG", WAVES[1], starttime=datetime.time(1))
    write_channel(tmp_path / "p10_EMG.edf", "EMG", WAVES[1])
    recording = open_recording(first)
    assert [channel.label for channel in recording.header.channels] == ["EEG", "EOG"]
    assert recording.read_epochs({"EOG": RATE}).valid["EOG"].tolist() == [True, True, False, False]
    assert recording.read_epochs({"EOG": RATE}, start=3).valid["EOG"].tolist() == [False]


def test_a_night_in_a_format_that_is_not_read_is_a_row_with_that_problem(tmp_path):
    write_folder(tmp_path, "p01.edf")
    unread = ["p02.e", "p03.h5", "p04/C3.ebm", "p05.mff", "p06.edf.zip"]
    others = [
        "p01.e",
        "p01-spindles.mat",
        "p01/C3.ebm",
        "p04/C4.ebm",
        "p05.mff/signal1.bin",
        "p07_stages.mat",
        "a-epo.fif",
    ]
    for name in others + unread[:3] + unread[4:]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"\x01" * 300)
    problems = by_file(scan(tmp_path), "problem", tmp_path)
    assert problems.pop("p01.edf") is None
    assert sorted(problems) == unread and all("export it as EDF" in problem for problem in problems.values())


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    write_brainvision(write_folder(tmp_path, "p01.edf") / "p02.vhdr")
    monkeypatch.setitem(sys.modules, "mne", None)
    assert 'pip install ".[mne]"' in scan(tmp_path)["problem"][1]


def test_a_saturation_that_mne_exported_as_volts_is_still_one(tmp_path):
    path = write_brainvision(tmp_path / "p01.vhdr")
    path.write_text(path.read_text().replace("SpO2,,0.1", "SpO2,,100000"))
    np.testing.assert_allclose(read_signals(path, {"spo2": 1}).signals["spo2"], np.full((4, 30), 96), atol=0.01)
