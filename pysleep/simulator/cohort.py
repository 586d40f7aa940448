"""Write a simulated cohort: recordings, hypnograms and their manifest."""

import csv
from datetime import datetime
from pathlib import Path

import numpy as np
import pyedflib

from pysleep.errors import InputError
from pysleep.files import user_path
from pysleep.hypnogram import STAGES
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.progress import progress_bar
from pysleep.simulator.physiology import Night, draw_night, draw_person
from pysleep.simulator.sites import Trace, draw_site, record

_DIGITAL_MIN, _DIGITAL_MAX = -32768, 32767
_START = datetime(2000, 1, 1, 23)


def simulate(
    folder: str | Path,
    people: int = 12,
    hours: float = 8.0,
    sites: int = 3,
    seed: int = 0,
    nights_per_person: int = 1,
    site_artefacts: float = 1.0,
    overwrite: bool = False,
) -> Path:
    """Write simulated nights into `folder`, and return the path of their manifest.

    Each night is an EDF+ file with `Apnea` annotations, beside a hypnogram of one stage a line. The manifest gives
    subject, site, age, sex and `osa` (0 or 1). `site_artefacts` scales what tells sites apart and says nothing about
    sleep: gain, filtering, hum, and heartbeat in the EEG. At 0 they differ only in labels, units and rates.
    """
    for name, value, least in (
        ("people", people, 1),
        ("hours", hours, EPOCH_SECONDS / 3600),
        ("sites", sites, 1),
        ("seed", seed, 0),
        ("nights_per_person", nights_per_person, 1),
        ("site_artefacts", site_artefacts, 0),
    ):
        if not least <= value < np.inf:
            raise InputError(f"{name} must be at least {least:.3g}, not {value}")
    folder = user_path(folder)
    manifest = folder / "nights.csv"
    names = {
        (person, night): f"sim{person + 1:03}-night{night + 1}"
        for person in range(people)
        for night in range(nights_per_person)
    }
    files = {key: (folder / f"{name}.edf", folder / f"{name}-hypnogram.txt") for key, name in names.items()}
    if folder.is_file():
        raise InputError(f"{folder} is a file, not a folder")
    for path in (manifest, *(path for pair in files.values() for path in pair)):
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists: choose another folder, or pass overwrite=True")
    folder.mkdir(parents=True, exist_ok=True)

    # Each site, person and night has its own stream, so that a larger cohort starts with the smaller one.
    laboratories = [draw_site(np.random.default_rng([seed, 1, index]), index, site_artefacts) for index in range(sites)]
    rows = []
    with progress_bar("Simulating nights", len(files)) as advance:
        for (index, repeat), (recording, hypnogram) in files.items():
            turn, place = divmod(index, sites)
            # The diagnosis alternates within each site, so that the site does not give it away.
            person = draw_person(np.random.default_rng([seed, 2, index]), osa=(turn + place) % 2 == 1)
            rng = np.random.default_rng([seed, 3, index, repeat])
            night = draw_night(rng, person, round(hours * 3600 / EPOCH_SECONDS))
            _write_recording(recording, night, record(rng, night, laboratories[place]))
            hypnogram.write_text("".join(f"{STAGES[stage]}\n" for stage in night.stages))
            subject, site = f"sim{index + 1:03}", laboratories[place].name
            rows.append((recording.name, hypnogram.name, subject, site, person.age, person.sex, int(person.osa)))
            advance()
    with manifest.open("w", newline="") as file:
        csv.writer(file).writerows([("path", "hypnogram", "subject", "site", "age", "sex", "osa"), *rows])
    return manifest


def _write_recording(path: Path, night: Night, traces: list[Trace]) -> None:
    records = np.concatenate([_digitise(trace).reshape(night.seconds, trace.rate) for trace in traces], axis=1)
    with pyedflib.EdfWriter(str(path), len(traces)) as writer:
        writer.setStartdatetime(_START)
        writer.setEquipment("simulated")
        writer.setSignalHeaders(
            [
                pyedflib.highlevel.make_signal_header(
                    trace.label, trace.unit, trace.rate, *trace.limits, _DIGITAL_MIN, _DIGITAL_MAX
                )
                for trace in traces
            ]
        )
        for second in records:
            if writer.blockWriteDigitalShortSamples(second) < 0:
                raise OSError(f"could not write {path}")
        for onset, duration in night.apneas.tolist():
            writer.writeAnnotation(onset, duration, "Apnea")


def _digitise(trace: Trace) -> np.ndarray:
    low, high = trace.limits
    steps = (trace.samples - low) * ((_DIGITAL_MAX - _DIGITAL_MIN) / (high - low)) + _DIGITAL_MIN
    return np.clip(np.rint(steps), _DIGITAL_MIN, _DIGITAL_MAX).astype(np.int16)
