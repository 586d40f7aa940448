"""Headers that are read leniently, and those that are refused."""

import datetime

import numpy as np
import pytest

from pysleep.errors import InputError, InputWarning
from pysleep.io.recordings.edf import Signal, read_epochs, read_header
from tests.io.edf_files import Stored, noise, write_edf
from tests.io.recordings.edf.reading import read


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
def test_a_senseless_scale_bars_only_its_own_signal(path, limit, cause):
    write_edf(path, [Stored("x", noise(3, 10), physical=(0, limit)), good := Stored("y", noise(3, 10))])
    with pytest.warns(InputWarning, match=f"signal 'x': .*{cause}.*only the other signals"):
        assert [channel.rate for channel in read_header(path).channels] == [0, 10]
    np.testing.assert_allclose(read_epochs(path, {"y": None}, 1).signals["y"].ravel(), good.values(), atol=1e-3)
    for signal in (Signal(0), Signal(1, reference=0)):
        with pytest.raises(InputError, match=f"signal 'x': .*{cause}"):
            read(path, signal)
    with pytest.raises(InputError, match=f"signal 'x': .*{cause}"):
        read(write_edf(path, [Stored("x", noise(3, 10), physical=(0, limit))]), Signal(0))


def test_a_missing_file_and_a_folder_are_named(path):
    with pytest.raises(InputError, match=r"night\.edf: cannot be opened"):
        read_header(path)
    with pytest.raises(InputError, match="folder"):
        read_header(path.parent)


def test_a_stray_byte_may_follow_the_version(path):
    path.write_bytes(b"0\xa0" + write_edf(path, [Stored("x", noise(1, 1))]).read_bytes()[2:])
    assert read_header(path).channels[0].label == "x"
