"""Choosing a device and a precision, and getting data there."""

import os
from collections.abc import Hashable
from functools import cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from pysleep.errors import InputError

Device = str | torch.device | None


def pick_device(device: Device = None) -> torch.device:
    """The device asked for; by default this rank's GPU if there is one, else the CPU."""
    try:
        chosen = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError:
        chosen = None
    if chosen is None or chosen.type not in ("cpu", "cuda"):
        raise InputError(f"device={device!r} is not one of 'cpu', 'cuda' or 'cuda:N'.")
    if chosen.type == "cpu":
        return chosen
    index = int(os.environ.get("LOCAL_RANK", 0)) if chosen.index is None else chosen.index
    if index >= torch.cuda.device_count():
        raise InputError(f"device='cuda:{index}' does not exist: PyTorch sees {torch.cuda.device_count()} GPUs.")
    return torch.device("cuda", index)


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware multiplies bf16 itself. Emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def check_precision(precision: str) -> None:
    if precision not in ("fp32", "bf16"):
        raise InputError(f"precision={precision!r} must be 'fp32' or 'bf16'.")


def computing_in(precision: str, device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16")


def upload(values: ArrayLike, device: torch.device) -> Tensor:
    """A copy on the device. From pinned memory, the host need not wait for the work that is queued there."""
    array = np.asarray(values)
    dtype = torch.from_numpy(np.empty(0, array.dtype)).dtype
    staged = torch.empty(array.shape, dtype=dtype, pin_memory=device.type == "cuda")
    staged.numpy()[...] = array
    return staged.to(device, non_blocking=True)


@cache
def own_stream(device: torch.device, purpose: Hashable) -> torch.cuda.Stream:
    """PyTorch hands out 32 streams in turn, so asking anew in every run would soon give two purposes the same one."""
    return torch.cuda.Stream(device)
