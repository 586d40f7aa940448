import ast
from importlib import import_module
from pathlib import Path

import pytest

import pysleep

PACKAGE = Path(__file__).parents[1] / "pysleep"
LAYERS = ["tables", "io", "hypnogram", "cohort", "simulator", "data", "ops", "models", "training", "recipes"]
LAYERS += ["inference", "evaluation", "api", "demo", "cli"]


def imported_by(layer):
    for path in [*PACKAGE.glob(f"{layer}/**/*.py"), *PACKAGE.glob(f"{layer}.py")]:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_from_those_above_it(layer):
    used = {name.split(".")[1] for name in imported_by(layer) if name.startswith("pysleep.")}
    assert used
    assert not used & set(LAYERS[LAYERS.index(layer) + 1 :])


def test_reading_files_needs_no_torch():
    assert "torch" not in {name.split(".")[0] for name in imported_by("io")}


def test_type_checkers_see_the_names_that_load_on_first_use():
    (typed,) = (node for node in ast.parse((PACKAGE / "__init__.py").read_text()).body if isinstance(node, ast.If))
    homes = {alias.asname: line.module for line in typed.body for alias in line.names}
    assert homes.keys() == set(pysleep.__all__)
    assert all(getattr(import_module(home), name) is getattr(pysleep, name) for name, home in homes.items())
