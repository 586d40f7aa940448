"""Reading the labels of a simulated 8-hour night with 1,000 events, in each format, and a cohort's sheet.

The peers give annotations or bare stages, and do not align them.
"""

import datetime

import edfio
import mne
import numpy as np
import pandas as pd
import pytest
import yasa

from pysleep.cohort.manifest import read_manifest
from pysleep.hypnogram import STAGES, Hypnogram
from pysleep.hypnogram.reading import read_hypnogram
from pysleep.io.recordings.edf import Header

EPOCHS, EVENTS, NIGHTS = 960, 1000, 2000
NIGHT = np.random.default_rng(0).integers(0, 5, EPOCHS // 8).repeat(8)
RECORDING = Header((), EPOCHS * 30, datetime.time(22))
FILES = ["annotations.edf", "clock-times.txt", "events.tsv", "list.txt", "nsrr.xml", "profusion.xml"]
PEERS = {"annotations.edf": ("mne", mne.read_annotations), "profusion.xml": ("yasa", yasa.Hypnogram.from_profusion)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scoring")
    names = [STAGES[stage] for stage in NIGHT]
    codes = [5 if stage == 4 else stage for stage in NIGHT]
    events = [(round(onset, 1), 15, "Hypopnea") for onset in np.linspace(7, EPOCHS * 30 - 30, EVENTS).tolist()]
    epochs = [(30 * epoch, 30, name) for epoch, name in enumerate(names)]
    entries = sorted(epochs + events)
    night = pd.Timestamp("2020-01-01 22:00")

    def xml_events(rows, tag):
        return "".join(
            f"<ScoredEvent><EventType>{'Stages' if name in STAGES else 'Respiratory'}</EventType><{tag}>{name}</{tag}>"
            f"<Start>{onset}</Start><Duration>{duration}</Duration></ScoredEvent>\n"
            for onset, duration, name in rows
        )

    texts = {
        "list.txt": "\n".join(names),
        "clock-times.txt": "Time\tEvent\tDuration[s]\n"
        + "".join(f"{night + pd.Timedelta(seconds=row[0]):%H:%M:%S}\t{row[2]}\t{row[1]}\n" for row in entries),
        "nsrr.xml": "<PSGAnnotation><ScoredEvents>"
        f"{xml_events(entries, 'EventConcept')}</ScoredEvents></PSGAnnotation>",
        "profusion.xml": "<CMPStudyConfig><EpochLength>30</EpochLength><StepChannels/><ScoredEventSettings/>"
        f"<ScoredEvents>{xml_events(events, 'Name')}</ScoredEvents><SleepStages>"
        + "".join(f"<SleepStage>{code}</SleepStage>\n" for code in codes)
        + "</SleepStages></CMPStudyConfig>",
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    Hypnogram(NIGHT).save(folder / "events.tsv")
    edfio.Edf([], annotations=[edfio.EdfAnnotation(*entry) for entry in entries]).write(folder / "annotations.edf")
    return folder


@pytest.mark.parametrize("name", FILES)
def test_read_hypnogram(benchmark, folder, name):
    benchmark.group = f"read annotations: {name}"
    benchmark.extra_info.update(candidate="pysleep")
    hypnogram = benchmark.pedantic(read_hypnogram, (folder / name, RECORDING), rounds=20, warmup_rounds=1)
    np.testing.assert_array_equal(hypnogram.stages, NIGHT)


@pytest.mark.parametrize("name", PEERS)
def test_peer(benchmark, folder, name):
    candidate, read = PEERS[name]
    benchmark.group = f"read annotations: {name}"
    benchmark.extra_info.update(candidate=candidate)
    assert len(benchmark.pedantic(read, (folder / name,), rounds=20, warmup_rounds=1)) >= EPOCHS


def test_read_manifest(benchmark, tmp_path):
    sheet = pd.DataFrame(np.random.default_rng(0).uniform(20, 80, (NIGHTS, 20)).round(1)).add_prefix("measure")
    sheet = sheet.assign(subject=sheet.index, path=[f"{row}.edf" for row in sheet.index], age=50, sex="F")
    sheet.to_csv(tmp_path / "nights.csv", index=False)
    benchmark.group = f"read a manifest of {NIGHTS} nights"
    benchmark.extra_info.update(candidate="pysleep")
    assert benchmark.pedantic(read_manifest, (tmp_path / "nights.csv",), rounds=5).shape == sheet.shape
