"""The training loop of every recipe and of fine-tuning."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from pysleep.errors import InputError
from pysleep.ops.check import require_correct_kernels
from pysleep.progress import console, progress_bar
from pysleep.recipes import ranks
from pysleep.recipes.config import TrainingConfig
from pysleep.recipes.recipe import Objective
from pysleep.training.distributed import largest
from pysleep.training.prefetch import Sampler, batches_on
from pysleep.training.run_folder import Checkpoint, Record, RunFolder
from pysleep.training.step import Stepper, seed_torch


def train(
    objective: Objective,
    sampler: Sampler,
    config: TrainingConfig,
    device: torch.device,
    *,
    validate: Callable[[], Record] | None = None,
    stop: Callable[[], bool] = lambda: False,
    folder: RunFolder | None = None,
    title: str = "Training",
    progress: bool = True,
) -> list[Record]:
    """Train in place and return the log.

    `validate` runs `config.validations` times, the last at the end, without gradients or dropout; its figures join
    the log, and `stop` is asked after it. With a `folder`, the run is checkpointed there and resumes from there.
    """
    stepper = Stepper(objective, config, device)
    first_step, log = 0, []
    if folder and (checkpoint := folder.read_checkpoint()):
        first_step, log = checkpoint.step, checkpoint.log
        stepper.restore(checkpoint.state)
        del checkpoint
    turns = ((step, part) for step in range(first_step, config.steps) for part in range(config.accumulation))
    batches = batches_on(device, sampler, turns)
    validation_steps = {round(config.steps * turn / config.validations) for turn in range(1, config.validations + 1)}
    recent: list[dict[str, Tensor]] = []
    logged_at = saved_at = time.monotonic()

    with (
        _training_state(objective, config, device),
        _postponed_signals(active=folder is not None) as signals,
        progress_bar(title, config.steps, first_step, show=progress and ranks.rank() == 0) as advance,
    ):
        for done in range(first_step + 1, config.steps + 1):
            recent.append(stepper(done - 1, batches))
            validating = validate is not None and done in validation_steps
            if validating or done % config.log_every == 0 or done == config.steps:
                record = {"step": done, **_averages(recent, done), "learning_rate": config.learning_rate_at(done - 1)}
                record["seconds_per_step"] = (time.monotonic() - logged_at) / len(recent)
                if validate and validating:
                    record |= _validated(stepper, validate)
                log.append(record)
                if folder:
                    folder.append_to_log(record)
                recent, logged_at = [], time.monotonic()
            advance(f"loss {log[-1]['loss']:.3f}" if log else "")

            if folder:
                received = largest(max(signals, default=0))
                if received or time.monotonic() - saved_at >= 60 * config.checkpoint_minutes:
                    folder.write_checkpoint(Checkpoint(done, log, stepper.state()))
                    saved_at = time.monotonic()
                if received:
                    console.print(f"Stopped after step {done}. The same call resumes from {folder.path}.")
                    raise KeyboardInterrupt if received == signal.SIGINT else SystemExit(128 + received)
            if validating and stop():
                break
    return log


def _averages(recent: list[dict[str, Tensor]], step: int) -> Record:
    """Means over the latest finite steps and all ranks. This is the one place that waits for the device."""
    names = list(recent[-1])
    steps = [torch.stack([terms[name] for name in names]) for terms in recent if len(terms) == len(names)]
    sums = dict(zip(names, ranks.total(torch.stack(steps).sum(0)).tolist(), strict=True))
    finite = sums.pop("finite")
    if finite == 0:
        raise InputError(
            f"The loss was not finite for {len(steps)} steps up to step {step}; none of them changed the weights. "
            "Try a lower learning_rate, or precision='fp32'."
        )
    return {name: total / finite for name, total in sums.items()} | {"skipped": len(steps) - finite / ranks.count()}


def _validated(stepper: Stepper, validate: Callable[[], Record]) -> Record:
    seed_torch(stepper.device, stepper.config.seed)  # the same masks each time, so that the figures compare
    stepper.objective.eval()
    with torch.no_grad(), torch.compiler.set_stance("force_eager"):
        return validate()


@contextmanager
def _training_state(objective: Objective, config: TrainingConfig, device: torch.device) -> Iterator[None]:
    """Check the kernels and compile; afterwards leave a plain module, and the caller's random state as it was."""
    if device.type == "cuda" and objective.uses_kernels:
        require_correct_kernels(device)
    before = dict(vars(objective))
    if config.compile == "always" or (config.compile == "auto" and device.type == "cuda"):
        objective.compile(dynamic=False)
    compiled = vars(objective).keys() - before.keys()
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    except (torch.OutOfMemoryError, MemoryError) as error:
        raise InputError(
            f"Out of memory on {device} with batch_size={config.batch_size}. Lower batch_size (and raise accumulation "
            "to keep the step the same size), or set activation_checkpointing=True."
        ) from error
    finally:
        for name in compiled:
            delattr(objective, name)
        objective.eval().zero_grad()


@contextmanager
def _postponed_signals(active: bool) -> Iterator[list[int]]:
    """Note Ctrl-C and SIGTERM instead of acting on them, so that the step ends and a checkpoint is written."""
    received: list[int] = []

    def note(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in received and ranks.count() == 1:  # torchrun repeats the first
            raise KeyboardInterrupt
        received.append(number)

    numbers = (
        (signal.SIGINT, signal.SIGTERM) if active and threading.current_thread() is threading.main_thread() else ()
    )
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
