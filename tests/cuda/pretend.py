"""A pretend H100. Its tensors say that they are on CUDA, so they take a GPU's branches and CUDA's autocast rules, and
hold their values on the CPU. It refuses to mix devices, and keeps a diary of operations and of waits.

It needs a process of its own, with pretend.cpp loaded first. test_path.py starts one.
"""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

from pysleep.ops.rotary_attention import reference as attend
from pysleep.training import loop, prefetch

GPU = torch.device("cuda", 0)
aten = torch.ops.aten
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        with torch.inference_mode(values.is_inference()):
            layout = values.shape, values.stride(), values.storage_offset()
            tensor = cls._make_wrapper_subclass(cls, *layout, dtype=values.dtype, device=GPU)
        tensor.held = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        raise AssertionError(f"{op} ran outside the pretend machine")

    def __repr__(self):
        return f"OnGpu{tuple(self.shape)}"

    def tolist(self):
        return self.cpu().tolist()


class Entry(NamedTuple):
    op: str
    arguments: list  # flattened, with each tensor as its (shape, dtype)
    waits: bool


class Machine(TorchDispatchMode):
    holder = torch.device("cpu")  # of the values

    def __init__(self):
        super().__init__()
        self.diary = []

    @contextmanager
    def watching(self):
        self.diary = []
        yield self.diary
        self.diary = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if op.namespace == "aten" and op.has_kernel_for_dispatch_key("CompositeImplicitAutograd"):  # inference mode
            with self:
                return op._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
        leaves = tree_leaves((args, kwargs))
        from_gpu = any(isinstance(leaf, OnGpu) for leaf in leaves)
        to_gpu = kwargs["device"].type == "cuda" if kwargs.get("device") else from_gpu
        if not (from_gpu or to_gpu):
            pinned = kwargs.pop("pin_memory", False)
            return pin(op(*args, **kwargs)) if pinned else op(*args, **kwargs)

        described = [(tuple(leaf.shape), leaf.dtype) if torch.is_tensor(leaf) else leaf for leaf in leaves]
        self.diary.append(Entry(str(op.overloadpacket), described, waits(op, args, kwargs, to_gpu)))
        held_args, held_kwargs = tree_map_only(OnGpu, lambda tensor: tensor.held, (args, kwargs))
        if kwargs.get("device"):
            held_kwargs["device"] = self.holder if to_gpu else torch.device("cpu")
        result = compute(op, held_args, held_kwargs)
        if op is aten.copy_.default or not to_gpu:
            return args[0] if op is aten.copy_.default else result
        result = tree_map_only(torch.Tensor, OnGpu, result)
        return return_and_correct_aliasing(op, args, kwargs, result) if from_gpu and result is not None else result


def pin(tensor):
    tensor.untyped_storage().is_pinned_here = True
    return tensor


def waits(op, args, kwargs, to_gpu):
    """Whether the host must wait for the GPU. Raises where a GPU would refuse the operands."""
    on_host = [leaf for leaf in tree_leaves((args, kwargs)) if torch.is_tensor(leaf) and not isinstance(leaf, OnGpu)]
    if op.overloadpacket in (aten._to_copy, aten.copy_) and (on_host or not to_gpu):
        uploads = to_gpu and (op is not aten.copy_.default or isinstance(args[0], OnGpu))
        non_blocking = kwargs.get("non_blocking") or args[2:] == (True,)
        return not (uploads and non_blocking and hasattr(on_host[0].untyped_storage(), "is_pinned_here"))
    if op.overloadpacket in INDEXING and isinstance(args[0], OnGpu):
        indices = [index for index in args[1] if index is not None]
        return any(index.dtype == torch.bool or not isinstance(index, OnGpu) for index in indices)
    if any(tensor.ndim for tensor in on_host):
        raise RuntimeError(f"{op} mixes devices")
    return bool({torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(op.tags))


def compute(op, args, kwargs):
    """The kernels have tests of their own. Here attention is its reference, and the other fused ops give zeros."""
    if op.namespace != "pysleep":
        return op(*args, **kwargs)
    shapes = op(*tree_map_only(torch.Tensor, lambda tensor: tensor.to("meta"), args))
    result = tree_map_only(torch.Tensor, lambda tensor: torch.zeros_like(tensor, device=args[0].device), shapes)
    if op is torch.ops.pysleep.rotary_attention.default:
        result[0].copy_(attend(*args))
    return result


@contextmanager
def pretend_h100():
    ctypes.CDLL(None).plug_in()
    card = SimpleNamespace(major=9, minor=0, total_memory=80e9)
    cuda = {
        "is_available": lambda: True,
        "is_bf16_supported": lambda *_, **__: True,
        "is_current_stream_capturing": lambda: False,
        "device_count": lambda: 1,
        "get_device_properties": lambda *_: card,
        "get_device_capability": lambda *_: (card.major, card.minor),
        "default_generators": [torch.default_generator],
        "device": lambda _: nullcontext(),
        "stream": lambda _: nullcontext(),
    }
    idle = ["_lazy_init", "Stream", "current_stream", "get_rng_state", "set_rng_state"]
    torch._C._set_only_lift_cpu_tensors(True)  # or torch.tensor(..., device=) would copy unseen
    torch.__future__.set_swap_module_params_on_conversion(True)  # or a moved weight would keep its class
    with (
        mock.patch.multiple(torch.cuda, **cuda, **dict.fromkeys(idle, mock.DEFAULT)),
        mock.patch.multiple(OnGpu, record_stream=mock.DEFAULT),
        mock.patch.object(torch.Tensor, "pin_memory", pin),
        mock.patch.object(prefetch, "ThreadPoolExecutor", partial(ThreadPoolExecutor, initializer=_join_machine)),
        mock.patch.object(loop, "require_correct_kernels"),
        mock.patch("pysleep.inference.model.require_correct_kernels"),
        torch.autograd.set_multithreading_enabled(False),
        Machine() as machine,
    ):
        yield machine


def _join_machine():
    Machine().__enter__()  # modes belong to a thread, and the loader's waits are its own
