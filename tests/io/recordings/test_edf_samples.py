"""Files from other writers, and generated files with one quirk each."""

import json
import re
import warnings
from fractions import Fraction

import edfio
import numpy as np
import pyedflib
import pytest

from pysleep.errors import InputError
from pysleep.io.recordings.edf import Signal, microvolts_per_unit, read_annotations, read_epochs, read_header

# What is said of each quirk. Every other file must read in silence.
MESSAGES = {
    "annotation_malformed": "annotation in record 5 could not be parsed",
    "duplicate_labels": "'EEG C4-M1' is the label of 2 channels",
    "edfplus_d_gap": "gap of 45 s at 100 s",
    "header_bytes_wrong": "header size '256' disagrees",
    "hypnogram_only": "annotations but no signals",
    "no_whole_record": "truncated and holds no complete record",
    "physical_min_equals_max": "'EMG Chin' has an empty physical range",
    "record_duration_zero": "record duration is 0",
    "truncated_last_record": "promises 300 records and the file holds 299",
    "unit_blank": "'EEG C4-M1' has no unit",
    "unit_wrong": "amplitude of 'EEG C4-M1'.*implausible",
    "web_page": "not EDF or BDF",
}


def tones(signal, times):
    return sum(tone["amplitude_uv"] * np.sin(2 * np.pi * tone["frequency_hz"] * times) for tone in signal["tones"])


def check_quirk(path, case, signals):
    channels = read_header(path).channels
    assert [(c.label, float(c.rate)) for c in channels] == [(s["label"], pytest.approx(s["rate_hz"])) for s in signals]
    resampled = read_epochs(path, dict.fromkeys(range(len(signals)), 100))
    for position, signal in enumerate(signals):
        epochs, valid = resampled.signals[position], resampled.valid[position]
        assert len(valid) == case.get("epochs", 10)
        assert np.flatnonzero(~valid).tolist() == case.get("invalid_epochs", {}).get(signal["label"], [])
        amplitude = sum(tone["amplitude_uv"] for tone in signal["tones"])
        errors = np.abs(epochs - tones(signal, np.arange(epochs.size).reshape(epochs.shape) / 100))
        if "flat" in path.name:  # the filter sees the flat stretch from its neighbours' edges
            errors = errors[:, 20:-20]
        assert (errors[valid].ravel()[200:-200] < case["tolerance_uv"] + 0.001 * amplitude).all()

        rate = channels[position].rate
        native = read_epochs(path, {position: None}, epoch_seconds=round(rate) / rate)
        samples, kept = native.signals[position], native.valid[position]
        expected = tones(signal, np.arange(samples.size).reshape(samples.shape) / float(rate))
        np.testing.assert_allclose(samples[kept], expected[kept], rtol=0, atol=case["tolerance_uv"])


def test_every_quirk_gives_its_stated_result(real_data):
    quirks = json.loads((real_data / "quirks" / "cases.json").read_text())
    for case in quirks["cases"]:
        path = real_data / "quirks" / case["file"]
        if case["expected"] == "refuses":
            with pytest.raises(InputError, match=MESSAGES[path.stem]):
                read_epochs(path, {"EEG C4-M1": 100})
            continue
        with warnings.catch_warnings(record=True, action="always") as caught:
            check_quirk(path, case, case.get("signals", quirks["signals"]))
        assert bool(caught) == ("warning" in case), path.name
        assert all(re.search(MESSAGES[path.stem], str(warning.message)) for warning in caught)


def test_electrodes_stored_apart_give_the_clean_derivation(real_data):
    derived = read_epochs(real_data / "quirks" / "unreferenced.edf", {"eeg": Signal("C4", "M1")})
    clean = read_epochs(real_data / "quirks" / "clean.edf", {"eeg": Signal("EEG C4-M1")})
    np.testing.assert_allclose(derived.signals["eeg"], clean.signals["eeg"], rtol=0, atol=0.1758)


def read_with_peer(path):
    """The record duration, the physical samples of each signal, and the annotations."""
    try:
        with pyedflib.EdfReader(str(path)) as reader:
            signals = [reader.readSignal(position) for position in range(reader.signals_in_file)]
            onsets, _, texts = reader.readAnnotations()
            return reader.datarecord_duration, signals, list(zip(onsets, texts, strict=True))
    except OSError:
        edf = (edfio.read_bdf if path.read_bytes()[0] == 0xFF else edfio.read_edf)(path)
        annotations = [(annotation.onset, annotation.text) for annotation in edf.annotations if annotation.text]
        return edf.data_record_duration, [signal.data for signal in edf.signals], annotations


@pytest.mark.filterwarnings("ignore")
def test_other_writers_files_agree_with_pyedflib_or_edfio(real_data):
    paths = sorted((real_data / "formats").glob("*/*.?df"))
    assert paths
    for path in paths:
        if path.name == "zero-data-records.edf":
            with pytest.raises(InputError, match="no complete record"):
                read_header(path)
            continue
        record_seconds, signals, annotations = read_with_peer(path)
        channels = read_header(path).channels
        epochs = read_epochs(path, dict.fromkeys(range(len(channels))), Fraction(str(record_seconds)))
        for channel, ours, theirs in zip(channels, epochs.signals.values(), signals, strict=True):
            scale = microvolts_per_unit(channel.unit) or 1
            tolerance = 3e-7 * abs(channel.physical_max - channel.physical_min)
            np.testing.assert_allclose(ours.ravel() / scale, theirs, 3e-7, tolerance, err_msg=f"{path} {channel}")
        expected = [(pytest.approx(onset), text) for onset, text in sorted(annotations, key=lambda each: each[0])]
        assert [(annotation.onset, annotation.text) for annotation in read_annotations(path)] == expected
