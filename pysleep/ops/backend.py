"""What the ops share: choosing between a kernel and its torch reference, and checking arguments."""

import os
from importlib.util import find_spec

import torch
from torch import Tensor

from pysleep.errors import InputError

HAS_TRITON = find_spec("triton") is not None
INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
SHUT_OUT = -1e30  # added to the logit of an invalid key; with -inf, a row with no valid key would give NaN
KERNEL_DTYPES = (torch.float32, torch.float16, torch.bfloat16)


def device_obstacle(device: torch.device) -> str | None:
    """Why the kernels cannot run on this device, if they cannot."""
    if not HAS_TRITON:
        return "Triton is not installed"
    if device.type == "cpu" and INTERPRETED:
        return None
    if device.type != "cuda":
        return f"the tensors are on {device.type}, and the kernels need CUDA (or TRITON_INTERPRET=1 on the CPU)"
    if torch.version.hip or torch.cuda.get_device_properties(device).major < 8:  # the form that the compiler can fold
        return "the kernels need an NVIDIA GPU of compute capability 8.0 or later"
    return None


def use_triton(op: str, backend: str, tensor: Tensor, obstacle: str | None = None) -> bool:
    """Whether to run the kernel. With an obstacle, "auto" takes the reference and "triton" is an error."""
    if backend not in ("auto", "triton", "torch"):
        raise InputError(f"{op}: backend is {backend!r}; choose 'auto', 'triton' or 'torch'")
    if backend == "torch" or (backend == "auto" and (INTERPRETED or not tensor.is_cuda)):
        return False
    if tensor.dtype not in KERNEL_DTYPES:
        obstacle = f"the dtype is {tensor.dtype}, and the kernel takes float32, float16 or bfloat16"
    obstacle = obstacle or device_obstacle(tensor.device)
    if obstacle and backend == "triton":
        raise InputError(f"{op}: backend='triton' cannot be used: {obstacle}")
    return obstacle is None and tensor.numel() > 0


def autocast(tensor: Tensor) -> Tensor:
    """In the dtype that autocast gives a matrix product, if it is on."""
    if torch.is_autocast_enabled(tensor.device.type) and tensor.dtype != torch.float64:
        return tensor.to(torch.get_autocast_dtype(tensor.device.type))
    return tensor


def is_mean(op: str, reduction: str) -> bool:
    if reduction not in ("mean", "sum"):
        raise InputError(f"{op}: reduction is {reduction!r}; choose 'mean' or 'sum'")
    return reduction == "mean"


def check_tensor(
    op: str, name: str, tensor: Tensor | None, shape: tuple[int, ...], device: torch.device, boolean: bool = False
) -> None:
    """Kernels index raw memory, so nothing is broadcast: an optional tensor is absent or exactly as expected."""
    if tensor is None:
        return
    if tensor.shape != shape:
        raise InputError(f"{op}: {name} has shape {tuple(tensor.shape)}; expected {tuple(shape)}")
    if not (tensor.dtype == torch.bool if boolean else tensor.is_floating_point()):
        raise InputError(f"{op}: {name} has dtype {tensor.dtype}; expected {'bool' if boolean else 'floating point'}")
    if tensor.device != device:
        raise InputError(f"{op}: {name} is on {tensor.device}, and the other tensors are on {device}")


def contiguous(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.contiguous()


def at_least_float32(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))
