"""Does pretraining help? python -m bench.recipes.table [REAL_DATA]

Frozen `small` models and a linear probe, beside the same networks untrained and band power, as a mean over seeds.
REAL_DATA is a folder that holds cohorts/oximetry and cohorts/ucddb. Without it only the simulated rows are made.
"""

import argparse
import json
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import pandas as pd

import pysleep
from pysleep.progress import console

FEW_PEOPLE = ["C1", "D10", "D12", "ND1"]
WHOLE_NIGHTS = ["018", "022"]
AUROC, KAPPA = ["auroc", "auroc_within_person"], ["kappa"]


def oximetry(data, scratch):
    """Like the other cohorts: the nights to pretrain on, and for each row its metrics and the probe's arguments."""
    nights = pysleep.scan(data / "cohorts/oximetry/nights.csv")
    train, test = (nights[nights["split"] == side] for side in ("train", "test"))
    apnea = {"data": train, "test": test, "target": "event:Apnea"}
    return train, {
        "apnea": (AUROC, apnea),
        "apnea, IBI alone": (AUROC, apnea | {"modalities": "ibi"}),
        "apnea, four labelled people": (AUROC, apnea | {"data": train[train["subject"].isin(FEW_PEOPLE)]}),
    }


def ucddb(data, scratch):
    nights = pysleep.scan(data / "cohorts/ucddb/nights.csv")
    whole = nights["subject"].isin(WHOLE_NIGHTS)
    return nights[~whole], {"stages": (["kappa_within_person"], {"data": nights[whole]})}


def simulated(data, scratch):
    nights = pysleep.scan(pysleep.simulate(scratch / "simulated", people=18, hours=2, seed=7))
    unseen = nights["site"] == "site3"
    sides = {"data": nights[~unseen], "test": nights[unseen]}
    sets = ("EEG", "CNS", "ANS", "all")
    return nights[~unseen], {f"unseen site, {name}": (KAPPA, sides | {"modalities": name}) for name in sets}


COHORTS = {"oximetry": oximetry, "ucddb": ucddb, "simulated": simulated}
# Omni-Sleep reads neither SpO2 nor IBI, and sleep2vec needs two signals.
MISFITS = {("oximetry", "omnisleep"), ("ucddb", "sleep2vec")}


def measure(recipe, seed, nights, rows, options, cache):
    started = time.process_time()
    model = pysleep.pretrain(nights, recipe, seed=seed, cache=cache, **options.settings)
    cost = {"steps": model.config.steps, "cpu_seconds": round(time.process_time() - started)}
    evaluate = pysleep.finetune if options.finetune else pysleep.probe
    for row, (metrics, arguments) in rows.items():
        report = evaluate(model, **arguments, seed=seed, cache=cache)
        for metric in metrics:
            figures = {method: values[metric] for method, values in report.baselines.items()}
            yield {"row": row, "metric": metric, "pretrained": report.metrics[metric], **figures, **cost}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    several = partial(parser.add_argument, nargs="+")
    parser.add_argument("data", nargs="?", type=Path)
    several("--recipes", default=["hybrid", "omnisleep", "sleep2vec"])
    several("--cohorts", choices=COHORTS)
    several("--seeds", type=int, default=[0, 1, 2])
    parser.add_argument("--settings", type=json.loads, default={}, help="for pretrain, as JSON: '{\"steps\": 100}'")
    parser.add_argument("--finetune", action="store_true", help="fine-tune, with the probe as one more baseline")
    options = parser.parse_args()
    warnings.simplefilter("ignore", pysleep.InputWarning)

    results = []
    with tempfile.TemporaryDirectory() as scratch:
        for cohort in options.cohorts or (COHORTS if options.data else ["simulated"]):
            nights, rows = COHORTS[cohort](options.data, Path(scratch))
            for recipe in [recipe for recipe in options.recipes if (cohort, recipe) not in MISFITS]:
                for seed in options.seeds:
                    for result in measure(recipe, seed, nights, rows, options, scratch):
                        results.append({"cohort": cohort, "recipe": recipe} | result)
                        console.print(f"seed {seed}: {results[-1]}")
    table = pd.DataFrame(results).groupby(["cohort", "row", "metric", "recipe"], sort=False).mean()
    print(table.round(4).to_string())


if __name__ == "__main__":
    main()
