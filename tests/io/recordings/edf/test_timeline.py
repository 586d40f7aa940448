"""EDF+ time stamps, gaps and annotations."""

import datetime
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pysleep.errors import InputError, InputWarning
from pysleep.io.recordings.edf import Annotation, Signal, read_annotations, read_header
from tests.io.edf_files import Stored, annotation_signal, noise, sine, stamps, write_edf
from tests.io.recordings.edf.reading import invalid, read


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
