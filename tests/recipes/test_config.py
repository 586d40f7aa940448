import pydoc
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest

from pysleep import InputError
from pysleep.recipes import RECIPES, configure


@pytest.mark.parametrize(
    ("recipe", "size", "settings", "message"),
    [
        ("omnisleep", "tiny", {"temprature": 0.1}, "Did you mean 'temperature'"),
        ("hybrid", "tiny", {"epochs": 5}, "Did you mean 'passes'"),
        ("hybrid", "tiny", {"lr": 0.1}, "Did you mean 'learning_rate'"),
        ("omnisleep", "tiny", {"steps": 2.5}, "steps is 2.5, and must be a whole number"),
        ("omnisleep", "tiny", {"steps": True}, "steps is True"),
        ("omnisleep", "tiny", {"learning_rate": "fast"}, "learning_rate is 'fast'"),
        ("omnisleep", "tiny", {"learning_rate": float("inf")}, "learning_rate is inf"),
        ("omnisleep", "tiny", {"warmup_fraction": 25}, "from 0 to 1"),
        ("omnisleep", "tiny", {"heads": 5}, "heads=5"),
        ("omnisleep", "tiny", {"hop_seconds": 60}, "hop_seconds=60"),
        ("sleep2vec", "tiny", {"dash": "no"}, "true or false"),
        ("sleep2vec", "tiny", {"tokenizer": "cnn"}, "one of 'mlp', 'filter_bank'"),
        ("sleep2vec", "huge", {}, "tiny, small, base, large"),
        (["hybrid"], "tiny", {}, r"no recipe \['hybrid'\]"),
        ("hybrid", ["tiny"], {}, "no size"),
        ("sleepfm", "tiny", {}, "no recipe 'sleepfm'"),
    ],
)
def test_bad_settings_are_named(recipe, size, settings, message):
    with pytest.raises(InputError, match=message):
        configure(recipe, size, settings)


def test_numpy_numbers_become_plain_ones():
    config = configure("omnisleep", "tiny", {"seed": np.int64(3), "temperature": 1})[1]
    assert (type(config.seed), type(config.temperature)) == (int, float)


def test_each_omnisleep_stage_has_its_own_cosine():
    config = configure("omnisleep", "base", {"steps": 400})[1]
    rates = np.array([config.learning_rate_at(step) for step in range(400)])
    assert (rates[:100].max(), rates[100:].max()) == (8e-4, 5e-4)
    assert 0 < rates[[99, 399]].max() < 1e-6


@pytest.mark.parametrize("recipe", RECIPES)
def test_every_field_is_documented(recipe):
    docs = Path(__file__).parents[2] / "docs"
    text = (docs / "training.md").read_text() + (docs / f"{recipe}.md").read_text()
    assert [field.name for field in fields(RECIPES[recipe].Config) if f"`{field.name}`" not in text] == []


@pytest.mark.parametrize("recipe", RECIPES.values())
def test_help_explains_every_field(recipe):
    text = pydoc.render_doc(recipe.Config)
    assert [field.name for field in fields(recipe.Config) if f"  {field.name}: " not in text] == []
    assert "lambda" not in text
