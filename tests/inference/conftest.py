import pytest

from pysleep.recipes import RECIPES
from tests.inference.examples import Night, make_signals, model_of


@pytest.fixture(params=RECIPES)
def recipe(request):
    return request.param


@pytest.fixture
def stager(recipe):
    return model_of(recipe)


@pytest.fixture
def any_stager():
    """For what does not depend on the recipe."""
    return model_of("omnisleep")


@pytest.fixture(scope="session")
def night(tmp_path_factory):
    return Night(tmp_path_factory.mktemp("night") / "night.edf", make_signals())
