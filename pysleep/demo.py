"""The whole job in small, on simulated nights."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from pysleep.api import pretrain
from pysleep.cohort.split import split
from pysleep.errors import InputError
from pysleep.evaluation.probe import probe
from pysleep.evaluation.report.report import Report
from pysleep.hypnogram import Hypnogram
from pysleep.hypnogram.reading import read_hypnogram
from pysleep.progress import console
from pysleep.simulator import simulate

FOLDER = "pysleep-demo"
PEOPLE, TEST_PEOPLE, HOURS, STEPS = 15, 5, 2.5, 200
CAVEAT = "The data are simulated: these figures show that the pipeline works, and say nothing about real sleep."


@dataclass(frozen=True)
class Demo:
    folder: Path
    picture: Path
    report: Report

    def __str__(self) -> str:
        return (
            f"{self.report}\n\n"
            f"A held-out night beside its truth: {self.picture}\n"
            f"The full report: {self.folder / 'report' / 'report.html'}\n"
            f"A model for `pysleep score` and `pysleep stream`: {self.folder / 'stager'}"
        )


def run_demo(out: Path | None = None) -> Demo:
    folder = _new_folder(out)
    console.print(f"Simulating {PEOPLE} short nights in {folder}. No real recording is used.")
    train, test = split(simulate(folder / "nights", people=PEOPLE, hours=HOURS), TEST_PEOPLE)
    # The cache is the demo's own, so that nothing is left outside its folder.
    with TemporaryDirectory(prefix="cache-", dir=folder) as cache:
        model = pretrain(train, size="tiny", steps=STEPS, out=folder / "pretrained", cache=cache)
        report = probe(model, train, test=test, cache=cache)
    report.remarks.append(CAVEAT)
    report.save(folder / "report")
    report.model.save(folder / "stager")

    night, picture = test.iloc[0], folder / "hypnogram.png"
    predicted = report.model.predict(night)
    assert isinstance(predicted, Hypnogram)
    truth = read_hypnogram(night)
    predicted.plot("A simulated night of someone the model never saw", truth).savefig(picture)
    return Demo(folder, picture, report)


def _new_folder(out: Path | None) -> Path:
    if out is None:
        names = (Path(FOLDER if number == 1 else f"{FOLDER}-{number}") for number in count(1))
        out = next(name for name in names if not name.exists())
    elif out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} exists and is not an empty folder. Choose another `out`.")
    out.mkdir(parents=True, exist_ok=True)
    return out
