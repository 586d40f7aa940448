"""The default model on real people: python -m bench.recipes.table COHORTS

COHORTS is a folder that holds oximetry, apnea-ecg, slpdb and ucddb, each with a nights.csv. Every figure is a mean over
seeds, with default settings, beside the untrained network, the fixed summaries and training from scratch.
"""

import argparse
import json
import re
import tempfile
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import pysleep
from pysleep.progress import console

WHOLE_NIGHTS = ["018", "022"]
LOOKAHEAD = 4


def figure(outcome, measure):
    """A metric, or for the name of a class the share of its epochs that were right."""
    ((output, truth, predicted, *_),) = outcome.pairs
    if measure not in output.classes:
        return outcome.scores[measure].value
    wanted = output.classes.index(measure)
    return float(np.mean(predicted[truth == wanted].argmax(1) == wanted))


@dataclass
class Trial:
    """One seed of one pretrained model. Its methods give {(row, measure, method): figure}."""

    cohorts: Path
    seed: int
    cache: str
    tuned: str  # patterns of the rows that are fine-tuned, and of those that are also trained from scratch
    scratch: str

    def nights(self, name):
        return pysleep.scan(self.cohorts / name / "nights.csv")

    def pretrain(self, name, nights):
        began = time.process_time()
        self.model = pysleep.pretrain(nights, seed=self.seed, cache=self.cache)
        return {(f"pretraining on {name}", "CPU seconds", "probe"): time.process_time() - began}

    def compare(self, row, measures, tuned=True, **arguments):
        """The probe and its baselines, and fine-tuning from the pretrained and from the untrained network."""
        arguments |= {"seed": self.seed, "cache": self.cache}
        outcomes = pysleep.probe(self.model, baselines=["untrained", "summaries"], **arguments).outcomes
        outcomes = {"probe": outcomes.pop("model"), **outcomes}
        starts = {"fine-tuned": (self.model, self.tuned), "from scratch": (self.model.untrained(), self.scratch)}
        for name, (start, pattern) in starts.items():
            if tuned and re.search(pattern, row):
                outcomes[name] = pysleep.finetune(start, baselines=False, **arguments).outcome
        return {(row, measure, name): figure(each, measure) for name, each in outcomes.items() for measure in measures}

    def oximetry(self):
        nights = self.nights("oximetry")
        train, test = (nights[nights["split"] == side] for side in ("train", "test"))
        yield self.pretrain("oximetry", train)
        apnea = {"target": "event:Apnea"}
        yield self.compare("oximetry", ["auroc", "auroc_within_person"], data=train, test=test, **apnea)
        yield self.compare("Apnea-ECG by person", ["auroc", "accuracy"], False, data=self.nights("apnea-ecg"), **apnea)
        learning, test = self.published_split()
        yield self.compare("Apnea-ECG as published", ["auroc", "accuracy"], data=learning, test=test, **apnea)
        yield self.compare("Apnea-ECG, five nights", ["auroc"], data=learning[::7], test=test, **apnea)

    def published_split(self):
        """Each record stands as a subject, though people recur on both sides."""
        nights = self.nights("apnea-ecg")
        nights["subject"] = [Path(path).stem for path in nights["path"]]
        return (nights[nights["challenge"] == side] for side in ("learning", "test"))

    def slpdb(self):
        yield self.pretrain("Apnea-ECG", self.nights("apnea-ecg"))
        stages = {"data": self.nights("slpdb"), "target": "stage4", "folds": 5}
        yield self.compare("slpdb", ["kappa"], **stages)
        yield self.compare("slpdb, live", ["kappa"], False, lookahead=LOOKAHEAD, **stages)

    def ucddb(self):
        nights = self.nights("ucddb")
        whole, others = nights[nights["subject"].isin(WHOLE_NIGHTS)], nights[~nights["subject"].isin(WHOLE_NIGHTS)]
        yield self.pretrain("UCDDB", others)
        yield self.compare("UCDDB 018 and 022", ["kappa_within_person"], data=whole, folds=2)
        yield self.compare("UCDDB 018 and 022, live", ["kappa_within_person"], False, data=whole, lookahead=LOOKAHEAD)
        yield self.compare("UCDDB, the other sixteen", ["W", "N3"], data=whole, test=others)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohorts", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--only", nargs="+", default=["oximetry", "slpdb", "ucddb"])
    parser.add_argument("--tuned", default=".", help="fine-tune only the rows whose names hold this pattern")
    parser.add_argument("--scratch", default=".", help="the same for training from scratch")
    options = parser.parse_args()
    console.quiet, figures = True, []
    with tempfile.TemporaryDirectory() as cache, warnings.catch_warnings(action="ignore"):
        for seed in options.seeds:
            for name in options.only:
                for found in getattr(Trial(options.cohorts, seed, cache, options.tuned, options.scratch), name)():
                    print(
                        json.dumps({"seed": seed} | {" / ".join(key): round(x, 4) for key, x in found.items()}),
                        flush=True,
                    )
                    figures += [(*key, x) for key, x in found.items()]
    table = pd.DataFrame(figures, columns=["row", "measure", "method", "figure"])
    print(table.pivot_table("figure", ["row", "measure"], "method", sort=False).round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()
