from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pysleep import _core
from pysleep.errors import InputError
from pysleep.io.recordings.edf import Channel, Signal, read_epochs, read_header
from pysleep.io.resampling import Epocher, Resampler
from tests.io.edf_files import Stored, noise, write_edf
from tests.io.filter_response import measure_response, resample, simd_path

ODD = Fraction(128_000, 1001)
ODDER = Fraction(128_000_000, 999_983)  # too many phases to store
RATES = [
    *((rate, 100) for rate in (102, 125, 128, 200, 241, 250, 256, 275, 300, 330, 400, 500, 512, 2048, ODD, ODDER)),
    *((32, 10), (200, 10), (256, 4), (50, 100), (99, 100), (10, 128), (ODDER, 200)),
]
cuts = st.lists(st.floats(0, 1), max_size=12).map(sorted)


def split(samples, shares):
    return np.split(samples, [int(share * len(samples)) for share in shares])


def stream(epocher, *chunked):
    pieces = [*(epocher.push(*chunks) for chunks in zip(*chunked, strict=True)), epocher.flush()]
    return tuple(np.concatenate(each) for each in zip(*pieces, strict=True))


@pytest.mark.parametrize("path", _core.simd_paths())
@pytest.mark.parametrize(("rate_in", "rate_out"), RATES, ids=str)
def test_the_filter_meets_its_specification(rate_in, rate_out, path):
    with simd_path(path):
        response = measure_response(rate_in, rate_out, tones=25)
    assert response.ripple_db < 0.05
    assert response.rejection_db > 80
    assert response.delay_seconds * min(rate_in, rate_out) < 1e-4


def test_equal_rates_pass_through_untouched():
    samples = np.float32([1e-42, -0.0, np.inf, 3.3, np.nan])
    assert resample(samples, 200, 200.0).tobytes() == samples.tobytes()


@pytest.mark.parametrize("path", _core.simd_paths())
@settings(max_examples=100)
@given(st.sampled_from(RATES), st.integers(0, 9000), cuts, st.lists(st.integers(0, 9000), max_size=3))
def test_chunked_output_equals_whole_output(path, rates, length, shares, gaps):
    samples = noise(1, length)[0].astype(float)
    for gap in gaps:
        samples[gap : gap + 1 + gap % 40] = np.nan
    with simd_path(path):
        resampler, whole = Resampler(*rates), resample(samples, *rates)
    chunked = np.concatenate([*map(resampler.push, split(samples, shares)), resampler.flush()])
    assert len(whole) == -(-length * rates[1] // rates[0])
    np.testing.assert_array_equal(chunked, whole)


@pytest.mark.parametrize("rates", [(256, 100), (200, 10), (50, 100), (ODD, 100)], ids=str)
def test_a_sample_at_a_time_after_a_flush_equals_whole_output(rates):
    samples, resampler = noise(1, 1500)[0], Resampler(*rates)
    resampler.push(np.full(777, 1e20))
    resampler.flush()
    chunked = np.concatenate([*map(resampler.push, samples[:, None]), resampler.flush()])
    np.testing.assert_array_equal(chunked, resample(samples, *rates))


@pytest.mark.parametrize("rates", RATES, ids=str)
def test_a_straight_line_stays_straight_up_to_its_ends(rates):
    out = resample(1000 + 5 * np.arange(4000) / float(rates[0]), *rates)
    np.testing.assert_allclose(out, 1000 + 5 * np.arange(len(out)) / rates[1], atol=2e-3)


def test_nothing_is_filtered_across_a_gap():
    out = resample(np.r_[np.full(512, 100.0), np.full(64, np.nan), np.full(512, -100.0)], 256, 100)
    np.testing.assert_allclose(out, np.r_[np.full(200, 100), np.full(25, np.nan), np.full(200, -100)], atol=1e-3)


def test_a_float_rate_is_the_fraction_that_it_stands_for():
    assert Channel("EEG", 128 / 1.001).rate == ODD
    assert Channel("SpO2", np.float32(0.1)).rate == Fraction(1, 10)


@pytest.mark.parametrize("rate", [0, -1, float("nan"), float("inf"), "100", 1e9, 1e-4, 1e300])
def test_a_senseless_rate_is_refused(rate):
    with pytest.raises(InputError, match="rate"):
        Resampler(256, rate)


@pytest.mark.parametrize("chunk", [np.zeros((2, 5)), 1.0, ["a"], np.zeros(3, complex)])
def test_a_chunk_must_be_a_row_of_real_numbers(chunk):
    with pytest.raises(InputError, match="one-dimensional"):
        Resampler(256, 100).push(chunk)


@pytest.mark.filterwarnings("ignore:.*there is a gap")
@settings(max_examples=150)
@given(
    samples=st.sampled_from([(128, None), (128, 128), (256, 32), (10, 10), (25, None)]),
    record_seconds=st.sampled_from([Fraction(1), Fraction(1001, 1000)]),
    rate=st.sampled_from([1, 4, 10, 100, 128]),
    step=st.booleans(),
    gaps=st.dictionaries(st.integers(1, 59), st.sampled_from([Fraction(1, 4), 1, 5, Fraction(73, 10)]), max_size=3),
    shares=cuts,
    reference_lead=st.floats(0.5, 2),
)
def test_a_stream_equals_the_file(tmp_path_factory, samples, record_seconds, rate, step, gaps, shares, reference_lead):
    stored = [Stored(f"E{i}", noise(60, count, seed=i)) for i, count in enumerate(samples) if count]
    stored[0].digital[10:22] = 7  # flat
    stored[-1].digital[30:38] = 32767  # railed
    onsets = np.cumsum([0, *(record_seconds + gaps.get(record, 0) for record in range(1, 60))])
    path = write_edf(tmp_path_factory.getbasetemp() / "stream.edf", stored, record_seconds, onsets)
    channels = read_header(path).channels

    arrays = []
    for channel, signal in zip(channels, stored, strict=True):
        records = read_epochs(write_edf(path.with_name("plain.edf"), [signal]), {0: None}, 1).signals[0]
        starts = [int(onset * channel.rate + Fraction(1, 2)) for onset in onsets]
        arrays.append(np.full(starts[-1] + records.shape[1], np.nan, np.float32))
        for start, record in zip(starts, records, strict=True):
            arrays[-1][start : start + len(record)] = record

    has_reference = len(stored) == 2
    expected = read_epochs(path, {"x": Signal(0, 1 if has_reference else None, rate, step)}, 5)
    epocher = Epocher(channels[0], rate, channels[1] if has_reference else None, step, 5)
    chunked = [split(array, np.power(shares, reference_lead**i)) for i, array in enumerate(arrays)]
    epochs, valid = stream(epocher, *chunked)
    np.testing.assert_array_equal(valid, expected.valid["x"])
    np.testing.assert_array_equal(epochs, expected.signals["x"])


@pytest.mark.parametrize(
    ("rate_in", "rate", "step", "longest_tail"),
    [
        (256, 100, False, 0.3),
        (200, 10, False, 2.3),
        (32, 4, False, 5.8),
        (1, 4, True, 0),
        (64, 4, True, 0),
        (100, None, False, 0),
    ],
)
def test_an_epoch_comes_as_soon_as_its_tail_has(rate_in, rate, step, longest_tail):
    epocher = Epocher(Channel("x", rate_in), rate, step=step)
    assert epocher.tail_seconds <= longest_tail
    samples = noise(1, round((30 + epocher.tail_seconds) * rate_in))[0]
    assert len(epocher.push(samples[:-1])[0]) == 0
    assert epocher.push(samples[-1:])[1].tolist() == [True]


def test_a_stream_is_converted_to_microvolts_and_railed_in_its_own_unit():
    channel = Channel("ECG", 10, "V", -0.0032, 0.0032)
    volts = np.r_[np.linspace(-0.001, 0.001, 10), np.full(6, 3.2e-3), np.zeros(4)]
    epochs, valid = Epocher(channel, epoch_seconds=1).push(volts)
    np.testing.assert_allclose(epochs.ravel(), volts * 1e6, rtol=1e-6)
    assert valid.tolist() == [True, False]


def test_reference_samples_go_with_a_reference():
    channel = Channel("C4", 100)
    with pytest.raises(InputError, match="no reference samples"):
        Epocher(channel, reference=channel).push([1.0])
    with pytest.raises(InputError, match="has no reference"):
        Epocher(channel).push([1.0], [1.0])
