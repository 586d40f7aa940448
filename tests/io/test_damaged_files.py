"""Every reader, given damaged and outsized files, reads them or refuses them in a line that names the file."""

import datetime
import gzip
import io
import random
import re
import resource
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import wfdb

from pysleep.cohort.manifest import read_manifest
from pysleep.errors import InputError
from pysleep.hypnogram import Hypnogram
from pysleep.hypnogram.reading import read_events, read_hypnogram
from pysleep.io.recordings.edf import read_annotations, read_epochs
from pysleep.io.signals import read_signals
from tests.cohort.test_manifest import CLEAN
from tests.hypnogram.files import recording, write
from tests.hypnogram.test_formats import SAME_NIGHT
from tests.io.edf_files import Stored, annotation_signal, noise, write_edf
from tests.io.recordings.test_other_files import WRITERS, pack

pytestmark = pytest.mark.filterwarnings("ignore::pysleep.errors.InputWarning")

JUNK = [b"", b"nan", b"inf", b"-1", b"0", b"1e308", b"1e-308", b"9" * 30, b"x" * 5000, b"~x", b'"', b",", b"a\nb\nc"]
READERS = [read_hypnogram, read_events, lambda path: read_hypnogram(path, recording(6, "23:59:00"))]
WFDB_HEADER = "night 2 100 3000 22:30:00\nnight.dat 16 10(0)/uV 16 0 0 0 0 C4-M1\nnight.dat 16 100/% 16 0 0 0 0 SpO2\n"


@pytest.fixture(autouse=True)
def two_gigabytes_more():
    """So that a reader that runs away fails its test, and not the machine."""
    before, pages = resource.getrlimit(resource.RLIMIT_AS), Path("/proc/self/statm")
    if not pages.exists():
        pytest.skip("capping memory needs Linux")
    in_use = int(pages.read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**31, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)


def damaged(data, count):
    """Copies of `data` that are cut, have a bit flipped, or have a word replaced, with and without moving the rest."""
    chance, words = random.Random(0), list(re.finditer(rb"[\w.]+", data[:1024]))
    for _ in range(count):
        at, word, junk = chance.randrange(min(len(data), 1024)), chance.choice(words), chance.choice(JUNK)
        yield data[: chance.randrange(len(data))]
        yield data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :]
        yield data[: word.start()] + junk + data[word.end() :]
        yield data[: word.start()] + junk[:8].ljust(8) + data[word.start() + 8 :]
    yield from (b"", b"\n\n", b"\xef\xbb\xbf", bytes(999), chance.randbytes(999), b"<html>", b"PK\x03\x04")


def sweep(path, readers, count):
    for read in readers:
        read(path)
    for data in damaged(path.read_bytes(), count):
        path.write_bytes(data)
        for read in readers:
            try:
                read(path)
            except InputError as error:
                message = str(error)
                assert str(path) in message and "\n" not in message and len(message) < 700, data
                assert "more memory" not in message, data


def signals(path):
    night = read_signals(path, {"eeg": 100, "spo2": 1})
    assert all(np.isfinite(night.signals[name][valid]).all() for name, valid in night.valid.items())


def workbook(rows, prologue="", sheets=1):
    """An .xlsx file's bytes, with this XML for the rows of each sheet."""
    book, plain, packed = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for _ in range(sheets - 1):
        book.create_sheet()
    book.save(plain)
    sheet = (
        f'{prologue}<worksheet xmlns="{openpyxl.xml.constants.SHEET_MAIN_NS}"><sheetData>{rows}</sheetData></worksheet>'
    )
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            target.writestr(name, sheet if "worksheets/" in name else source.read(name))
    return packed.getvalue()


def row(*cells):
    return "<row>" + "".join(f'<c t="inlineStr"><is><t>{cell}</t></is></c>' for cell in cells) + "</row>"


@pytest.mark.parametrize("name", SAME_NIGHT)
def test_annotations_in_text(tmp_path, name):
    sweep(write(tmp_path, SAME_NIGHT[name], name), READERS, 8)


@pytest.mark.parametrize("name", ["night.tsv", "night.edf"])
def test_our_own_exports(tmp_path, name):
    sweep(Hypnogram([0, 1, 2, -1, 4], np.eye(5), datetime.time(23, 59)).save(tmp_path / name), READERS, 25)


def test_manifests(tmp_path):
    sweep(write(tmp_path, CLEAN, "nights.csv"), [read_manifest], 20)
    (tmp_path / "nights.xlsx").write_bytes(workbook(row("subject", "age") + row("a", 50)))
    sweep(tmp_path / "nights.xlsx", [read_manifest], 5)


@pytest.mark.parametrize("sample_bytes", [2, 3])
def test_edf_and_bdf(tmp_path, sample_bytes):
    stored = [Stored("C4-M1", noise(4, 1000)), Stored("SpO2", noise(4, 10), "%", (80, 100))]
    path = write_edf(tmp_path / "night.edf", stored, 10, [0, 10, 20, 30], sample_bytes)
    sweep(path, [signals, read_annotations], 60)


def test_wfdb(tmp_path):
    noise(3000, 2).astype("<i2").tofile(tmp_path / "night.dat")
    header, notes = write(tmp_path, WFDB_HEADER, "night.hea"), tmp_path / "night.arousal"
    wfdb.Annotation("night", "arousal", np.array([0, 400, 520]), ['"'] * 3, aux_note=["W", "(a", "a)"]).write(notes)
    sweep(notes, READERS, 10)
    sweep(header, [signals], 40)


@pytest.mark.parametrize("name", ["p01.vhdr", "p01.set", "p01_raw.fif", "p01_C4.edf"])
def test_other_recordings(tmp_path, name):
    sweep(WRITERS[name](tmp_path / name), [signals], 10)


def test_a_gzipped_edf(tmp_path):
    sweep(pack(write_edf(tmp_path / "night.edf", [Stored("C4-M1", noise(4, 1000))], 10)), [signals], 10)


def columns(count):
    return ",".join(f"c{number}" for number in range(count))


OUTSIZED = {
    "separators": (read_manifest, lambda: "subject,age\n" + "," * 10_000_000, "10,000,000 cells"),
    "wide": (read_manifest, lambda: f"subject,{columns(5000)}\na\n", "5,000 columns"),
    "ragged": (read_hypnogram, lambda: f"onset,stage,{columns(4000)}\n" + "0,W\n" * 2500, "10,000,000 cells"),
    "long cell": (read_manifest, lambda: "subject,age\na," + "1" * 131_073, "field limit"),
    "spaces in a cell": (read_manifest, lambda: "subject,age\na,1" + " " * 100_000 + "x", "is not an age"),
    "spaces in a heading": (read_hypnogram, lambda: "onset,a" + " " * 100_000 + "x\n0,W\n", "needs a row"),
    "one line": (read_events, lambda: ("W " * 60_000 + ",") * 9, "500,000 stages and events"),
    "dates": (
        read_hypnogram,
        lambda: "time,stage\n" + "".join(f"1/1/{n} 22:00:00,W\n" for n in range(2000, 2099)),
        "31 days",
    ),
    "nested": (read_hypnogram, lambda: "<PSGAnnotation>" + "<a>" * 3_000_000, "3,000,000 XML tags"),
    "prologue": (read_hypnogram, lambda: f"<!--{' ' * 10**6}--><PSGAnnotation/>", "broken XML"),
    "packed": (read_manifest, lambda: workbook("<row/>" * 500_000), "100 times its size"),
    "sheets": (
        read_manifest,
        lambda: workbook('<row r="200"><c r="XFD200"><v>1</v></c></row>', sheets=2),
        "5,000,000 cells",
    ),
    "entity": (
        read_manifest,
        lambda: workbook(row("subject") + row("&e;"), '<!DOCTYPE w [<!ENTITY e "a">]>'),
        "Entities",
    ),
    "bomb.edf.gz": (signals, lambda: gzip.compress(bytes(10**6)) * 70, "200 times its size"),
    "long.json": (read_hypnogram, lambda: "[" + "0," * 500_000 + "0]", "500,000 stages"),
    "deep.json": (read_hypnogram, lambda: "[\n" * 100_000, "one list"),
    "long.hea": (signals, lambda: WFDB_HEADER + "#\n" * 500_000, "1 MB"),
    "fast.hea": (signals, lambda: WFDB_HEADER.replace(" 100 ", " 100001 "), "100,000 Hz"),
    "slow.hea": (signals, lambda: WFDB_HEADER.replace(" 100 ", " 0.0001 "), "60 days"),
}


@pytest.mark.parametrize("name", OUTSIZED)
def test_an_outsized_file_is_refused_by_its_limit(tmp_path, name):
    read, make, cause = OUTSIZED[name]
    content = make()
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError, match=f"{name}[:,].*({cause})"):
        read(tmp_path / name)


def test_too_many_annotations_are_refused(tmp_path):
    notes = annotation_signal([b"+0\x14\x14\0+0\x14" + b"W\x14" * 1000 + b"\0"])
    with pytest.raises(InputError, match=r"night\.edf: the annotations are over the limit"):
        read_annotations(write_edf(tmp_path / "night.edf", [notes], 0, repeats=2001))


def test_a_recording_that_does_not_fit_in_memory_is_named(tmp_path):
    path = write_edf(tmp_path / "night.edf", [Stored("x", noise(2, 1000))], onsets=[0, 5e6])
    with pytest.raises(InputError, match=r"night\.edf: reading it takes more memory"):
        read_epochs(path, {"x": None})
