"""Very short runs, here or in other processes."""

import multiprocessing
import os
import warnings

import pytest
import torch

import pysleep
from pysleep.recipes import RECIPES
from pysleep.training.step import Stepper

every_recipe = pytest.mark.parametrize("recipe", RECIPES)
SHORT = {"steps": 6, "window": 4, "batch_size": 4, "validations": 1, "log_every": 1}
CPU = torch.device("cpu")
# The compiler causes these and hides them, but it cannot once warnings are errors.
COMPILER_WARNINGS = "The .grad attribute of a Tensor that is not a leaf|.*Function'> should not be instantiated"


def short_run(data, recipe="omnisleep", size="tiny", **settings):
    return pysleep.pretrain(data, recipe, size, device="cpu", progress=False, **SHORT | settings)


def before_step(patch, step, action):
    call = Stepper.__call__

    def act_then_step(self, number, batches):
        if number == step:
            action()
        return call(self, number, batches)

    patch.setattr(Stepper, "__call__", act_then_step)


def weights(model):
    return model.network.state_dict()


def assert_identical(actual, expected):
    torch.testing.assert_close(weights(actual), weights(expected), rtol=0, atol=0)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


def in_processes(function, *arguments_of_each):
    """Run `function` once in each of several new processes, and give their exit codes."""
    context = multiprocessing.get_context("forkserver")  # imports torch once for all the tests
    context.set_forkserver_preload(["pysleep.api", "torch._dynamo"])
    processes = [
        context.Process(target=_child, args=(os.environ["PYSLEEP_CACHE"], function, arguments))
        for arguments in arguments_of_each
    ]
    try:
        for process in processes:
            process.start()
        for process in processes:
            process.join(180)
        return [process.exitcode for process in processes]
    finally:
        for process in processes:
            process.kill()


def _child(cache, function, arguments):
    os.environ["PYSLEEP_CACHE"] = cache
    pysleep.api.plot_curves = lambda *arguments: None
    warnings.simplefilter("error")
    warnings.filterwarnings("ignore", COMPILER_WARNINGS)
    try:
        function(*arguments)
    except KeyboardInterrupt:
        raise SystemExit(130) from None
