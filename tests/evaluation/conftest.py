import pytest

import pysleep
from pysleep.inference.model import Model
from pysleep.recipes import configure


@pytest.fixture(scope="package")
def nights(tmp_path_factory):
    return pysleep.scan(pysleep.simulate(tmp_path_factory.mktemp("evaluation"), people=9, hours=0.75))


@pytest.fixture(scope="package")
def model():
    recipe, config = configure("omnisleep", "tiny", {})
    return Model(recipe.untrained(config, ["eeg", "emg", "resp"]))
