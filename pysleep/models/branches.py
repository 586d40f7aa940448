"""Running the modalities' towers at the same time, since one tower's kernels are too small to fill a GPU."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import torch
from torch.utils._pytree import tree_leaves

from pysleep.devices import own_stream

T = TypeVar("T")


def side_by_side(function: Callable[..., T], arguments: Mapping[str, tuple[Any, ...]]) -> dict[str, T]:
    """`function(name, *its arguments)` for each name. In a CUDA graph each call is a branch of its own.

    The calls must share no weights, and must get all other tensors through their arguments.
    """
    on_gpu = not torch.compiler.is_compiling() and torch.cuda.is_initialized()
    if not (on_gpu and torch.cuda.is_current_stream_capturing()):  # launched one by one, the host is the limit
        return {name: function(name, *own) for name, own in arguments.items()}
    trunk, results = torch.cuda.current_stream(), {}
    branches = [own_stream(trunk.device, index) for index in range(len(arguments))]
    for branch, (name, own) in zip(branches, arguments.items(), strict=True):
        branch.wait_stream(trunk)
        with torch.cuda.stream(branch):
            results[name] = function(name, *own)
        _share(own, branch)
        _share(results[name], trunk)
    for branch in branches:
        trunk.wait_stream(branch)
    return results


def _share(tensors: Any, stream: torch.cuda.Stream) -> None:
    """Keep the allocator from reusing memory that another stream may still read, also in the backward pass."""
    for tensor in filter(torch.is_tensor, tree_leaves(tensors)):
        tensor.record_stream(stream)
