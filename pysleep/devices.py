"""Choosing a device and a precision."""

import os

import torch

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
