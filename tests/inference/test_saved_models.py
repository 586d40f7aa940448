"""Models saved in each format must open whole in every later version. Never regenerate the files in saved/.

A format's folder holds a simulated night, a model of each recipe with a stage head, and what each model said.
"""

from pathlib import Path

import numpy as np
import pytest

import pysleep
from pysleep.inference.storage import FORMAT
from pysleep.recipes import RECIPES

SAVED = Path(__file__).parent / "saved"


def outputs(model, night):
    return {
        "embedding": model.embed(night),
        "night": model.embed(night, per="night"),
        "offline": model.predict(night).probabilities,
        "live": model.predict(night, lookahead=1).probabilities,
    }


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_current_format_has_an_example(recipe):
    assert (SAVED / f"format{FORMAT}" / recipe / "config.json").is_file()


@pytest.mark.parametrize("folder", sorted(path.parent for path in SAVED.glob("*/*/config.json")), ids=lambda p: p.name)
def test_a_saved_model_still_gives_the_same_outputs(folder):
    with np.load(folder / "outputs.npz") as expected:
        for name, values in outputs(pysleep.load(folder, "cpu"), folder.parent / "night.edf").items():
            np.testing.assert_allclose(values, expected[name], atol=2e-3, rtol=0, equal_nan=False, err_msg=name)
