import edfio
import numpy as np
import pytest

import pysleep
from pysleep.data.cache import prepare_cache
from pysleep.io.signals import read_signals
from tests.io.physiology import polysomnogram, write_edf

RATES = {"eeg": 100, "belt": 10, "spo2": 1, "ibi": 4}


def arrays_of(path):
    signals, factors = edfio.read_edf(path).signals, {"mV": 1000}
    return {x.label: (x.data * factors.get(x.physical_dimension, 1), x.sampling_frequency) for x in signals}


@pytest.fixture
def path(tmp_path):
    return write_edf(tmp_path / "night.edf", polysomnogram(120))


def test_arrays_give_what_their_file_gives(path):
    read, expected = read_signals(pysleep.from_arrays(arrays_of(path)), RATES), read_signals(path, RATES)
    assert read.signals.keys() == expected.signals.keys() == RATES.keys()
    for name, epochs in expected.signals.items():
        np.testing.assert_array_equal(read.valid[name], expected.valid[name])
        np.testing.assert_allclose(read.signals[name], epochs, atol=1e-3 * abs(epochs).max())


def test_odd_rates_short_ends_and_masked_samples():
    rng = np.random.default_rng(0)
    eeg, belt = np.ma.array(rng.normal(size=256 * 3700)), rng.normal(size=round(25.6 * 3680))
    eeg[256 * 35] = np.ma.masked
    read = read_signals(pysleep.from_arrays({"EEG": (eeg, 256), "Thorax": (belt, 25.6)}), {"eeg": 100, "belt": 25.6})
    assert np.flatnonzero(~read.valid["eeg"]).tolist() == [1]
    assert np.flatnonzero(~read.valid["belt"]).tolist() == [122]
    np.testing.assert_array_equal(read.signals["belt"][:122].ravel(), np.float32(belt[: 122 * 768]))


def test_arrays_are_scanned_and_cached_by_their_content(path, tmp_path):
    same, other = arrays_of(path), arrays_of(write_edf(tmp_path / "other.edf", polysomnogram(120, 1)))
    nights = pysleep.scan([pysleep.from_arrays(each) for each in (same, other)])
    assert nights["subject"].nunique() == 2
    assert nights["eeg"].notna().all()
    first = prepare_cache(nights, RATES, tmp_path).keys
    assert first[0] != first[1]
    assert prepare_cache(pysleep.scan(pysleep.from_arrays(other)), RATES, tmp_path).keys == first[1:]


@pytest.mark.parametrize(
    ("signals", "message"),
    [
        (np.zeros(9), "takes {label"),
        ({"EEG": np.zeros(9)}, r"as \(samples, rate"),
        ({"EEG": (100, np.zeros(9000))}, "has the rate array"),
        ({"EEG": (np.zeros((2, 9)), 100)}, r"shape \(2, 9\)"),
        ({"EEG": (["a"], 100)}, "not numbers"),
        ({"EEG": (np.zeros(9000), 100), "EOG": (np.zeros(9000), 200)}, "EEG 90 s, EOG 45 s"),
    ],
)
def test_bad_arrays_are_explained(signals, message):
    with pytest.raises(pysleep.InputError, match=message):
        pysleep.from_arrays(signals)
