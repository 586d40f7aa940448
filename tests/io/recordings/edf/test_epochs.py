"""Samples as they come out: rates, ranges, threads and vector paths."""

from fractions import Fraction

import numpy as np
import pyedflib
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pysleep import _core
from pysleep.errors import InputError
from pysleep.io.recordings.edf import Channel, Signal, read_epochs, read_header, to_half
from tests.io.edf_files import Stored, noise, sine, write_edf
from tests.io.filter_response import resample, simd_path
from tests.io.recordings.edf.reading import read


@pytest.mark.parametrize("simd", _core.simd_paths())
@given(
    file_type=st.sampled_from(range(4)),
    rates=st.lists(st.integers(1, 300), min_size=1, max_size=4),
    low=st.integers(-3000, -1),
    high=st.integers(1, 3000),
    inverted=st.booleans(),
)
def test_what_pyedflib_writes_reads_back(tmp_path_factory, simd, file_type, rates, low, high, inverted):
    path = tmp_path_factory.getbasetemp() / "written.rec"
    most = 2**15 if file_type in (pyedflib.FILETYPE_EDF, pyedflib.FILETYPE_EDFPLUS) else 2**23
    low, high = (high, low) if inverted else (low, high)
    limits = {"physical_min": low, "physical_max": high, "digital_min": -most, "digital_max": most - 1}
    with pyedflib.EdfWriter(str(path), len(rates), file_type) as writer:
        writer.setSignalHeaders(
            [{"label": f"E{i}", "dimension": "uV", "sample_frequency": rate, **limits} for i, rate in enumerate(rates)]
        )
        random = np.random.default_rng(0)
        writer.writeSamples([random.integers(-most, most, 6 * rate, np.int32) for rate in rates], digital=True)

    assert read_header(path).channels == tuple(Channel(f"E{i}", rate, "uV", low, high) for i, rate in enumerate(rates))
    with simd_path(simd), pyedflib.EdfReader(str(path)) as reader:
        epochs = read_epochs(path, {f"E{i}": None for i in range(len(rates))}, 3)
        for i, samples in enumerate(epochs.signals.values()):
            np.testing.assert_allclose(samples.ravel(), reader.readSignal(i), rtol=0, atol=3e-7 * abs(high - low))


@pytest.fixture(scope="module")
def long_night(tmp_path_factory):
    """Enough samples for many threads, at odd rates and with gaps."""
    onsets = np.arange(3000) * 1.001 + np.repeat([0, 45.3, 45.8, 300], 750)
    signals = [Stored(f"E{i}", noise(3000, samples, i)) for i, samples in enumerate((256, 256, 200, 32, 1))]
    return write_edf(tmp_path_factory.mktemp("long") / "night.edf", signals, 1.001, onsets)


LONG_NIGHT = {
    "eeg": Signal(0, 1, 100),
    "mixed": Signal(0, 2, 128),
    "slow": Signal(2, rate=4),
    "up": Signal(3, rate=100),
    "held": Signal(4, rate=4, step=True),
    "averaged": Signal(3, rate=1, step=True),
}


@pytest.mark.filterwarnings("ignore:.*there is a gap")
@given(threads=st.integers(2, 20), start=st.integers(0, 40), stop=st.integers(40, 130))
def test_threads_and_ranges_change_nothing(long_night, threads, start, stop):
    whole = read_epochs(long_night, LONG_NIGHT, threads=1)
    part = read_epochs(long_night, LONG_NIGHT, threads=threads, start=start, stop=stop)
    for name in LONG_NIGHT:
        assert np.array_equal(part.signals[name], whole.signals[name][start:stop])
        assert np.array_equal(part.valid[name], whole.valid[name][start:stop])


@pytest.mark.filterwarnings("ignore:.*there is a gap")
def test_every_vector_path_gives_the_same_night(long_night):
    best = read_epochs(long_night, LONG_NIGHT)
    for simd in _core.simd_paths():
        with simd_path(simd):
            other = read_epochs(long_night, LONG_NIGHT)
        for name in LONG_NIGHT:
            np.testing.assert_allclose(other.signals[name], best.signals[name], atol=1e-3)
            assert np.array_equal(other.valid[name], best.valid[name])


def test_a_range_in_seconds_starts_its_epochs_there(path):
    write_edf(path, [Stored("EEG", noise(100, 256))])
    whole = read(path, Signal(0, rate=100))[0].ravel()
    part, valid = read(path, Signal(0, rate=100), 30, seconds=(12.5, 99))
    assert np.array_equal(part, whole[1250:7250].reshape(2, 3000))
    assert valid.all()
    assert read(path, Signal(0), 30, start=7)[0].shape == (0, 7680)


@pytest.mark.parametrize("sample_bytes", [2, 3])
@pytest.mark.parametrize("record_seconds", [Fraction(1, 10), 7, 30, 420])
@pytest.mark.parametrize("unwanted", [1, 30_000])
def test_the_layout_of_records_changes_nothing(path, record_seconds, sample_bytes, unwanted):
    records = int(420 / record_seconds)
    eeg, m1 = (Stored(f"E{seed}", noise(1, 420 * 200, seed).reshape(records, -1)) for seed in range(2))
    other = Stored("other", np.zeros((records, min(unwanted, int(record_seconds * 1000))), int))
    write_edf(path, [other, eeg, other, m1], record_seconds, np.arange(records) * record_seconds, sample_bytes)
    epochs, valid = read(path, Signal("E0", "E1", 100), 30)
    np.testing.assert_allclose(epochs.ravel(), resample(eeg.values() - m1.values(), 200, 100), atol=1e-3)
    assert valid.tolist() == [True] * 14


@pytest.mark.parametrize(("samples", "record_seconds"), [(128, "1.001"), (1228, "9.59375"), (25, "0,1"), (100, "7e-1")])
def test_rates_are_exact_and_epochs_follow_elapsed_time(path, samples, record_seconds):
    seconds = Fraction(record_seconds.replace(",", "."))
    records = int(95 / seconds)
    signal = Stored("EEG", sine(np.arange(records) * seconds, samples, seconds), "Pa", (-32768, 32767))
    write_edf(path, [signal], record_seconds)
    assert read_header(path).channels[0].rate == samples / seconds
    epochs, valid = read(path, Signal(0, rate=100), 30)
    assert valid.tolist() == [True] * int(records * seconds / 30)
    np.testing.assert_allclose(epochs.ravel(), 20000 * np.sin(2.2 * np.pi * np.arange(epochs.size) / 100), atol=6)


def test_a_step_signal_is_held_or_averaged_and_may_be_steady(path):
    spo2 = np.array([[95, 95, 95, 95], [90, 92, 94, 96], [0, 0, 0, 97]])
    write_edf(path, [Stored("SpO2", spo2, "%", (0, 100), (0, 100))])
    held, valid = read(path, Signal(0, rate=12, step=True))
    assert np.array_equal(held, spo2.repeat(3, axis=1))
    assert valid.tolist() == [True, True, False]
    assert np.array_equal(read(path, Signal(0, rate=2, step=True))[0], spo2.reshape(3, 2, 2).mean(axis=2))


def test_an_absurd_output_is_refused_before_it_is_made(path):
    write_edf(path, [Stored("x", noise(2, 100))], onsets=[0, 5e6])
    with pytest.raises(InputError, match="samples are over the limit"):
        read(path, Signal(0, rate=50_000))


@pytest.mark.parametrize(
    ("signal", "options", "cause"),
    [
        (Signal("C3"), {}, "no channel 'C3'; the file has 'C4'"),
        (Signal(1), {}, "no channel at position 1"),
        (Signal(-1), {}, "whole number"),
        (Signal(0, rate=0), {}, "rate must be above 0"),
        (Signal(0), {"epoch_seconds": 30}, "ask for a rate that makes it a whole number"),
        (Signal(0, rate=10), {"epoch_seconds": 0}, "epoch_seconds"),
        (Signal(0, rate=10), {"threads": 0}, "threads"),
        (Signal(0, rate=10), {"start": 2, "stop": 1}, "before its start"),
        (Signal(0, rate=10), {"start": 1, "seconds": (0, 5)}, "not both"),
        (Signal(0, rate=10), {"seconds": (0.05, None)}, "a start of 0.05 s"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(path, signal, options, cause):
    write_edf(path, [Stored("C4", noise(3, 128))], 1.001)
    with pytest.raises(InputError, match=cause):
        read(path, signal, **options)


@pytest.mark.parametrize("simd", _core.simd_paths())
def test_to_half_rounds_as_numpy_does(simd):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves[1:] + halves[:-1]) / 2
    values = np.concatenate(
        [halves, ties, np.nextafter(ties, 0), np.nextafter(ties, 1e9), [65520, 1e9, np.inf, np.nan]]
    )
    values = np.float32([values, -values])
    with simd_path(simd), np.errstate(over="ignore"):
        assert to_half(values).tobytes() == values.astype(np.float16).tobytes()
