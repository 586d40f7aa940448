"""A night that was exported twice, once cropped, is one person's."""

import datetime

import edfio
import numpy as np
import pandas as pd
import pytest

from pysleep import InputError, InputWarning, scan
from pysleep.cohort.landmarks import find_landmarks
from pysleep.cohort.split import require_separate, subject_groups
from pysleep.io.recordings.opening import open_recording

RATE, SECONDS = 64, 3 * 3600
START = datetime.datetime(2021, 3, 4, 22, 41, 7)


def night(seed):
    return np.random.default_rng(seed).integers(-200, 200, RATE * SECONDS).astype(float)


def export(path, samples, start=START, limit=500, labels=("C4-M1",)):
    signals = [
        edfio.EdfSignal(np.roll(samples, 9 * (label != "C4-M1")), RATE, label=label, physical_range=(-limit, limit))
        for label in labels
    ]
    has_fraction = bool(start.microsecond)
    edfio.Edf(signals, starttime=start.time(), annotations=[] if has_fraction else None).write(path)
    return path


def crop(path, samples, cut=1234, **options):
    first = round(cut * RATE)
    options.setdefault("start", START + datetime.timedelta(seconds=cut))
    return export(path, samples[first : first + RATE * 7300], **options)


@pytest.mark.parametrize(
    "options",
    [{}, {"cut": 0}, {"cut": 600.25}, {"limit": 300}, {"labels": ("ECG", "C4-M1")}, {"start": START}],
    ids=["plain", "end only", "within a second", "other gain", "other channels", "start not moved"],
)
def test_a_crop_is_the_same_subject_and_stays_in_use(tmp_path, options):
    export(tmp_path / "a.edf", night(0))
    export(tmp_path / "b.edf", night(1))
    crop(tmp_path / "c.edf", night(0), **options)
    with pytest.warns(InputWarning, match=r"a\.edf and .*c\.edf: the same night"):
        nights = scan(tmp_path)
    assert list(nights["subject"]) == ["a", "b", "a"] and nights["problem"].isna().all()


def test_a_crop_stays_with_its_night_whatever_the_manifest_says(tmp_path):
    files = [export(tmp_path / "a.edf", night(0)), export(tmp_path / "b.edf", night(1))]
    files.append(crop(tmp_path / "c.edf", night(0)))
    nights = pd.concat([scan(pd.DataFrame({"path": [file], "subject": file.stem})) for file in files])
    assert list(subject_groups(nights)) == [0, 1, 0]
    with pytest.raises(InputError, match=r"c\.edf is the same night as .*a\.edf"):
        require_separate(nights, np.array([False, False, True]))


@pytest.mark.parametrize("hertz", [0, 1, 10, 25, 50, 60])
def test_a_test_wave_is_no_landmark(tmp_path, hertz):
    wave = 200 * np.sin(2 * np.pi * hertz * np.arange(RATE * SECONDS) / RATE)
    with pytest.warns(InputWarning, match="no unit"):
        assert find_landmarks(open_recording(export(tmp_path / "a.edf", wave)), {0}) == ()


def test_a_crop_by_mne(tmp_path):
    mne = pytest.importorskip("mne")
    raw = mne.io.read_raw_edf(export(tmp_path / "a.edf", night(0)), verbose="error")
    raw.crop(1000, 9000, include_tmax=False).export(tmp_path / "b.edf", verbose="error")
    with pytest.warns(InputWarning, match="the same night"):
        assert list(scan(tmp_path)["subject"]) == ["a", "a"]
