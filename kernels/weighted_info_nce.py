"""InfoNCE that never stores its logits.

The rows of `a`, then those of `b`, are normalised once into `units`: (T, ROWS, WIDTH), each side padded with zeros,
so that the inner loops load whole tiles with no masks. `bias` and the like are (T, ROWS), in the same order.
Half-precision units are float16 whatever the input, since a unit vector has no use for bfloat16's range.

The loops sum over negatives only. The positive joins afterwards, so a loss near zero keeps its digits.
"""

from math import inf
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from .launching import Launch, Tiling, choose_launch, launch, padded_width
from .reduction import reduce
from .tiles import LOG2_E, LOWEST, dot, load_once

PADDING = 128  # each side's rows are padded to a multiple of the largest tile
ROWS_PER_PROGRAM = 32  # in the kernels that only stream rows
BUSY_PROGRAMS = 512  # with fewer programs than this, the forward pass also splits its loop among several
MAX_SPLITS = 8
SMALLEST_NORM = tl.constexpr(1e-12)  # as in torch.nn.functional.normalize
LARGEST_WEIGHT = tl.constexpr(60_000.0)  # fits float16, and is as good as infinite in an exponent
HEADROOM = tl.constexpr(14)  # probabilities are scaled by 2 ** HEADROOM, to keep small ones from vanishing in float16

LAUNCHES = [
    Launch(2, 1024, 128, Tiling(64, 64, 4, 2), Tiling(64, 64, 4, 2)),
    Launch(2, inf, 128, Tiling(128, 32, 4, 3), Tiling(64, 64, 4, 3)),
    Launch(2, inf, 256, Tiling(64, 32, 4, 2), Tiling(32, 32, 4, 2)),
    Launch(4, inf, 128, Tiling(32, 32, 4), Tiling(32, 32, 4)),
    Launch(4, inf, 256, Tiling(16, 32, 4), Tiling(16, 16, 4)),
]


class Saved(NamedTuple):
    """What the backward pass needs."""

    share: Tensor  # of the loss that each counted anchor has
    units: Tensor
    weights: Tensor  # log_weight and its transpose, padded; empty if there is none
    bias: Tensor  # 0 for a valid row, else -inf
    inverse_norm: Tensor  # 0 for an invalid row
    log_scale: Tensor  # -log2 of the sum over an anchor's keys; -inf for a row that is not a counted anchor
    miss: Tensor  # the probability that the row's pair gives to negatives, summed over the directions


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
def _weights(weights: tl.tensor, rows: tl.tensor, columns: tl.tensor, stride: tl.tensor) -> tl.tensor:
    return tl.load(weights + rows.to(tl.int64) * stride + columns).to(tl.float32)


@triton.jit
def _pad_weights_kernel(
    log_weight: tl.tensor,
    weights: tl.tensor,
    a_count: tl.tensor,
    b_count: tl.tensor,
    A_ROWS: tl.constexpr,
    B_ROWS: tl.constexpr,
    OWN: tl.constexpr,
) -> None:
    """Write `log_weight` in base 2 and padded, then its transpose, so that either side reads it in wide loads."""
    anchors = (tl.program_id(0) * OWN + tl.arange(0, OWN)).to(tl.int64)[:, None]
    keys = (tl.program_id(1) * OWN + tl.arange(0, OWN)).to(tl.int64)[None, :]
    tile = tl.load(log_weight + anchors * b_count + keys, (anchors < a_count) & (keys < b_count), other=0.0)
    tile = tl.clamp(tile.to(tl.float32) * LOG2_E, -LARGEST_WEIGHT, LARGEST_WEIGHT, tl.PropagateNan.ALL)
    tl.store(weights + anchors * B_ROWS + keys, tile.to(weights.dtype.element_ty))
    tl.store(weights + A_ROWS * B_ROWS + keys * A_ROWS + anchors, tile.to(weights.dtype.element_ty))


@triton.jit(do_not_specialize=["a_count", "b_count", "length"])
def _normalise_kernel(
    a: tl.tensor,
    b: tl.tensor,
    a_valid: tl.tensor,
    b_valid: tl.tensor,
    units: tl.tensor,
    bias: tl.tensor,
    inverse_norm: tl.tensor,
    log_scale: tl.tensor,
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
    slots = start + tl.arange(0, OWN)
    places = t.to(tl.int64) * (A_ROWS + B_ROWS) + slots
    in_a = start < A_ROWS
    rows = tl.where(in_a, start, start - A_ROWS) + tl.arange(0, OWN)
    valid = rows < tl.where(in_a, a_count, b_count)
    if a_valid is not None:
        valid &= tl.load(a_valid + rows * length + t, mask=valid & (slots < A_ROWS), other=1) != 0
    if b_valid is not None:
        valid &= tl.load(b_valid + rows * length + t, mask=valid & (slots >= A_ROWS), other=1) != 0
    offsets, mask = _input_tile(rows, valid, t, length, SIZE, WIDTH)
    x = tl.load((a if in_a else b) + offsets, mask, other=0.0).to(tl.float32)  # (OWN, WIDTH)

    inverse = tl.where(valid, 1 / tl.maximum(tl.sqrt(tl.sum(x * x, 1)), SMALLEST_NORM), 0.0)
    tl.store(units + _tile(places, WIDTH), (x * inverse[:, None]).to(units.dtype.element_ty))
    tl.store(bias + places, tl.where(valid, 0.0, float("-inf")))
    tl.store(inverse_norm + places, inverse)
    tl.store(log_scale + places, float("-inf"))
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
        cosines = tl.full([OWN, STEP], 0, tl.float32)
        if weights is not None:  # added after the product, the weights would pull it through shared memory
            cosines = _weights(weights, anchors[:, None], keys[None, :], B_ROWS) * (1 / scale)
        logits = dot(own, other.T, cosines) * scale + key_bias[None, :]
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
    log_scale: tl.tensor,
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
        tl.store(log_scale + (in_b if direction else in_a), -(positive + surprise), mask=counted)
    tl.store(miss + in_a, missed, mask=counted)
    tl.store(miss + in_b, missed, mask=counted)
    tl.store(partials + tl.program_id(0), tl.sum(loss) / (LOG2_E * DIRECTIONS))
    tl.store(partials + tl.num_programs(0) + tl.program_id(0), tl.sum(counted.to(tl.float32)))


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
    own = tl.load(units + own_side * WIDTH + _tile(rows, WIDTH))  # (OWN, WIDTH)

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
        other = tl.load(units + other_side * WIDTH + _tile(columns, WIDTH))
        cosines = dot(own, other.T)  # (OWN, STEP)
        logs = cosines * scale + own_term[:, None] + load_once(tl.load(other_terms + columns))[None, :]
        if weights is not None:
            matrix = weights + tl.where(anchored, 0, A_ROWS * B_ROWS)
            logs += _weights(matrix, rows[:, None], columns[None, :], tl.where(anchored, B_ROWS, A_ROWS))
        grad_logits = tl.exp2(logs)
        if SYMMETRIC:  # the same cosines again, with the other side as anchors
            logs = cosines * scale + own_bias[:, None] + load_once(tl.load(log_scale + other_side + columns))[None, :]
            if weights is not None:
                logs += _weights(weights + A_ROWS * B_ROWS, rows[:, None], columns[None, :], A_ROWS)
            grad_logits += tl.exp2(logs)
        grad_logits = tl.where(partners[:, None] == columns[None, :], positive[:, None], grad_logits)
        pull = dot(grad_logits.to(other.dtype), other, pull)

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
    weights = units.new_empty(2 * a_rows * b_rows if weighted else 0)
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
    share, units, weights, bias, inverse_norm, log_scale, miss = saved
    if log_weight is not None:
        a_rows, b_rows = layout["A_ROWS"], layout["B_ROWS"]
        launch(
            _pad_weights_kernel,
            (a_rows // ROWS_PER_PROGRAM, b_rows // ROWS_PER_PROGRAM),
            log_weight,
            weights,
            a_count,
            b_count,
            a_rows,
            b_rows,
            ROWS_PER_PROGRAM,
        )
    launch(
        _normalise_kernel,
        (length * units.shape[1] // ROWS_PER_PROGRAM,),
        a,
        b,
        a_valid,
        b_valid,
        units,
        bias,
        inverse_norm,
        log_scale,
        miss,
        a_count,
        b_count,
        length,
        SIZE=size,
        OWN=ROWS_PER_PROGRAM,
        **layout,
    )

    tiling = choose_launch(LAUNCHES, a.dtype, b_count, size).forward
    directions = 2 if symmetric else 1
    blocks, steps = triton.cdiv(a_count, tiling.own), triton.cdiv(b_count, tiling.step)
    splits = 1
    while splits < min(MAX_SPLITS, steps // 4) and length * blocks * directions * splits < BUSY_PROGRAMS:
        splits *= 2
    pieces = loss.new_empty(length, directions, splits, layout["A_ROWS"])
    tensors = (units, None if log_weight is None else weights, bias, pieces)
    scale = LOG2_E.value / temperature
    launch(
        _negatives_kernel,
        (length * blocks, splits, directions),
        *tensors,
        scale,
        offset,
        OWN=tiling.own,
        BLOCKS=blocks,
        STEP=tiling.step,
        STEPS=triton.cdiv(steps, splits),
        num_warps=tiling.warps,
        num_stages=tiling.stages,
        **layout,
    )

    partials = loss.new_empty(2, length * layout["A_ROWS"] // ROWS_PER_PROGRAM)
    launch(
        _positives_kernel,
        (partials.shape[1],),
        *tensors,
        log_scale,
        miss,
        partials,
        scale,
        offset,
        a_count,
        OWN=ROWS_PER_PROGRAM,
        SPLITS=splits,
        DIRECTIONS=directions,
        **layout,
    )
    reduce(partials, loss, share, mean)
    return loss, saved


def backward(
    grad_loss: Tensor, saved: Saved, grad_a: Tensor, grad_b: Tensor, temperature: float, offset: int, symmetric: bool
) -> None:
    """Fill `grad_a` and `grad_b`."""
    (a_count, length, size), b_count = grad_a.shape, grad_b.shape[0]
    share, units, weights, *rows = saved
    tiling = choose_launch(LAUNCHES, grad_a.dtype, b_count, size).backward
    blocks = triton.cdiv(a_count, tiling.own) + triton.cdiv(b_count, tiling.own)
    launch(
        _backward_kernel,
        (length * blocks,),
        grad_loss,
        share,
        units,
        weights if weights.numel() else None,
        *rows,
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
        **_layout(a_count, b_count, size),
    )
