"""Kappa live beside kappa offline, on UCDDB's nights 018 and 022.

python -m bench.inference.lookahead FOLDER [--recipes omnisleep] [--steps 40] [--model RUN]

A model is pretrained on the folder's other nights, unless one is given. A probe is fitted on one of the two nights,
and that one head scores the other night in every way. With two nights, differences under about 0.05 are noise.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from sklearn.metrics import cohen_kappa_score

import pysleep
from bench.figures import verdict
from bench.inference.setting import untrained_stager
from pysleep.cohort.manifest import night_hypnogram
from pysleep.recipes import RECIPES

NIGHTS = ("ucddb018", "ucddb022")
LOOKAHEADS = (None, 0, 1, 4)
LARGEST_LOSS = 0.05


def pretrained(nights, recipe, steps):
    try:
        return pysleep.pretrain(nights, recipe, "small", steps=steps, batch_size=2, progress=False)
    except pysleep.InputError as error:  # these nights hold one signal, and sleep2vec needs two
        print(f"{recipe} is UNTRAINED: {error}")
        return untrained_stager(recipe, "small")


def kappas(model, train, test):
    stager = pysleep.probe(model, train, test=test, baselines=False).model
    truth = night_hypnogram(test.iloc[0]).stages
    guesses = [stager.predict(test, lookahead=lookahead).stages for lookahead in LOOKAHEADS]
    scored = (truth >= 0) & (guesses[0] >= 0)
    return [cohen_kappa_score(truth[scored], guess[scored]) for guess in guesses]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the UCDDB recordings, or a folder that holds cohorts/ucddb")
    parser.add_argument("--recipes", nargs="+", default=list(RECIPES))
    parser.add_argument("--steps", type=int, default=40, help="of pretraining a small model, on 2 windows each")
    parser.add_argument("--model", type=Path, help="a saved model to use instead")
    options = parser.parse_args()
    warnings.simplefilter("ignore", pysleep.InputWarning)  # these files have gaps and an unusual unit

    nested = options.folder / "cohorts" / "ucddb"
    nights = pysleep.scan(nested if nested.is_dir() else options.folder)
    stems = nights["path"].map(lambda path: Path(path).stem)
    if missing := set(NIGHTS) - set(stems):
        parser.error(f"{options.folder} has no {', '.join(sorted(missing))}")
    pair, others = [nights[stems == name] for name in NIGHTS], nights[~stems.isin(NIGHTS)]
    if options.model:
        models = [pysleep.load(options.model)]
    else:
        models = [pretrained(others, recipe, options.steps) for recipe in options.recipes]
    results = [np.array([kappas(model, *pair[::-1]), kappas(model, *pair)]) for model in models]

    print(options.model or f"small models, after {options.steps} steps on {len(others)} other nights")
    print(f"{'recipe':10}{'night':10}{'offline':>8}{'live 0':>8}{'live 1':>8}{'live 4':>8}  lookahead 0 loses")
    for model, rows in zip(models, results, strict=True):
        for name, row in zip((*NIGHTS, "mean"), (*rows, rows.mean(0)), strict=True):
            loss = row[0] - row[1]
            target = f" (at most {LARGEST_LOSS}: {verdict(loss <= LARGEST_LOSS)})" * (name == "mean")
            print(f"{model.network.name:10}{name:10}{''.join(f'{kappa:8.3f}' for kappa in row)}  {loss:6.3f}{target}")


if __name__ == "__main__":
    main()
