"""An ordinary pretraining script, for torchrun: MANIFEST OUT."""

import os
import sys
from pathlib import Path

from pysleep.recipes import RECIPES
from tests.training.runs import short_run

SETTINGS = {"dropout": 0.0, "precision": "fp32", "accumulation": 2, "steps": 4}

if __name__ == "__main__":
    for recipe in RECIPES:
        model = short_run(sys.argv[1], recipe, out=Path(sys.argv[2]) / recipe, **SETTINGS)
        model.save(Path(sys.argv[2]) / f"{recipe}-rank{os.environ['RANK']}")
