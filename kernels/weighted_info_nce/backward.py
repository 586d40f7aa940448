"""The gradients of both sides in one launch, from logits that are computed again."""

import triton
import triton.language as tl
from torch import Tensor

from ..launching import launch
from ..tiles import LOG2_E, dot, load_once
from .layout import Saved, input_tile, load_weights, padded_sizes, tilings, unit_tile

HEADROOM = tl.constexpr(14)  # probabilities are scaled by 2 ** HEADROOM, to keep small ones from vanishing in float16


@triton.jit(do_not_specialize=["offset", "a_count", "b_count", "length"])
def _backward_kernel(
    grad_loss: tl.tensor,
    share: tl.tensor,
    units: tl.tensor,
    weights: tl.tensor,
    bias: tl.tensor,
    inverse_norm: tl.tensor,
    log_scale: tl.tensor,
    miss: tl.tensor,
    grad_a: tl.tensor,
    grad_b: tl.tensor,
    scale: tl.tensor,
    offset: tl.tensor,
    a_count: tl.tensor,
    b_count: tl.tensor,
    length: tl.tensor,
    A_ROWS: tl.constexpr,
    B_ROWS: tl.constexpr,
    SIZE: tl.constexpr,
    WIDTH: tl.constexpr,
    OWN: tl.constexpr,
    STEP: tl.constexpr,
    A_STEPS: tl.constexpr,
    B_STEPS: tl.constexpr,
    SYMMETRIC: tl.constexpr,
) -> None:
    """The gradient of a block of rows of `a` or of `b`, through the normalisation."""
    a_blocks = (a_count + OWN - 1) // OWN
    blocks = a_blocks + (b_count + OWN - 1) // OWN
    t = (tl.program_id(0) // blocks).to(tl.int64)
    block = tl.program_id(0) % blocks
    in_a = block < a_blocks
    rows = tl.where(in_a, block, block - a_blocks) * OWN + tl.arange(0, OWN)
    own_side = t * (A_ROWS + B_ROWS) + tl.where(in_a, 0, A_ROWS)
    other_side = t * (A_ROWS + B_ROWS) + tl.where(in_a, A_ROWS, 0)
    own = tl.load(units + own_side * WIDTH + unit_tile(rows, WIDTH))  # (OWN, WIDTH)

    # A probability is 2 ** (logit + the anchor's log_scale + the key's bias). Rows of b are keys first of all.
    anchored = True if SYMMETRIC else in_a
    own_term = tl.load((log_scale if anchored else bias) + own_side + rows) + HEADROOM
    other_terms = (bias if anchored else log_scale) + other_side
    partners = rows + tl.where(in_a, offset, -offset)
    positive = tl.load(miss + own_side + rows) * -(2.0**HEADROOM)
    if SYMMETRIC:
        own_bias = tl.load(bias + own_side + rows) + HEADROOM

    pull = tl.full([OWN, WIDTH], 0, tl.float32)
    for step in range(A_STEPS if A_STEPS == B_STEPS else tl.where(in_a, B_STEPS, A_STEPS)):
        columns = step * STEP + tl.arange(0, STEP)
        other = tl.load(units + other_side * WIDTH + unit_tile(columns, WIDTH))
        cosines = dot(own, other.T)  # (OWN, STEP)
        logs = cosines * scale + own_term[:, None] + load_once(tl.load(other_terms + columns))[None, :]
        if weights is not None:
            matrix = weights + tl.where(anchored, 0, A_ROWS * B_ROWS)
            logs += load_weights(matrix, rows[:, None], columns[None, :], tl.where(anchored, B_ROWS, A_ROWS))
        grad_logits = tl.exp2(logs)
        if SYMMETRIC:  # the same cosines again, with the other side as anchors
            logs = cosines * scale + own_bias[:, None] + load_once(tl.load(log_scale + other_side + columns))[None, :]
            if weights is not None:
                logs += load_weights(weights + A_ROWS * B_ROWS, rows[:, None], columns[None, :], A_ROWS)
            grad_logits += tl.exp2(logs)
        grad_logits = tl.where(partners[:, None] == columns[None, :], positive[:, None], grad_logits)
        pull = dot(grad_logits.to(other.dtype), other, pull)

    unit = own.to(tl.float32)
    slope = tl.load(grad_loss) * tl.load(share) * scale / (LOG2_E * 2.0**HEADROOM * (2 if SYMMETRIC else 1))
    slopes = tl.load(inverse_norm + own_side + rows) * slope
    gradient = (pull - unit * tl.sum(pull * unit, 1)[:, None]) * slopes[:, None]
    offsets, mask = input_tile(rows, rows < tl.where(in_a, a_count, b_count), t, length, SIZE, WIDTH)
    tl.store((grad_a if in_a else grad_b) + offsets, gradient.to(grad_a.dtype.element_ty), mask)


def backward(
    grad_loss: Tensor, saved: Saved, grad_a: Tensor, grad_b: Tensor, temperature: float, offset: int, symmetric: bool
) -> None:
    """Fill `grad_a` and `grad_b`."""
    (a_count, length, size), b_count = grad_a.shape, grad_b.shape[0]
    share, units, weights, *per_row = saved
    tiling = tilings(grad_b).backward
    blocks = triton.cdiv(a_count, tiling.own) + triton.cdiv(b_count, tiling.own)
    launch(
        _backward_kernel,
        (length * blocks,),
        grad_loss,
        share,
        units,
        weights if weights.numel() else None,
        *per_row,
        grad_a,
        grad_b,
        LOG2_E.value / temperature,
        offset,
        a_count,
        b_count,
        length,
        SIZE=size,
        OWN=tiling.own,
        STEP=tiling.step,
        SYMMETRIC=symmetric,
        A_STEPS=triton.cdiv(a_count, tiling.step),
        B_STEPS=triton.cdiv(b_count, tiling.step),
        num_warps=tiling.warps,
        num_stages=tiling.stages,
        **padded_sizes(grad_a, grad_b),
    )
