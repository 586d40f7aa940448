"""Mean absolute error over the masked positions."""

from typing import Any

import torch
from torch import Tensor

from pysleep.errors import InputError

from .backend import KERNEL_DTYPES, at_least_float32, check_tensor, is_mean, use_triton

OP = "masked_l1"


def masked_l1(
    prediction: Tensor, target: Tensor, mask: Tensor, backend: str = "auto", reduction: str = "mean"
) -> Tensor:
    """The mean of |prediction - target| over masked positions and features, in float32; zero if none is masked.

    Args:
        prediction: (..., F), with any leading dimensions.
        target: The same shape. It gets a gradient only if it requires one.
        mask: (...) bool. Positions where it is false may hold anything.
        backend: "triton", "torch", or "auto" for Triton on CUDA and torch elsewhere.
        reduction: "sum" adds up the positions' means, so that ranks can divide by their joint count.
    """
    if prediction.ndim == 0 or prediction.shape[-1] == 0 or not prediction.is_floating_point():
        raise InputError(
            f"{OP}: prediction is {prediction.dtype} of shape {tuple(prediction.shape)}; "
            "expected floating point (..., features)"
        )
    check_tensor(OP, "target", target, prediction.shape, prediction.device)
    check_tensor(OP, "mask", mask, prediction.shape[:-1], prediction.device, boolean=True)
    mean = is_mean(OP, reduction)
    if use_triton(OP, backend, prediction if target.dtype in KERNEL_DTYPES else target):
        width = prediction.shape[-1]
        return _fused(prediction.reshape(-1, width), target.reshape(-1, width), mask.reshape(-1), mean)[0]
    return reference(prediction, target, mask, mean)


def reference(prediction: Tensor, target: Tensor, mask: Tensor, mean: bool = True) -> Tensor:
    # Masking the rows' sums saves two passes. An unmasked NaN still gets no gradient, as torch's sign of it is 0.
    errors = (at_least_float32(prediction) - target).abs().sum(-1)
    total = errors.where(mask, 0).sum() / prediction.shape[-1]
    return total / mask.sum().clamp(min=1) if mean else total


@torch.library.custom_op("pysleep::masked_l1", mutates_args=())
def _fused(prediction: Tensor, target: Tensor, mask: Tensor, mean: bool) -> tuple[Tensor, Tensor, Tensor]:
    from pysleep.kernels.masked_l1 import forward

    return forward(prediction.contiguous(), target.contiguous(), mask.contiguous(), mean)


@_fused.register_fake
def _(prediction: Tensor, target: Tensor, mask: Tensor, mean: bool) -> tuple[Tensor, Tensor, Tensor]:
    from pysleep.kernels.masked_l1 import allocate_outputs

    return allocate_outputs(prediction)


@torch.library.custom_op("pysleep::masked_l1_backward", mutates_args=())
def _fused_backward(grad_loss: Tensor, share: Tensor, mask: Tensor, signs: Tensor, dtype: torch.dtype) -> Tensor:
    from pysleep.kernels.masked_l1 import backward

    return backward(grad_loss, share, mask.contiguous(), signs, dtype)


@_fused_backward.register_fake
def _(grad_loss: Tensor, share: Tensor, mask: Tensor, signs: Tensor, dtype: torch.dtype) -> Tensor:
    return signs.new_empty(signs.shape, dtype=dtype)


def _save(ctx: Any, inputs: tuple, output: tuple) -> None:
    (prediction, target, mask, _), (_, share, signs) = inputs, output
    ctx.save_for_backward(share, mask, signs)
    ctx.dtypes = prediction.dtype, target.dtype
    ctx.mark_non_differentiable(share)
    ctx.set_materialize_grads(False)


def _differentiate(ctx: Any, grad_loss: Tensor, *_: None) -> tuple[Tensor | None, ...]:
    wants_prediction, wants_target = ctx.needs_input_grad[:2]
    grad_prediction = _fused_backward(grad_loss, *ctx.saved_tensors, ctx.dtypes[0]) if wants_prediction else None
    grad_target = _fused_backward(-grad_loss, *ctx.saved_tensors, ctx.dtypes[1]) if wants_target else None
    return grad_prediction, grad_target, None, None


_fused.register_autograd(_differentiate, setup_context=_save)
