"""InfoNCE with weighted negatives."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from pysleep.errors import InputError

from .backend import SHUT_OUT, at_least_float32, autocast, check_tensor, contiguous, is_mean, use_triton

OP = "weighted_info_nce"
WIDEST = 256
MOST_KEYS = 2_000_000  # more would outgrow a grid's second axis, and then the 32-bit offsets within a step


def weighted_info_nce(
    a: Tensor,
    b: Tensor,
    temperature: float,
    log_weight: Tensor | None = None,
    valid: Tensor | None = None,
    key_valid: Tensor | None = None,
    offset: int = 0,
    symmetric: bool = False,
    reduction: str = "mean",
    backend: str = "auto",
) -> Tensor:
    """Cross-entropy of picking each anchor's positive among the keys of its step, by cosine over temperature.

    An anchor counts if it and its positive are valid. Invalid rows may hold anything. With none counted the loss is
    zero. The result is float32. Under autocast the kernel takes `a` and `b` in the autocast dtype.

    Args:
        a: Anchors, (B, T, D).
        b: Keys, (K, T, D). The positive of anchor i is key `offset + i`.
        temperature: A positive number.
        log_weight: (B, K), added to the logits at every step; -inf deletes a negative. It gets no gradient.
        valid: (B, T) bool.
        key_valid: (K, T) bool. By default a positive is valid if its anchor is, and any other key is valid.
        offset: Where this rank's keys start among those of all ranks.
        symmetric: Average with the loss of `b` as anchors, which index the rows of `log_weight` too. Needs K = B.
        reduction: "sum" adds up the counted anchors' losses, so that ranks can divide by their joint count.
        backend: "triton", "torch", or "auto" for Triton on CUDA and torch elsewhere.
    """
    _check(a, b, temperature, log_weight, valid, key_valid, offset, symmetric)
    mean = is_mean(OP, reduction)
    if key_valid is None and valid is not None:
        after = b.shape[0] - offset - a.shape[0]
        key_valid = functional.pad(valid, (0, 0, offset, after), value=True) if offset or after else valid
    if log_weight is not None:
        log_weight = log_weight.detach()
    dtype = torch.promote_types(a.dtype, b.dtype)
    a, b = a.to(dtype), b.to(dtype)
    if use_triton(OP, backend, a, _obstacle(b)):
        # CUDA's autocast leaves sums and norms in float32, whose kernel is many times slower.
        a, b = autocast(a), autocast(b)
        return _fused(a, b, log_weight, valid, key_valid, float(temperature), offset, symmetric, mean)[0]
    with torch.autocast(a.device.type, enabled=False):  # a low temperature magnifies any rounding of the cosines
        return reference(a, b, log_weight, valid, key_valid, temperature, offset, symmetric, mean)


def reference(
    a: Tensor,
    b: Tensor,
    log_weight: Tensor | None,
    valid: Tensor | None,
    key_valid: Tensor | None,
    temperature: float,
    offset: int,
    symmetric: bool,
    mean: bool,
) -> Tensor:
    (a, valid), (b, key_valid) = _normalised(a, valid, 1 / temperature), _normalised(b, key_valid, 1)
    counted = valid & key_valid[:, offset : offset + a.shape[1]]

    def one_way(logits: Tensor, usable: Tensor) -> Tensor:
        bias = torch.where(usable[:, None], 0.0, SHUT_OUT)
        if log_weight is not None:
            bias = bias + at_least_float32(log_weight).clamp(min=SHUT_OUT)
        chosen = (logits + bias.to(a.dtype)).log_softmax(-1).diagonal(offset, 1, 2)
        return -chosen.where(counted, 0).sum()

    logits = a @ b.mT  # (T, B, K)
    total = one_way(logits, key_valid)
    if symmetric:
        total = (total + one_way(logits.mT, valid)) / 2
    return total / counted.sum().clamp(min=1) if mean else total


def _normalised(x: Tensor, valid: Tensor | None, length: float) -> tuple[Tensor, Tensor]:
    """Vectors of this length, zero where invalid, and their validity, both with the step first."""
    if valid is None:
        valid = x.new_ones(x.shape[:2], dtype=torch.bool)
    else:
        x = x.where(valid[..., None], 0)
    x = at_least_float32(x)
    factor = length / torch.linalg.vector_norm(x, dim=-1, keepdim=True).clamp(min=1e-12)  # normalize, in fewer passes
    return (x * factor).transpose(0, 1), valid.T


def _check(
    a: Tensor,
    b: Tensor,
    temperature: float,
    log_weight: Tensor | None,
    valid: Tensor | None,
    key_valid: Tensor | None,
    offset: int,
    symmetric: bool,
) -> None:
    if a.ndim != 3 or b.ndim != 3 or not a.is_floating_point():
        raise InputError(
            f"{OP}: a is {a.dtype} of shape {tuple(a.shape)} and b has shape {tuple(b.shape)}; "
            "expected floating point (B, T, D) and (K, T, D)"
        )
    rows, keys = a.shape[0], b.shape[0]
    check_tensor(OP, "b", b, (keys, *a.shape[1:]), a.device)
    check_tensor(OP, "log_weight", log_weight, (rows, keys), a.device)
    check_tensor(OP, "valid", valid, a.shape[:2], a.device, boolean=True)
    check_tensor(OP, "key_valid", key_valid, b.shape[:2], a.device, boolean=True)
    if isinstance(temperature, Tensor) or not temperature > 0:
        raise InputError(f"{OP}: temperature is {temperature!r}; expected a plain number above zero")
    if not 0 <= offset <= keys - rows:
        raise InputError(f"{OP}: offset is {offset}, so some of the {rows} anchors have no positive in {keys} keys")
    if symmetric and keys != rows:
        raise InputError(f"{OP}: symmetric needs as many keys as anchors; there are {keys} and {rows}")


def _obstacle(b: Tensor) -> str | None:
    keys, _, size = b.shape
    if size > WIDEST:
        return f"the embedding size is {size}, and the kernel takes up to {WIDEST}"
    if keys > MOST_KEYS:
        return f"there are {keys} keys, and the kernel takes up to {MOST_KEYS}"
    return None


@torch.library.custom_op("pysleep::weighted_info_nce", mutates_args=())
def _fused(
    a: Tensor,
    b: Tensor,
    log_weight: Tensor | None,
    valid: Tensor | None,
    key_valid: Tensor | None,
    temperature: float,
    offset: int,
    symmetric: bool,
    mean: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    from pysleep.kernels.weighted_info_nce.forward import forward

    optional = contiguous(log_weight), contiguous(valid), contiguous(key_valid)
    loss, saved = forward(a.contiguous(), b.contiguous(), *optional, temperature, offset, symmetric, mean)
    return loss, *saved


@_fused.register_fake
def _(a: Tensor, b: Tensor, log_weight: Tensor | None, *others: Any) -> tuple[Tensor, ...]:
    from pysleep.kernels.weighted_info_nce.layout import allocate_outputs

    loss, saved = allocate_outputs(a, b, log_weight is not None)
    return loss, *saved


@torch.library.custom_op("pysleep::weighted_info_nce_backward", mutates_args=())
def _fused_backward(
    grad_loss: Tensor,
    saved: list[Tensor],
    a_shape: list[int],
    b_shape: list[int],
    dtype: torch.dtype,
    temperature: float,
    offset: int,
    symmetric: bool,
) -> tuple[Tensor, Tensor]:
    from pysleep.kernels.weighted_info_nce.backward import backward
    from pysleep.kernels.weighted_info_nce.layout import Saved

    grads = _allocate_gradients(grad_loss, saved, a_shape, b_shape, dtype)
    backward(grad_loss, Saved(*saved), *grads, temperature, offset, symmetric)
    return grads


def _allocate_gradients(
    grad_loss: Tensor, saved: list[Tensor], a_shape: list[int], b_shape: list[int], dtype: torch.dtype, *others: Any
) -> tuple[Tensor, Tensor]:
    return grad_loss.new_empty(a_shape, dtype=dtype), grad_loss.new_empty(b_shape, dtype=dtype)


def _save(ctx: Any, inputs: tuple, output: tuple) -> None:
    a, b, _, _, _, temperature, offset, symmetric, _ = inputs
    ctx.settings = list(a.shape), list(b.shape), a.dtype, temperature, offset, symmetric
    ctx.save_for_backward(*output[1:])
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)


def _differentiate(ctx: Any, grad_loss: Tensor, *_: None) -> tuple[Tensor | None, ...]:
    return *_fused_backward(grad_loss, list(ctx.saved_tensors), *ctx.settings), *[None] * 7


_fused_backward.register_fake(_allocate_gradients)
_fused.register_autograd(_differentiate, setup_context=_save)
