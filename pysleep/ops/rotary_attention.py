"""Self-attention with rotary positions."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from pysleep.errors import InputError

from .backend import INTERPRETED, autocast, check_tensor, contiguous, use_triton
from .blocked_attention import LONGEST_BLOCKED, blocked_attention
from .rotation import RotatedHeads, rotary_table, rotated_heads

OP = "rotary_attention"
LONGEST_FUSED = 256  # beyond this the products dominate, so "auto" rotates once and leaves them to PyTorch's kernels


def rotary_attention(qkv: Tensor, key_valid: Tensor | None = None, backend: str = "auto") -> Tensor:
    """Attend within each sequence: (B, T, 3, H, D) -> (B, T, H, D).

    Feature i of a query or key turns with feature i + D / 2, by its position times 10,000 ** (-2i / D).

    Args:
        qkv: Queries, keys and values, as one linear layer makes them.
        key_valid: (B, T) bool, with holes anywhere. A masked position keeps its place on the grid and its query still
            attends, but its key and value may hold anything. A sequence with no valid key gives zeros.
        backend: "triton", "torch", or "auto" for Triton on CUDA and torch elsewhere.
    """
    if qkv.ndim != 5 or qkv.shape[2] != 3 or qkv.shape[4] % 2 or not qkv.is_floating_point():
        raise InputError(
            f"{OP}: qkv is {qkv.dtype} of shape {tuple(qkv.shape)}; expected floating point (B, T, 3, H, D), D even"
        )
    check_tensor(OP, "key_valid", key_valid, qkv.shape[:2], qkv.device, boolean=True)
    qkv = autocast(qkv)

    triton = use_triton(OP, backend, qkv, _obstacle(qkv))
    if triton and (backend == "triton" or qkv.shape[1] <= LONGEST_FUSED):
        return _fused(qkv, key_valid)[0]
    if not torch.compiler.is_compiling():  # the compiler fuses the reference's rotation by itself
        if triton:
            return rotate_then_attend(qkv, key_valid)
        if qkv.is_cpu and qkv.dtype != torch.float64 and qkv.shape[1] <= LONGEST_BLOCKED and qkv.numel():
            return blocked_attention(qkv, key_valid)
    return reference(qkv, key_valid)


def reference(qkv: Tensor, key_valid: Tensor | None = None) -> Tensor:
    table = rotary_table(qkv.shape[1], qkv.shape[4], qkv.dtype, qkv.device)
    return _attend(*rotated_heads(qkv, table, key_valid), key_valid)


def rotate_then_attend(qkv: Tensor, key_valid: Tensor | None) -> Tensor:
    """The reference, with a kernel for its rotation."""
    q, k, v = RotatedHeads.apply(qkv, _kernel_table(qkv), contiguous(key_valid))
    return _attend(q, k, v, key_valid)


def _attend(q: Tensor, k: Tensor, v: Tensor, key_valid: Tensor | None) -> Tensor:
    # A sequence with no valid key attends to all of its values, which are zeros by now.
    allowed = None if key_valid is None else (key_valid | ~key_valid.any(1, keepdim=True))[:, None, None]
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    return functional.scaled_dot_product_attention(q, k, v, allowed).transpose(1, 2)


def _obstacle(qkv: Tensor) -> str | None:
    _, length, _, heads, size = qkv.shape
    if size > 128:
        return f"the head size is {size}, and the kernel takes up to 128"
    if length * 3 * heads * size >= 2**31:
        return "one sequence holds 2 ** 31 elements or more"
    if INTERPRETED and qkv.dtype == torch.bfloat16:
        return "Triton's interpreter multiplies bfloat16 wrongly"
    return None


def _kernel_table(qkv: Tensor) -> Tensor:
    """For bfloat16 too the table is float16, which holds three more bits of a cosine in the same bytes."""
    dtype = torch.float32 if qkv.dtype == torch.float32 else torch.float16
    return rotary_table(qkv.shape[1], qkv.shape[4], dtype, qkv.device)


@torch.library.custom_op("pysleep::rotary_attention", mutates_args=())
def _fused(qkv: Tensor, key_valid: Tensor | None) -> tuple[Tensor, Tensor]:
    from pysleep.kernels.rotary_attention import forward

    return forward(qkv.contiguous(), _kernel_table(qkv), contiguous(key_valid))


@_fused.register_fake
def _(qkv: Tensor, key_valid: Tensor | None) -> tuple[Tensor, Tensor]:
    from pysleep.kernels.rotary_attention import allocate_outputs

    return allocate_outputs(qkv)


@torch.library.custom_op("pysleep::rotary_attention_backward", mutates_args=())
def _fused_backward(grad_out: Tensor, qkv: Tensor, key_valid: Tensor | None, out: Tensor, log_sum: Tensor) -> Tensor:
    from pysleep.kernels.rotary_attention import backward

    return backward(grad_out.contiguous(), qkv.contiguous(), _kernel_table(qkv), contiguous(key_valid), out, log_sum)


@_fused_backward.register_fake
def _(grad_out: Tensor, qkv: Tensor, *others: Tensor | None) -> Tensor:
    return qkv.new_empty(qkv.shape)


def _save(ctx: Any, inputs: tuple, output: tuple) -> None:
    ctx.save_for_backward(*inputs, *output)
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)


def _differentiate(ctx: Any, grad_out: Tensor, _: None) -> tuple[Tensor | None, ...]:
    return _fused_backward(grad_out, *ctx.saved_tensors), None


_fused.register_autograd(_differentiate, setup_context=_save)
