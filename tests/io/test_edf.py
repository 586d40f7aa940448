"""The reading rules of docs/core.md, on files written here."""

import datetime
import warnings
from fractions import Fraction

import numpy as np
import pyedflib
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pysleep import _core
from pysleep.errors import InputError, InputWarning
from pysleep.io.edf import Annotation, Channel, Signal, read_annotations, read_epochs, read_header, to_half
from tests.io.edf_files import Stored, annotation_signal, noise, sine, stamps, write_edf
from tests.io.filter_response import resample, simd_path


@pytest.fixture
def path(tmp_path):
    return tmp_path / "night.edf"


def read(path, signal, epoch_seconds=1, **options):
    epochs = read_epochs(path, {"x": signal}, epoch_seconds, **options)
    return epochs.signals["x"], epochs.valid["x"]


def invalid(path, signal, epoch_seconds=1):
    return np.flatnonzero(~read(path, signal, epoch_seconds)[1]).tolist()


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


@pytest.mark.parametrize(
    ("unit", "microvolts"),
    [
        *((micro, 1) for micro in ("uV", "UV", "µV", "μV", b"\xb5V", b"\x83\xcaV", b"\xe6V", "?V", "uVolt", "мкВ")),
        *(("mV", 1e3), ("mv", 1e3), ("V", 1e6), ("Volts", 1e6), ("nV", 1e-3), ("%", 1), ("V/s", 1)),
    ],
)
def test_voltages_come_in_microvolts(path, unit, microvolts):
    signal = Stored("x", noise(2, 10), unit)
    np.testing.assert_allclose(
        read(write_edf(path, [signal]), Signal(0))[0].ravel(), signal.values() * microvolts, 1e-6
    )


@pytest.mark.parametrize(("unit", "warning"), [("", "no unit"), ("NV", "unknown unit 'NV'")])
def test_an_unknown_unit_is_left_unscaled(path, unit, warning):
    signal = Stored("x", noise(2, 100), unit)
    with pytest.warns(InputWarning, match=warning):
        np.testing.assert_allclose(read(write_edf(path, [signal]), Signal(0))[0].ravel(), signal.values(), 1e-6)


@pytest.mark.parametrize(("unit", "limit", "scale"), [("mV", 500, 1e3), ("uV", 0.0005, 1)])
def test_an_implausible_amplitude_is_told_and_not_rescaled(path, unit, limit, scale):
    signal = Stored("EEG", noise(2, 100), unit, (-limit, limit))
    with pytest.warns(InputWarning, match="amplitude of 'EEG'.*implausible"):
        np.testing.assert_allclose(read(write_edf(path, [signal]), Signal(0))[0].ravel(), signal.values() * scale, 1e-6)


@pytest.mark.parametrize("reference_rate", [200, 128])
def test_each_electrode_is_converted_by_its_own_unit_before_subtracting(path, reference_rate):
    c4, m1 = Stored("C4", noise(9, 200)), Stored("M1", noise(9, reference_rate, 1), "mV", (0.3, -0.2))
    epochs, valid = read(write_edf(path, [c4, m1]), Signal("C4", "M1", 100))
    expected = resample(c4.values(), 200, 100) - resample(m1.values() * 1e3, reference_rate, 100)
    np.testing.assert_allclose(epochs.ravel(), expected, atol=1e-3)
    assert valid.all()


@pytest.mark.parametrize("simd", _core.simd_paths())
@pytest.mark.parametrize("physical", [(-500, 500), (0.3, -0.1), (1000, 1001)])
def test_constant_and_railed_epochs_are_invalid(path, simd, physical):
    digital = noise(7, 300) // 100
    digital[1] = 5
    digital[2, :150] = 100  # exactly half
    digital[3, 149:] = 100
    digital[4, :80], digital[4, -80:] = -100, 100  # both limits count
    digital[5, :200] = 101  # beyond the limit
    digital[6, :-1] = 5
    write_edf(path, [Stored("x", digital, "mmHg", physical, (-100, 100))])
    with simd_path(simd):
        assert invalid(path, Signal(0, rate=10)) == [1, 3, 4]


def test_a_derivation_needs_a_live_channel_a_difference_and_no_railed_electrode(path):
    c4, m1 = noise(5, 10), noise(5, 10, 1)
    c4[0], m1[1], m1[2], m1[3] = 0, 32767, c4[2], 0
    assert invalid(write_edf(path, [Stored("C4", c4), Stored("M1", m1)]), Signal(0, 1)) == [0, 1, 2]


@pytest.mark.parametrize(("unit", "full"), [("%", 100), ("mV", 100), ("ratio", 1)])
def test_full_saturation_is_a_reading_and_not_a_rail(path, unit, full):
    write_edf(path, [Stored("SpO2", np.array([[255, 255], [0, 0]]), unit, (0, full), (0, 255))])
    assert invalid(path, Signal(0, step=True)) == [1]


def test_a_step_signal_is_held_or_averaged_and_may_be_steady(path):
    spo2 = np.array([[95, 95, 95, 95], [90, 92, 94, 96], [0, 0, 0, 97]])
    write_edf(path, [Stored("SpO2", spo2, "%", (0, 100), (0, 100))])
    held, valid = read(path, Signal(0, rate=12, step=True))
    assert np.array_equal(held, spo2.repeat(3, axis=1))
    assert valid.tolist() == [True, True, False]
    assert np.array_equal(read(path, Signal(0, rate=2, step=True))[0], spo2.reshape(3, 2, 2).mean(axis=2))


@pytest.mark.parametrize(
    ("broken", "warning"),
    [
        (Stored("x", noise(3, 10), physical=(5, 5)), "empty physical range"),
        (Stored("x", noise(3, 10), limits=(0, 0)), "empty digital range"),
        (Stored("x", noise(3, 0)), "0 samples per record"),
    ],
)
def test_an_unusable_signal_leaves_the_file_readable(path, broken, warning):
    write_edf(path, [broken, Stored("good", noise(3, 10))])
    with pytest.warns(InputWarning, match=warning):
        epochs = read_epochs(path, {"x": 4, "derived": Signal("good", "x", 4), "good": 4}, 1)
    assert [valid.sum() for valid in epochs.valid.values()] == [0, 0, 3]
    assert np.array_equal(epochs.signals["x"], np.zeros((3, 4)))


def test_a_repeated_label_picks_the_first_and_keeps_both(path):
    signals = [Stored("EEG", noise(2, 10, seed)) for seed in range(2)]
    with pytest.warns(InputWarning, match="label of 2 channels"):
        epochs = read_epochs(write_edf(path, signals), {"EEG": None, 1: None}, 1)
    for samples, signal in zip(epochs.signals.values(), signals, strict=True):
        np.testing.assert_allclose(samples.ravel(), signal.values(), 1e-6)


@pytest.mark.parametrize("label", [b"R\xe9sp", "Résp", b"  R\xe9sp\0junk", b"R\xe9sp".ljust(16, b"\0")])
def test_labels_read_in_any_encoding_and_padding(path, label):
    assert read_header(write_edf(path, [Stored(label, noise(1, 1))])).channels[0].label == "Résp"


@pytest.mark.parametrize(
    ("fields", "date", "time"),
    [
        ({"date": "02/03/21", "time": "23:58:07"}, datetime.date(2021, 3, 2), datetime.time(23, 58, 7)),
        ({"date": " 2. 3.89", "time": " 1- 2- 3"}, datetime.date(1989, 3, 2), datetime.time(1, 2, 3)),
        ({"date": "00.00.00", "time": "xx.xx.xx"}, None, None),
        ({"date": "01.01.85", "recording": "Startdate X X X X"}, None, datetime.time(23, 58)),
        (
            {"date": "02.03.yy", "recording": "Startdate 02-MAR-2090 X"},
            datetime.date(2090, 3, 2),
            datetime.time(23, 58),
        ),
    ],
)
def test_the_start_is_read_leniently(path, fields, date, time):
    header = read_header(write_edf(path, [Stored("x", noise(1, 1))], **fields))
    assert (header.start_date, header.start_time) == (date, time)


@pytest.mark.parametrize(
    ("fields", "warning"),
    [({"records": 99999999}, "promises 99999999"), ({"records": 2}, "holds 4"), ({"header_bytes": 256}, "header size")],
)
def test_sizes_come_from_the_file_and_not_the_header(path, fields, warning):
    write_edf(path, [Stored("x", noise(4, 10))], **fields)
    with pytest.warns(InputWarning, match=warning):
        assert len(read(path, Signal(0))[0]) == 4


@pytest.mark.parametrize("reserved", ["EDF+C", "EDF+D", ""])
def test_records_are_placed_by_their_stamps_and_not_filtered_across_gaps(path, reserved):
    onsets = np.r_[0:30, 60:100, 125:180]
    signal = Stored("EEG", sine(onsets, 128) // 10 + np.where(onsets[:, None] < 30, 20000, 0), physical=(-32768, 32767))
    header = read_header(write_edf(path, [signal], onsets=onsets + 0.25, reserved=reserved))
    assert (header.duration, header.gaps) == (180, ((30, 60), (100, 125)))
    with pytest.warns(InputWarning, match="gap of 30 s at 30 s and 1 more, 55 s in all"):
        epochs, valid = read(path, Signal(0, rate=100), 30)
    assert valid.tolist() == [True, False, True, False, False, True]
    expected = 2000 * np.sin(2.2 * np.pi * np.arange(18000).reshape(6, -1) / 100) + [[20000], [0], [0], [0], [0], [0]]
    np.testing.assert_allclose(epochs[valid], expected[valid], atol=3)
    assert not epochs[1].any()


def test_gaps_that_no_stamps_place_are_told(path):
    with pytest.warns(InputWarning, match="no time stamps"):
        read_header(write_edf(path, [Stored("x", noise(2, 1))], reserved="EDF+D"))


def test_an_epoch_that_borders_a_gap_between_two_samples_is_whole(path):
    onsets = np.r_[np.arange(30) * 1.001, 90 + np.arange(31) * 1.001]
    write_edf(path, [Stored("x", 9000 + noise(61, 9) // 1000)], 1.001, onsets)
    with pytest.warns(InputWarning, match="gap"):
        epochs, valid = read(path, Signal(0, rate=100), 30)
    assert valid.tolist() == [True, False, False, True]
    assert epochs[valid].min() > 130


@pytest.mark.parametrize(("late", "expected"), [(0.004, []), (0.006, [3])])
def test_stamps_have_half_a_sample_of_tolerance(path, late, expected):
    write_edf(path, [Stored("x", noise(6, 100))], onsets=np.arange(6) + np.repeat([0, late], 3))
    with warnings.catch_warnings(action="ignore" if expected else "error"):
        assert invalid(path, Signal(0)) == expected


def test_a_gap_that_an_overlap_cancels_is_still_found(path):
    signal = Stored("x", noise(8, 10))
    write_edf(path, [signal], onsets=[0, 1, 2, 3.5, 4, 5, 6, 7])
    with pytest.warns(InputWarning, match="gap of 0.5 s at 3 s"), pytest.warns(InputWarning, match="overlap by 0.5 s"):
        epochs, valid = read(path, Signal(0))
    assert np.flatnonzero(~valid).tolist() == [3]
    np.testing.assert_allclose(epochs.ravel()[35:], np.r_[signal.values()[30:40], signal.values()[45:]], 1e-6)


@pytest.mark.parametrize("record", [0, 2, 5])
def test_a_record_with_no_stamp_follows_its_neighbour(path, record):
    lists = stamps([0.5, 1.5, 2.5, 3.5, 7.5, 8.5])
    lists[record] = b""
    write_edf(path, [Stored("x", noise(6, 10)), annotation_signal(lists)])
    with pytest.warns(InputWarning, match="time stamp is missing"), pytest.warns(InputWarning, match="gap of 3 s at 4"):
        assert invalid(path, Signal(0)) == [4, 5, 6]


@pytest.mark.filterwarnings("ignore:.*there is a gap")
@settings(max_examples=50)
@given(st.lists(st.sampled_from([0, 0, 0, 0, 0, 1, 9]), min_size=1, max_size=70))
def test_the_search_finds_every_gap(tmp_path_factory, pauses):
    onsets = np.r_[0, np.cumsum(np.add(pauses, 1))]
    path = write_edf(tmp_path_factory.getbasetemp() / "gaps.edf", [Stored("x", noise(len(onsets), 4))], onsets=onsets)
    assert read_header(path).gaps == tuple(
        (at - pause, at) for at, pause in zip(onsets[1:], pauses, strict=True) if pause
    )
    assert np.array_equal(np.flatnonzero(read(path, Signal(0))[1]), onsets)


def test_annotations_count_from_the_first_sample_and_a_bad_one_is_skipped(path):
    first = [b"+0.75\x14\x14Lights off\x14\0", b"+1.75\x14\x14+2.75\x14No NUL\x14\0", b"+2.75\x14\x14\0+x\x14Bad\x14\0"]
    second = ["+30.75\x1530\x14Éveil\x14Snore\x14\0".encode(), b"", b"-0.25\x14Caf\xe9\x14\0"]
    write_edf(path, [annotation_signal(first), Stored("x", noise(3, 10)), annotation_signal(second)])
    assert read_header(path).start_time == datetime.time(23, 58, 0, 750_000)
    with pytest.warns(InputWarning, match="annotation in record 2"):
        assert read_annotations(path) == [
            Annotation(-1, 0, "Café"),
            Annotation(0, 0, "Lights off"),
            Annotation(2, 0, "No NUL"),
            Annotation(30, 30, "Éveil"),
            Annotation(30, 30, "Snore"),
        ]
    assert [annotation.text for annotation in read_annotations(path, records=1)] == ["Lights off", "Éveil", "Snore"]
    with pytest.warns(InputWarning, match="annotation in record 2"):
        assert invalid(path, Signal(0)) == []


def test_a_file_of_annotations_alone_has_a_header_but_no_epochs(path):
    write_edf(path, [annotation_signal([b"+0\x14\x14\0+0\x1560\x14Sleep stage W\x14\0"])], record_seconds=0)
    assert read_header(path).channels == ()
    assert read_annotations(path) == [Annotation(0, 60, "Sleep stage W")]
    with pytest.raises(InputError, match="annotations but no signals"):
        read(path, Signal(0))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"version": "<html>"}, "not EDF or BDF"),
        ({"signal_count": 9999}, "truncated inside its header"),
        ({"signal_count": -1}, "number of signals is '-1'"),
        ({"duration": 0}, "record duration is 0"),
        ({"duration": "one"}, "record duration is 'one'"),
        ({"duration": "0.000001"}, "over the limit of 100000 Hz"),
        ({"duration": "1e99"}, "limit of 60 days"),
        ({"onsets": [0, 1, 1e15]}, "record 2 .* limit of 60 days"),
        ({"onsets": [0, 0, 0]}, "do not advance: record 1"),
        ({"onsets": [0, 5, 2]}, "do not advance: record 2"),
    ],
)
def test_a_damaged_file_is_refused_with_its_cause(path, fields, cause):
    write_edf(path, [Stored("x", noise(3, 10))], **fields)
    with pytest.raises(InputError, match=f"night.edf: .*{cause}"):
        read(path, Signal(0))


@pytest.mark.parametrize(("limit", "cause"), [("n/a", "physical maximum is 'n/a'"), ("1e99", "too large")])
def test_a_senseless_scale_is_refused(path, limit, cause):
    with pytest.raises(InputError, match=f"signal 'x': .*{cause}"):
        read(write_edf(path, [Stored("x", noise(3, 10), physical=(0, limit))]), Signal(0))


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


def test_a_missing_file_and_a_folder_are_named(path):
    with pytest.raises(InputError, match=r"night\.edf: cannot be opened"):
        read_header(path)
    with pytest.raises(InputError, match="folder"):
        read_header(path.parent)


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
