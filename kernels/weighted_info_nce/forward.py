"""The loss. The loop sums negatives only. The positive joins afterwards, so a loss near zero keeps its digits."""

import triton
import triton.language as tl
from torch import Tensor

from ..launching import launch
from ..reduction import reduce
from ..tiles import LOG2_E, LOWEST, dot
from .layout import ROWS_PER_PROGRAM, Saved, allocate_outputs, load_weights, padded_sizes, tilings, unit_tile
from .preparation import prepare

BUSY_PROGRAMS = 512  # with fewer programs than this, the loop over keys is split among several
MAX_SPLITS = 8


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
    own = tl.load(units + own_side * WIDTH + unit_tile(anchors, WIDTH))  # (OWN, WIDTH)

    peak = tl.full([OWN], LOWEST, tl.float32)
    total = tl.full([OWN], 0, tl.float32)
    for step in range(STEPS):
        start = (split * STEPS + step) * STEP
        keys = tl.minimum(start // STEP, B_ROWS // STEP - 1) * STEP + tl.arange(0, STEP)
        other = tl.load(units + other_side * WIDTH + unit_tile(keys, WIDTH))
        # The last split may run past the end. It then reads the last tile again, with every key shut out.
        key_bias = tl.load(bias + other_side + keys) + tl.where(start < B_ROWS, 0.0, float("-inf"))
        cosines = tl.full([OWN, STEP], 0, tl.float32)
        if weights is not None:  # added after the product, the weights would pull it through shared memory
            cosines = load_weights(weights, anchors[:, None], keys[None, :], B_ROWS) * (1 / scale)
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
    products = tl.load(units + unit_tile(in_a, WIDTH)).to(tl.float32) * tl.load(units + unit_tile(in_b, WIDTH)).to(
        tl.float32
    )
    positive = tl.sum(products, 1) * scale
    if weights is not None:
        positive += load_weights(weights, anchors, keys, B_ROWS)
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


def _splits(programs: int, steps: int) -> int:
    """Among how many programs to share a loop. It is a power of two, as `_positives_kernel` loads them as a tile."""
    splits = 1
    while splits < min(MAX_SPLITS, steps // 4) and programs * splits < BUSY_PROGRAMS:
        splits *= 2
    return splits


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
    loss, saved = allocate_outputs(a, b, log_weight is not None)
    prepare(saved, a, b, log_weight, a_valid, b_valid)

    sizes, tiling = padded_sizes(a, b), tilings(b).forward
    length, directions = a.shape[1], 2 if symmetric else 1
    blocks, steps = triton.cdiv(len(a), tiling.own), triton.cdiv(len(b), tiling.step)
    splits = _splits(length * blocks * directions, steps)
    pieces = loss.new_empty(length, directions, splits, sizes["A_ROWS"])
    tensors = (saved.units, None if log_weight is None else saved.weights, saved.bias, pieces)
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
        **sizes,
    )

    partials = loss.new_empty(2, length * sizes["A_ROWS"] // ROWS_PER_PROGRAM)
    launch(
        _positives_kernel,
        (partials.shape[1],),
        *tensors,
        saved.log_scale,
        saved.miss,
        partials,
        scale,
        offset,
        len(a),
        OWN=ROWS_PER_PROGRAM,
        SPLITS=splits,
        DIRECTIONS=directions,
        **sizes,
    )
    reduce(partials, loss, saved.share, mean)
    return loss, saved
