"""Small annotation files and recordings for the tests."""

import datetime

import edfio
import numpy as np

from pysleep.io.recordings.edf import Header

NAMES = ["W", "N1", "N2", "N3", "REM", "?"]


def words(hypnogram):
    return " ".join(NAMES[stage] for stage in hypnogram.stages)


def recording(epochs, time=None, date=None):
    return Header(
        channels=(),
        duration=epochs * 30.0,
        start_time=time and datetime.time.fromisoformat(time),
        start_date=date and datetime.date.fromisoformat(date),
    )


def write(folder, text, name="scoring.txt", encoding="utf-8"):
    path = folder / name
    path.write_bytes(text.encode(encoding))
    return path


def write_edf(path, annotations=(), time="00:00:00", date=None, epochs=0):
    signals = [edfio.EdfSignal(np.sin(np.arange(epochs * 30.0)), 1, label="EEG")] if epochs else []
    edfio.Edf(
        signals,
        annotations=[edfio.EdfAnnotation(*annotation) for annotation in annotations],
        starttime=datetime.time.fromisoformat(time),
        recording=edfio.Recording(startdate=date and datetime.date.fromisoformat(date)),
    ).write(path)
    return path
