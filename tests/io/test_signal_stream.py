import gc
import sys
import tracemalloc
from fractions import Fraction

import edfio
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pysleep.errors import InputError
from pysleep.io.recordings.edf import Channel, read_header
from pysleep.io.signals import SignalStream, read_signals
from tests.io.physiology import channels_of, polysomnogram, write_edf

RATES = {"eeg": 100, "ecg": 128, "belt": 4, "resp": 4, "spo2": 4, "ibi": 4}


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    """A file with a flat, a railed and a dropped stretch: its channels, its samples and what reading it gives."""
    signals = polysomnogram()
    signals["ECG"][0][60 * 256 : 90 * 256] = 0
    signals["Thorax"][0][95 * 32 : 120 * 32] = 5
    signals["SpO2"][0][[40, *range(130, 140)]] = 0
    path = write_edf(tmp_path_factory.mktemp("stream") / "night.edf", signals)
    samples = {signal.label: signal.data for signal in edfio.read_edf(path, lazy_load_data=False).signals}
    return read_header(path).channels, samples, read_signals(path, RATES)


def streamed(channels, pushes):
    stream = SignalStream(channels, RATES)
    results = [*map(stream.push, pushes), stream.flush()]
    return {name: [np.concatenate([each[name][part] for each in results]) for part in (0, 1)] for name in stream.names}


@settings(max_examples=10)
@given(st.integers(0, 2**32), st.integers(0, 60))
def test_any_chunking_equals_reading_the_file(night, seed, cuts):
    channels, samples, expected = night
    rng = np.random.default_rng(seed)
    chunks = {label: np.split(x, np.sort(rng.integers(0, len(x), cuts))) for label, x in samples.items()}
    result = streamed(channels, [{label: chunks[label][at] for label in chunks} for at in range(cuts + 1)])
    whole = streamed(channels, [samples])
    assert [(~valid).sum() for _, valid in result.values()] == [0, 1, 1, 1, 1, 1]
    for name, (epochs, valid) in result.items():
        np.testing.assert_array_equal(epochs, whole[name][0])
        np.testing.assert_array_equal(valid, expected.valid[name])
        np.testing.assert_allclose(epochs, expected.signals[name], atol=1e-5 * abs(epochs).max())


def test_later_samples_leave_earlier_epochs_unchanged(night):
    channels, samples, _ = night
    changed = {label: x.copy() for label, x in samples.items()}
    for channel in channels:
        changed[channel.label][int(160 * channel.rate) :] *= 0.8
    before, after = streamed(channels, [samples]), streamed(channels, [changed])
    for name in RATES:
        np.testing.assert_array_equal(after[name][0][:5], before[name][0][:5])
        assert not np.array_equal(after[name][0][5:], before[name][0][5:])


def test_an_epoch_comes_as_soon_as_it_and_the_filters_tail_are_in(night):
    channels, samples, _ = night
    stream, arrived = SignalStream(channels, RATES), {}
    for second in range(45):
        chunks = {each.label: samples[each.label][second * int(each.rate) :][: int(each.rate)] for each in channels}
        arrived |= {name: second + 1 for name, (epochs, _) in stream.push(chunks).items() if len(epochs)}
    assert arrived["ibi"] == arrived["spo2"] == 30
    assert arrived["eeg"] == arrived["ecg"] == 31
    assert arrived["belt"] == arrived["resp"] <= 40


def test_a_gap_costs_its_own_epoch_and_the_grid_holds():
    signals = polysomnogram()
    clean = streamed(channels_of(signals), [{label: x for label, (x, *_) in signals.items()}])
    for x, rate, *_ in signals.values():
        x[100 * rate : 110 * rate] = np.nan
    for name, (epochs, valid) in streamed(channels_of(signals), [{k: x for k, (x, *_) in signals.items()}]).items():
        np.testing.assert_array_equal(valid, np.arange(8) != 3)
        assert np.isfinite(epochs).all()
        np.testing.assert_allclose(epochs[5:], clean[name][0][5:], atol=1e-3 * abs(epochs).max())


@pytest.mark.parametrize("rate", ["1/2", "4/5", "1000/1001", "128/5"])
def test_a_dropout_is_no_desaturation_at_a_rate_that_is_no_whole_number(rate):
    spo2 = np.full(round(610 * Fraction(rate)), 96.0)
    spo2[np.rint(np.arange(7, 600, 61) * float(Fraction(rate))).astype(int)] = 0
    epochs, valid = SignalStream([Channel("SpO2", Fraction(rate), "%")], {"spo2": 4}).push({"SpO2": spo2})["spo2"]
    assert valid.sum() == 20
    np.testing.assert_allclose(epochs, 96, atol=0.01)


def test_memory_is_flat():
    signals = polysomnogram(300)
    stream, chunks, held = SignalStream(channels_of(signals), RATES), {k: x for k, (x, *_) in signals.items()}, []
    tracemalloc.start()
    for _ in range(7):
        stream.push(chunks)
        gc.collect()
        sys._clear_type_cache()  # bounded, but slow to fill
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] - held[2] < 5000  # one push is two megabytes


@pytest.mark.parametrize(
    ("chunks", "message"),
    [({"Fz": [1]}, "no channel 'Fz'"), ({"ECG": [[1, 2]]}, r"shape \(1, 2\)"), ({"ECG": ["high"]}, "not numbers")],
)
def test_a_refused_push_changes_nothing(chunks, message):
    stream = SignalStream(channels_of(polysomnogram(30)), RATES)
    with pytest.raises(InputError, match=message):
        stream.push({"SpO2": np.full(10, 70), **chunks})
    np.testing.assert_array_equal(stream.push({"SpO2": np.full(30, 96)})["spo2"][0], np.full((1, 120), 96))


def test_a_flushed_stream_takes_no_more():
    stream = SignalStream(channels_of(polysomnogram(30)), RATES)
    stream.flush()
    with pytest.raises(InputError, match="flushed"):
        stream.push({"SpO2": [96]})
