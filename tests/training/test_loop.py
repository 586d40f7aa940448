"""The loop and its step, on objectives small enough to work out by hand."""

import copy

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from pysleep import InputError
from pysleep.training.config import TrainingConfig
from pysleep.training.loop import train
from pysleep.training.objective import Objective
from pysleep.training.prefetch import THREADS, ahead
from pysleep.training.run_folder import RunFolder
from pysleep.training.step import Stepper
from tests.recipes.batches import random_batch, tiny_network
from tests.training.runs import CPU, every_recipe

ROWS = torch.randn(40, 4, 3, generator=torch.Generator().manual_seed(0))


class Regression(Objective):
    """`spoil(step, loss, weight)` gives the loss to use in place of the true one."""

    def __init__(self, spoil=lambda step, loss, weight: loss):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.tensor([[1.0, -2.0, 3.0]]))
        self.bias = torch.nn.Parameter(torch.ones(1))
        self.spoil, self.step = spoil, 0

    def begin_step(self, step):
        self.step = step

    def forward(self, rows):
        return {"loss": self.spoil(self.step, (rows @ self.weight.T + self.bias).square().mean(), self.weight)}


def fit(objective, sampler=lambda step, part: ROWS[step], folder=None, **settings):
    config = TrainingConfig(**{"steps": 6, "log_every": 1, "learning_rate": 0.1, "precision": "fp32"} | settings)
    return train(objective, sampler, config, CPU, folder=folder, progress=False)


def test_the_loop_is_adamw_with_clipping_and_the_schedule():
    ours, plain = Regression(), Regression()
    log = fit(ours, weight_decay=0.5, clip_norm=6.0)
    assert min(row["gradient_norm"] for row in log) < 6 < max(row["gradient_norm"] for row in log)
    groups = [{"params": [plain.weight], "weight_decay": 0.5}, {"params": [plain.bias], "weight_decay": 0.0}]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.95))
    for step, row in enumerate(log):
        for group in optimiser.param_groups:
            group["lr"] = row["learning_rate"]
        optimiser.zero_grad()
        plain(ROWS[step])["loss"].backward()
        torch.nn.utils.clip_grad_norm_(plain.parameters(), 6.0)
        optimiser.step()
    assert_close(ours.state_dict(), plain.state_dict())


def test_accumulated_parts_equal_one_batch():
    whole, parts = Regression(), Regression()
    expected = fit(whole)
    log = fit(parts, lambda step, part: ROWS[step].chunk(2)[part], accumulation=2)
    assert_close(parts.state_dict(), whole.state_dict())
    assert [row["loss"] for row in log] == pytest.approx([row["loss"] for row in expected], rel=1e-5)


@every_recipe
def test_accumulation_averages_a_recipes_gradients(recipe):
    network = tiny_network(recipe, ["eeg", "ecg"], accumulation=2, precision="fp32")
    batches = [random_batch(network, epochs=4, seed=seed) for seed in (0, 1)]
    plain = copy.deepcopy(network).train()
    torch.manual_seed(0)
    Stepper(network, network.config, CPU).backward(iter(batches))
    torch.manual_seed(0)
    (sum(plain(batch)["loss"] for batch in batches) / 2).backward()
    assert_close([each.grad for each in network.parameters()], [each.grad for each in plain.parameters()])


@every_recipe
def test_bf16_gives_nearly_the_loss_of_fp32(recipe):
    losses = []
    for precision in ("bf16", "fp32"):
        network = tiny_network(recipe, ["eeg", "ecg"], precision=precision, steps=1)
        losses.append(Stepper(network, network.config, CPU)(0, iter([random_batch(network, 2, 4)]))["loss"].item())
    assert losses[0] != losses[1]
    assert losses[0] == pytest.approx(losses[1], rel=0.03)


@pytest.mark.parametrize(
    "spoiled",
    [
        lambda loss, weight: loss * torch.nan,
        lambda loss, weight: loss + torch.inf,  # its gradients are finite
        lambda loss, weight: loss + (weight - weight.detach()).sum().sqrt(),  # finite, and its gradients are not
    ],
)
def test_a_step_that_is_not_finite_changes_neither_weights_nor_optimiser(spoiled):
    objective = Regression(lambda step, loss, weight: spoiled(loss, weight) if step == 1 else loss)
    stepper = Stepper(objective, TrainingConfig(), CPU)
    stepper(0, iter(ROWS))
    before = copy.deepcopy(stepper.state())
    assert stepper(1, iter(ROWS))["finite"] == 0
    assert_close(stepper.state(), before, rtol=0, atol=0)
    assert stepper(2, iter(ROWS))["finite"] == 1
    assert not torch.equal(objective.weight, before["weights/weight"])


@pytest.mark.parametrize(("log_every", "skipped"), [(1, [1, 0, 0, 1, 0, 0]), (3, [1, 1])])
def test_a_stray_bad_step_is_counted_and_the_run_goes_on(log_every, skipped):
    log = fit(Regression(lambda step, loss, weight: loss if step % 3 else loss * torch.nan), log_every=log_every)
    assert [row["skipped"] for row in log] == skipped
    assert torch.tensor([value for row in log for value in row.values()]).isfinite().all()


def test_a_run_that_diverges_stops_with_a_finite_checkpoint(tmp_path):
    objective = Regression(lambda step, loss, weight: loss if step < 3 else loss * torch.nan)
    with pytest.raises(InputError, match=r"not finite for 10 steps up to step 13.*learning_rate"):
        fit(objective, folder=RunFolder(tmp_path), steps=40, checkpoint_minutes=0)
    state = load_file(tmp_path / "checkpoint.safetensors")
    assert all(tensor.isfinite().all() for tensor in state.values())
    assert state["step/weight"] == 3


def test_a_short_run_with_no_finite_step_is_an_error_too():
    with pytest.raises(InputError, match="not finite for 6 steps"):
        fit(Regression(lambda step, loss, weight: loss * torch.nan))


def fail(error):
    raise error


@pytest.mark.parametrize(
    "allocate", [lambda: torch.empty(2**60, dtype=torch.uint8), lambda: fail(torch.OutOfMemoryError("CUDA"))]
)
def test_running_out_of_memory_says_what_to_lower(allocate):
    with pytest.raises(InputError, match=r"batch_size=8\. Lower batch_size.*activation_checkpointing"):
        fit(Regression(lambda *_: allocate()))


def test_other_errors_pass_through():
    with pytest.raises(RuntimeError, match="something else"):
        fit(Regression(lambda *_: fail(RuntimeError("something else"))))


def test_validation_runs_without_gradients_and_can_stop_the_run():
    objective, modes = Regression(), []
    objective.register_forward_pre_hook(lambda *_: modes.append(objective.training))

    def validate():
        return {"score": float(objective(ROWS[0])["loss"].requires_grad)}

    config = TrainingConfig(steps=9, validations=3)
    log = train(objective, lambda *_: ROWS[0], config, CPU, validate=validate, stop=lambda: len(modes) > 4)
    assert [(row["step"], row["score"]) for row in log] == [(3, 0), (6, 0)]
    assert modes == [True, True, True, False] * 2


def test_the_callers_random_state_and_gradient_mode_are_kept():
    state = torch.get_rng_state()
    with torch.no_grad():
        fit(Regression())
        assert not torch.is_grad_enabled()
    assert torch.equal(torch.get_rng_state(), state)


def test_loading_ahead_keeps_the_order_and_a_bounded_lead():
    asked = []
    turns = (asked.append(step) or (step, 0) for step in range(30))
    for step, loaded in enumerate(ahead(lambda step, part: step, turns)):
        assert loaded == step
        assert len(asked) == min(30, step + 1 + THREADS)
