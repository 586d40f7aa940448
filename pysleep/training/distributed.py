"""Running under torchrun."""

import atexit
import os
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import torch
from torch import distributed as dist

from pysleep.errors import InputError
from pysleep.training import ranks

T = TypeVar("T")


def join_ranks(device: torch.device) -> None:
    """Join the group that torchrun describes, if there is one."""
    if "WORLD_SIZE" not in os.environ and ranks.count() == 1 and (tasks := _slurm_tasks()) > 1:
        raise InputError(
            f"Slurm started {tasks} tasks without torchrun, and each would train alone. Start one task on each host "
            "and run torchrun in it. If the tasks are meant to be separate runs, set WORLD_SIZE=1."
        )
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 and ranks.count() == 1:
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if not dist.is_initialized():
        # Gloo beside NCCL lets ranks agree on small things without waiting for the GPU.
        dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
        atexit.register(_leave_ranks)


def _slurm_tasks() -> int:
    """How many copies of this program Slurm started. A batch script runs once, however many tasks it asked for."""
    is_task = "SLURM_PROCID" in os.environ and os.environ.get("ENVIRONMENT") != "BATCH"
    return int(os.environ.get("SLURM_STEP_NUM_TASKS") or (is_task and os.environ.get("SLURM_NTASKS")) or 1)


def _leave_ranks() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


def on_first_rank(function: Callable[[], T]) -> T:
    """Run `function` on rank 0 alone. Every rank gets its result or its error, so none is left waiting."""
    if ranks.count() == 1:
        return function()
    outcome: list[Any] = [None, None]
    if ranks.rank() == 0:
        try:
            outcome[0] = function()
        except Exception as error:
            outcome[1] = error
    dist.broadcast_object_list(outcome)
    if outcome[1] is not None:
        raise outcome[1]
    return outcome[0]


def require_agreement(settings: Mapping[str, Any]) -> None:
    """Ranks that planned different runs would hang, or train on batches that do not fit together."""
    if ranks.count() == 1:
        return
    everyone: list[Any] = [None] * ranks.count()
    dist.all_gather_object(everyone, settings)
    for rank, theirs in enumerate(everyone):
        if different := [name for name, value in everyone[0].items() if theirs.get(name) != value]:
            raise InputError(f"Rank {rank} has a different {different[0]} from rank 0. Give every host the same.")


def largest(value: int) -> int:
    """The largest of the ranks' values."""
    if ranks.count() == 1:
        return value
    # A group that the user made with NCCL alone cannot reduce on the CPU.
    shared = torch.tensor(value, device="cuda" if dist.get_backend() == "nccl" else "cpu")
    dist.all_reduce(shared, dist.ReduceOp.MAX)
    return int(shared)
