"""InfoNCE that never stores its logits.

The rows of `a`, then those of `b`, are normalised once into `units`: (T, ROWS, WIDTH), each side padded with zeros,
so that the inner loops load whole tiles with no masks. `bias`, `log_sum` and the like are (T, ROWS) in the same order.
Half-precision units are float16 whatever the input, since a unit vector has no use for bfloat16's range.

The loops sum over negatives only. The positive joins afterwards, so a loss near zero keeps its digits.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from .reduction import reduce
from .tiles import LOG2_E, LOWEST, Launch, Tiling, dot, padded_width

PADDING = 128  # each side's rows are padded to a multiple of the largest tile
ROWS_PER_PROGRAM = 32  # in the kernels that only stream rows
BUSY_PROGRAMS = 512  # with fewer programs than this, the forward pass also splits its loop among several
MAX_SPLITS = 8
SMALLEST_NORM = tl.constexpr(1e-12)  # as in torch.nn.functional.normalize
HEADROOM = tl.constexpr(14)  # probabilities are scaled by 2 ** HEADROOM, to keep small ones from vanishing in float16


class Saved(NamedTuple):
    """What the backward pass needs."""

    share: Tensor  # of the loss that each counted anchor has
    units: Tensor
    weights: Tensor  # log_weight, padded; empty if there is none
    bias: Tensor  # 0 for a valid row, else -inf
    inverse_norm: Tensor  # 0 for an invalid row
    log_sum: Tensor  # base 2, over all of an anchor's keys; inf for a row that is not a counted anchor
    miss: Tensor  # the probability that the row's pair gives to negatives, summed over the directions


def choose_launch(rows: int, size: int, dtype: torch.dtype) -> Launch:
    """The launch table, by the larger side's rows."""
    if dtype == torch.float32 or size > 128:
        return Launch(Tiling(32, 32, 4), Tiling(32, 16, 4))
    if rows <= 1024:
        return Launch(Tiling(64, 64, 4, 2), Tiling(64, 64, 4, 2))
    return Launch(Tiling(128, 64, 8, 3), Tiling(64, 64, 4, 3))


@triton.jit
def _tile(rows: tl.tensor, WIDTH: tl.constexpr) -> tl.tensor:
    return rows[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]


@triton.jit
def _input_tile(
    rows: tl.tensor, wanted: tl.tensor, t: tl.tensor, length: tl.tensor, SIZE: tl.constexpr, WIDTH: tl.constexpr
) -> tuple:
    """Offsets and mask of some rows at step `t` in a (rows, T, SIZE) tensor."""
    columns = tl.arange(0, WIDTH)[None, :]
    return (rows.to(tl.int64) * length + t)[:, None] * SIZE + columns, wanted[:, None] & (columns < SIZE)


@triton.jit
def _weights(weights: tl.tensor, anchors: tl.tensor, keys: tl.tensor, B_ROWS: tl.constexpr) -> tl.tensor:
    return tl.load(weights + anchors.to(tl.int64) * B_ROWS + keys).to(tl.float32) * LOG2_E


@triton.jit(do_not_specialize=["a_count", "b_count", "length"])
def _normalise_kernel(
    a: tl.tensor,
    b: tl.tensor,
    a_valid: tl.tensor,
    b_valid: tl.tensor,
    units: tl.tensor,
    bias: tl.tensor,
    inverse_norm: tl.tensor,
    log_sum: tl.tensor,
    miss: tl.tensor,
    a_count: tl.tensor,
    b_count: tl.tensor,
    length: tl.tensor,
    A_ROWS: tl.constexpr,
    B_ROWS: tl.constexpr,
    SIZE: tl.constexpr,
    WIDTH: tl.constexpr,
    OWN: tl.constexpr,
) -> None:
    t = tl.program_id(0) % length
    start = tl.program_id(0) // length * OWN
    places = t.to(tl.int64) * (A_ROWS + B_ROWS) + start + tl.arange(0, OWN)
    in_a = start < A_ROWS
    rows = tl.where(in_a, start, start - A_ROWS) + tl.arange(0, OWN)
    valid = rows < tl.where(in_a, a_count, b_count)
    if a_valid is not None:
        valid &= tl.load(a_valid + rows * length + t, mask=valid & in_a, other=1) != 0
    if b_valid is not None:
        valid &= tl.load(b_valid + rows * length + t, mask=valid & ~in_a, other=1) != 0
    offsets, mask = _input_tile(rows, valid, t, length, SIZE, WIDTH)
    x = tl.load((a if in_a else b) + offsets, mask, other=0.0).to(tl.float32)  # (OWN, WIDTH)

    inverse = tl.where(valid, 1 / tl.maximum(tl.sqrt(tl.sum(x * x, 1)), SMALLEST_NORM), 0.0)
    tl.store(units + _tile(places, WIDTH), (x * inverse[:, None]).to(units.dtype.element_ty))
    tl.store(bias + places, tl.where(valid, 0.0, float("-inf")))
    tl.store(inverse_norm + places, inverse)
    tl.store(log_sum + places, float("inf"))
    tl.store(miss + places, 0.0)


@triton.jit(do_not_specialize=["offset"])
def _negatives_kernel(
    units: tl.tensor,
    weights: tl.tensor,
    bias: tl.tensor,
    pieces: tl.tensor,
    scale: tl.tensor,
    offset: tl.tensor,
    A_ROWS: tl.constexpr,
    B_ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
    OWN: tl.constexpr,
    BLOCKS: tl.constexpr,
    STEP: tl.constexpr,
    STEPS: tl.constexpr,
) -> None:
    """The log-sum of a block of anchors over one split of their negatives. Grid: (T x blocks, splits, directions)."""
    t = (tl.program_id(0) // BLOCKS).to(tl.int64)
    split, direction = tl.program_id(1), tl.program_id(2)
    anchors = tl.program_id(0) % BLOCKS * OWN + tl.arange(0, OWN)
    own_side = t * (A_ROWS + B_ROWS) + direction * A_ROWS
    other_side = t * (A_ROWS + B_ROWS) + (1 - direction) * A_ROWS
    own = tl.load(units + own_side * WIDTH + _tile(anchors, WIDTH))  # (OWN, WIDTH)

    peak = tl.full([OWN], LOWEST, tl.float32)
    total = tl.full([OWN], 0, tl.float32)
    for step in range(STEPS):
        start = (split * STEPS + step) * STEP
        keys = tl.minimum(start // STEP, B_ROWS // STEP - 1) * STEP + tl.arange(0, STEP)
        other = tl.load(units + other_side * WIDTH + _tile(keys, WIDTH))
        # The last split may run past the end. It then reads the last tile again, with every key shut out.
        key_bias = tl.load(bias + other_side + keys) + tl.where(start < B_ROWS, 0.0, float("-inf"))
        logits = dot(own, other.T) * scale + key_bias[None, :]  # (OWN, STEP)
        if weights is not None:
            logits += _weights(weights, anchors[:, None], keys[None, :], B_ROWS)
        logits = tl.where(anchors[:, None] + offset == keys[None, :], float("-inf"), logits)
        new_peak = tl.maximum(peak, tl.max(logits, 1))
        total = total * tl.exp2(peak - new_peak) + tl.sum(tl.exp2(logits - new_peak[:, None]), 1)
        peak = new_peak
    piece = (t * tl.num_programs(2) + direction) * tl.num_programs(1) + split
    tl.store(pieces + piece * A_ROWS + anchors, peak + tl.log2(tl.where(total == 0, 1.0, total)))


@triton.jit
def _softplus(x: tl.tensor) -> tl.tensor:
    """log2(1 + 2 ** x), accurate where 1 + 2 ** x rounds to 1."""
    small = tl.exp2(-tl.abs(x))
    series = small * (1 - small * (1 / 2 - small * (1 / 3 - small / 4))) * LOG2_E
    return tl.maximum(x, 0.0) + tl.where(small < 0.03, series, tl.log2(1 + small))


@triton.jit(do_not_specialize=["offset", "a_count"])
def _positives_kernel(
    units: tl.tensor,
    weights: tl.tensor,
    bias: tl.tensor,
    pieces: tl.tensor,
    log_sum: tl.tensor,
    miss: tl.tensor,
    partials: tl.tensor,
    scale: tl.tensor,
    offset: tl.tensor,
    a_count: tl.tensor,
    A_ROWS: tl.constexpr,
    B_ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
    OWN: tl.constexpr,
    SPLITS: tl.constexpr,
    DIRECTIONS: tl.constexpr,
) -> None:
    """Join the splits and the positive into each anchor's loss."""
    t = (tl.program_id(0) // (A_ROWS // OWN)).to(tl.int64)
    anchors = tl.program_id(0) % (A_ROWS // OWN) * OWN + tl.arange(0, OWN)
    present = anchors < a_count
    keys = tl.where(present, anchors + offset, 0)
    in_a = t * (A_ROWS + B_ROWS) + anchors
    in_b = t * (A_ROWS + B_ROWS) + A_ROWS + keys
    counted = (tl.load(bias + in_a) == 0) & (tl.load(bias + in_b) == 0)
    products = tl.load(units + _tile(in_a, WIDTH)).to(tl.float32) * tl.load(units + _tile(in_b, WIDTH)).to(tl.float32)
    positive = tl.sum(products, 1) * scale
    if weights is not None:
        positive += _weights(weights, anchors, keys, B_ROWS)
    positive = tl.where(counted, positive, 0.0)

    loss = tl.full([OWN], 0, tl.float32)
    missed = tl.full([OWN], 0, tl.float32)
    for direction in tl.static_range(DIRECTIONS):
        piece = (t * DIRECTIONS + direction) * SPLITS + tl.arange(0, SPLITS)
        logs = tl.load(pieces + piece[None, :] * A_ROWS + anchors[:, None], counted[:, None], other=LOWEST)
        peak = tl.max(logs, 1)
        negatives = peak + tl.log2(tl.sum(tl.exp2(logs - peak[:, None]), 1))
        surprise = _softplus(negatives - positive)
        loss += surprise
        missed += tl.exp2(-_softplus(positive - negatives))
        tl.store(log_sum + (in_b if direction else in_a), positive + surprise, mask=counted)
    tl.store(miss + in_a, missed, mask=counted)
    tl.store(miss + in_b, missed, mask=counted)
    tl.store(partials + tl.program_id(0), tl.sum(loss) / (LOG2_E * DIRECTIONS))
    tl.store(partials + tl.num_programs(0) + tl.program_id(0), tl.sum(counted.to(tl.float32)))


@triton.jit
def _pull(
    own: tl.tensor,
    rows: tl.tensor,
    own_side: tl.tensor,
    other_side: tl.tensor,
    offset: tl.tensor,
    tensors: tuple,
    scale: tl.tensor,
    AS_ANCHORS: tl.constexpr,
    AS_KEYS: tl.constexpr,
    B_ROWS: tl.constexpr,
    STEP: tl.constexpr,
    STEPS: tl.constexpr,
    weights: tl.tensor,
) -> tl.tensor:
    """The other side's units, summed with the gradients of the logits that they share with these rows."""
    units, bias, log_sum, miss = tensors
    WIDTH: tl.constexpr = own.shape[1]
    own_bias = tl.load(bias + own_side + rows) + HEADROOM
    own_norm = tl.load(log_sum + own_side + rows) - HEADROOM
    positive = tl.load(miss + own_side + rows) * -(2.0**HEADROOM)
    pull = tl.full(own.shape, 0, tl.float32)
    for step in range(STEPS):
        columns = step * STEP + tl.arange(0, STEP)
        other = tl.load(units + other_side * WIDTH + _tile(columns, WIDTH))
        cosines = dot(own, other.T)  # (OWN, STEP); one product serves both directions
        if AS_ANCHORS:
            logits = cosines * scale - own_norm[:, None] + tl.load(bias + other_side + columns)[None, :]
            if weights is not None:
                logits += _weights(weights, rows[:, None], columns[None, :], B_ROWS)
            grad_logits = tl.exp2(logits)
        if AS_KEYS:
            logits = cosines * scale + own_bias[:, None] - tl.load(log_sum + other_side + columns)[None, :]
            if weights is not None:
                logits += _weights(weights, columns[None, :], rows[:, None], B_ROWS)
            grad_logits = grad_logits + tl.exp2(logits) if AS_ANCHORS else tl.exp2(logits)
        grad_logits = tl.where(rows[:, None] + offset == columns[None, :], positive[:, None], grad_logits)
        pull = dot(grad_logits.to(other.dtype), other, pull)
    return pull


@triton.jit(do_not_specialize=["offset", "a_count", "b_count", "length"])
def _backward_kernel(
    grad_loss: tl.tensor,
    share: tl.tensor,
    units: tl.tensor,
    weights: tl.tensor,
    bias: tl.tensor,
    inverse_norm: tl.tensor,
    log_sum: tl.tensor,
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
    own = tl.load(units + own_side * WIDTH + _tile(rows, WIDTH))  # (OWN, WIDTH)

    tensors = (units, bias, log_sum, miss)
    if SYMMETRIC:
        pull = _pull(own, rows, own_side, other_side, 0, tensors, scale, True, True, B_ROWS, STEP, B_STEPS, weights)
    elif in_a:
        pull = _pull(
            own, rows, own_side, other_side, offset, tensors, scale, True, False, B_ROWS, STEP, B_STEPS, weights
        )
    else:
        pull = _pull(
            own, rows, own_side, other_side, -offset, tensors, scale, False, True, B_ROWS, STEP, A_STEPS, weights
        )

    unit = own.to(tl.float32)
    slope = tl.load(grad_loss) * tl.load(share) * scale / (LOG2_E * 2.0**HEADROOM * (2 if SYMMETRIC else 1))
    slopes = tl.load(inverse_norm + own_side + rows) * slope
    gradient = (pull - unit * tl.sum(pull * unit, 1)[:, None]) * slopes[:, None]
    offsets, mask = _input_tile(rows, rows < tl.where(in_a, a_count, b_count), t, length, SIZE, WIDTH)
    tl.store((grad_a if in_a else grad_b) + offsets, gradient.to(grad_a.dtype.element_ty), mask)


def _padded_rows(count: int) -> int:
    return (count + PADDING - 1) // PADDING * PADDING


def _layout(a_count: int, b_count: int, size: int) -> dict[str, Any]:
    return {"A_ROWS": _padded_rows(a_count), "B_ROWS": _padded_rows(b_count), "WIDTH": padded_width(size)}


def allocate_outputs(a: Tensor, b: Tensor, weighted: bool) -> tuple[Tensor, Saved]:
    a_rows, b_rows, width = _layout(a.shape[0], b.shape[0], a.shape[2]).values()
    dtype = torch.float32 if a.dtype == torch.float32 else torch.float16
    loss, share = (a.new_empty((), dtype=torch.float32) for _ in range(2))
    units = a.new_empty(a.shape[1], a_rows + b_rows, width, dtype=dtype)
    weights = units.new_zeros((a_rows, b_rows) if weighted else 0)
    return loss, Saved(share, units, weights, *(loss.new_empty(units.shape[:2]) for _ in range(4)))


def forward(
    a: Tensor,
    b: Tensor,
    log_weight: Tensor | None,
    a_valid: Tensor | None,
    b_valid: Tensor | None,
    temperature: float,
    offset: int,
    symmetric: bool,
    mean: bool,
) -> tuple[Tensor, Saved]:
    (a_count, length, size), b_count = a.shape, b.shape[0]
    layout = _layout(a_count, b_count, size)
    loss, saved = allocate_outputs(a, b, log_weight is not None)
    share, units, weights, bias, inverse_norm, log_sum, miss = saved
    if log_weight is not None:
        weights[:a_count, :b_count] = log_weight
    _normalise_kernel[(length * units.shape[1] // ROWS_PER_PROGRAM,)](
        a, b, a_valid, b_valid, units, bias, inverse_norm, log_sum, miss, a_count, b_count, length,
        SIZE=size, OWN=ROWS_PER_PROGRAM, **layout,
    )  # fmt: skip

    tiling = choose_launch(b_count, size, a.dtype).forward
    directions = 2 if symmetric else 1
    blocks, steps = triton.cdiv(a_count, tiling.own), triton.cdiv(b_count, tiling.step)
    splits = 1
    while splits < min(MAX_SPLITS, steps // 4) and length * blocks * directions * splits < BUSY_PROGRAMS:
        splits *= 2
    pieces = loss.new_empty(length, directions, splits, layout["A_ROWS"])
    tensors = (units, None if log_weight is None else weights, bias, pieces)
    scale = LOG2_E.value / temperature
    _negatives_kernel[(length * blocks, splits, directions)](
        *tensors, scale, offset, OWN=tiling.own, BLOCKS=blocks, STEP=tiling.step, STEPS=triton.cdiv(steps, splits),
        num_warps=tiling.warps, num_stages=tiling.stages, **layout,
    )  # fmt: skip

    partials = loss.new_empty(2, length * layout["A_ROWS"] // ROWS_PER_PROGRAM)
    _positives_kernel[(partials.shape[1],)](
        *tensors, log_sum, miss, partials, scale, offset, a_count,
        OWN=ROWS_PER_PROGRAM, SPLITS=splits, DIRECTIONS=directions, **layout,
    )  # fmt: skip
    reduce(partials, loss, share, mean)
    return loss, saved


def backward(
    grad_loss: Tensor, saved: Saved, grad_a: Tensor, grad_b: Tensor, temperature: float, offset: int, symmetric: bool
) -> None:
    """Fill `grad_a` and `grad_b`."""
    (a_count, length, size), b_count = grad_a.shape, grad_b.shape[0]
    share, units, weights, *rows = saved
    tiling = choose_launch(b_count, size, grad_a.dtype).backward
    blocks = triton.cdiv(a_count, tiling.own) + triton.cdiv(b_count, tiling.own)
    _backward_kernel[(length * blocks,)](
        grad_loss, share, units, weights if weights.numel() else None, *rows, grad_a, grad_b,
        LOG2_E.value / temperature, offset, a_count, b_count, length,
        SIZE=size, OWN=tiling.own, STEP=tiling.step, SYMMETRIC=symmetric,
        A_STEPS=triton.cdiv(a_count, tiling.step), B_STEPS=triton.cdiv(b_count, tiling.step),
        num_warps=tiling.warps, num_stages=tiling.stages, **_layout(a_count, b_count, size),
    )  # fmt: skip
