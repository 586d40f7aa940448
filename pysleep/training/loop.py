"""The training loop of every recipe and of fine-tuning."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager

import torch

from pysleep.errors import InputError
from pysleep.ops.check import require_correct_kernels
from pysleep.progress import console, progress_bar
from pysleep.training import ranks
from pysleep.training.config import TrainingConfig
from pysleep.training.distributed import largest
from pysleep.training.interrupts import exit_for, postponed_signals
from pysleep.training.meter import Meter
from pysleep.training.objective import Objective
from pysleep.training.prefetch import Sampler, batches_on
from pysleep.training.run_folder import Checkpoint, Record, RunFolder
from pysleep.training.step import Stepper, seed_torch

Callback = Callable[[Record], object]
_CHECKPOINT_DUE = 1  # below the number of any signal that is postponed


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
    callbacks: Sequence[Callback] = (),
) -> list[Record]:
    """Train in place and return the log.

    `validate` runs `config.validations` times, the last at the end, without gradients or dropout; its figures join
    the log, and `stop` is asked after it. With a `folder`, the run is checkpointed there and resumes from there.
    The first rank calls each of `callbacks` with each new record.
    """
    with _out_of_memory_explained(config, device):
        stepper = Stepper(objective, config, device)
        first_step, log = _resume(stepper, folder)
    turns = ((step, part) for step in range(first_step, config.steps) for part in range(config.accumulation))
    validation_steps = {round(config.steps * turn / config.validations) for turn in range(1, config.validations + 1)}

    with (
        _out_of_memory_explained(config, device),
        closing(stepper),
        _training_state(objective, device),
        closing(batches_on(device, sampler, turns)) as batches,
        postponed_signals(active=folder is not None) as signals,
        progress_bar(title, config.steps, first_step, show=progress and ranks.rank() == 0) as advance,
    ):
        meter, saved_at = Meter(config.steps), time.monotonic()
        for done in range(first_step + 1, config.steps + 1):
            meter.add(stepper(done - 1, batches))
            validating = validate is not None and done in validation_steps
            if validating or done % config.log_every == 0 or done == config.steps:
                log.append(meter.read(done) | {"learning_rate": config.learning_rate_at(done - 1)})
                if validate and validating:
                    log[-1] |= _validated(stepper, validate)
                if folder:
                    folder.append_to_log(log[-1])
                for callback in callbacks if ranks.rank() == 0 else ():
                    callback(dict(log[-1]))
                meter.restart_clock()
            advance(f"loss {log[-1].get('loss', torch.nan):.3f}" if log else "")

            due = time.monotonic() - saved_at >= 60 * config.checkpoint_minutes and done < config.steps
            if folder and (reason := largest(max(signals, default=_CHECKPOINT_DUE * due))):
                folder.write_checkpoint(Checkpoint(done, log, stepper.state()))
                saved_at = time.monotonic()
                if reason != _CHECKPOINT_DUE:
                    if ranks.rank() == 0:
                        console.print(f"Stopped after step {done}. The same call resumes from {folder.path}.")
                    raise exit_for(reason)
            if validating and stop():
                break
    return log


def _resume(stepper: Stepper, folder: RunFolder | None) -> tuple[int, list[Record]]:
    if not (folder and (checkpoint := folder.read_checkpoint())):
        return 0, []
    stepper.restore(checkpoint.state)
    return checkpoint.step, checkpoint.log


def _validated(stepper: Stepper, validate: Callable[[], Record]) -> Record:
    seed_torch(stepper.device, stepper.config.seed)  # the same masks each time, so that the figures compare
    stepper.objective.eval()
    with torch.no_grad():
        return validate()


@contextmanager
def _training_state(objective: Objective, device: torch.device) -> Iterator[None]:
    """Check the kernels; afterwards leave no gradients, and the caller's random state as it was."""
    if device.type == "cuda" and objective.uses_kernels:
        require_correct_kernels(device)
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []), torch.enable_grad():
            yield
    finally:
        objective.eval().zero_grad()


@contextmanager
def _out_of_memory_explained(config: TrainingConfig, device: torch.device) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        # On a CPU, torch raises a plain RuntimeError.
        if not isinstance(error, torch.OutOfMemoryError | MemoryError) and "DefaultCPUAllocator" not in str(error):
            raise
        raise InputError(
            f"Out of memory on {device} with batch_size={config.batch_size}. Lower batch_size (and raise accumulation "
            "to keep the step the same size), or set activation_checkpointing=True."
        ) from error
