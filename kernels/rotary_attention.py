"""Attention that reads the packed qkv in place, rotates in registers and writes packed gradients.

A head's features are held as two halves, which are the two coordinates of each rotation. Every output element has
one writer, so there are no atomics and results are deterministic.
"""

from math import inf
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .launching import Launch, Tiling, choose_launch, launch, padded_width
from .rotation import load_halves, load_rotated, store_halves, store_unrotated
from .tiles import LOG2_E, LOWEST, dot, load_once

# Where a backward step spans the sequence, one kernel makes all three gradients.
LAUNCHES = [
    Launch(2, 16, 64, Tiling(16, 16, 1), Tiling(16, 16, 1)),
    Launch(2, 32, 64, Tiling(32, 32, 2), Tiling(32, 32, 2)),
    Launch(2, 32, 128, Tiling(32, 32, 4), Tiling(32, 32, 4)),
    Launch(2, 64, 128, Tiling(64, 64, 4), Tiling(64, 64, 4)),
    Launch(2, 128, 64, Tiling(128, 128, 8), Tiling(128, 128, 8), hopper_only=True),
    Launch(2, 192, 32, Tiling(64, 64, 4, 3), Tiling(64, 64, 4, 3)),
    Launch(2, inf, 64, Tiling(128, 64, 8, 3), Tiling(128, 32, 8, 3), hopper_only=True),
    Launch(2, inf, 64, Tiling(128, 32, 8, 3), Tiling(128, 16, 8, 3)),
    Launch(2, inf, 128, Tiling(64, 32, 4, 2), Tiling(64, 16, 4, 2)),
    Launch(4, 16, 64, Tiling(16, 16, 2), Tiling(16, 16, 2)),
    Launch(4, inf, 64, Tiling(32, 32, 4), Tiling(32, 32, 4)),
    Launch(4, inf, 128, Tiling(16, 16, 4), Tiling(16, 16, 4)),
]


@triton.jit
def _locate(length: tl.tensor, blocks: tl.tensor, HEADS: tl.constexpr, SIZE: tl.constexpr) -> tuple:
    """This program's block of rows, and where its head starts in qkv, out, log_sum and key_valid."""
    block = tl.program_id(0) % blocks
    pair = tl.program_id(0) // blocks
    token = (pair // HEADS).to(tl.int64) * length
    head = pair % HEADS
    return block, (token * 3 * HEADS + head) * SIZE, (token * HEADS + head) * SIZE, pair.to(tl.int64) * length, token


@triton.jit
def _load_keys(
    qkv: tl.tensor,
    table: tl.tensor,
    key_valid: tl.tensor,
    token: tl.tensor,
    rows: tl.tensor,
    length: tl.tensor,
    HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    HALF: tl.constexpr,
) -> tuple:
    """Rotated keys, values, and a bias that shuts out the masked ones, which are never read."""
    present = rows < length
    if key_valid is not None:
        present &= tl.load(key_valid + token + rows, mask=present, other=0) != 0
    v1, v2 = load_halves(qkv + 2 * HEADS * SIZE, 3 * HEADS * SIZE, rows, present, SIZE, HALF)
    k1, k2 = load_rotated(qkv + HEADS * SIZE, 3 * HEADS * SIZE, table, rows, present, SIZE, HALF)
    bias = tl.where(present, 0.0, float("-inf"))
    if key_valid is not None:
        bias = load_once(bias)
    return k1, k2, v1, v2, bias


@triton.jit(do_not_specialize=["length"])
def _forward_kernel(
    qkv: tl.tensor,
    table: tl.tensor,
    key_valid: tl.tensor,
    out: tl.tensor,
    log_sum: tl.tensor,
    length: tl.tensor,
    SCALE: tl.constexpr,
    HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    HALF: tl.constexpr,
    OWN: tl.constexpr,
    STEP: tl.constexpr,
    STEPS: tl.constexpr,
) -> None:
    block, in_qkv, in_out, in_log_sum, token = _locate(length, (STEP * STEPS + OWN - 1) // OWN, HEADS, SIZE)
    qkv += in_qkv
    queries = block * OWN + tl.arange(0, OWN)
    present = queries < length
    q1, q2 = load_rotated(qkv, 3 * HEADS * SIZE, table, queries, present, SIZE, HALF)  # (OWN, HALF)

    peak = tl.full([OWN], LOWEST, tl.float32)
    total = tl.full([OWN], 0, tl.float32)
    out1 = tl.full([OWN, HALF], 0, tl.float32)
    out2 = tl.full([OWN, HALF], 0, tl.float32)
    for step in range(STEPS):
        keys = step * STEP + tl.arange(0, STEP)
        k1, k2, v1, v2, bias = _load_keys(qkv, table, key_valid, token, keys, length, HEADS, SIZE, HALF)
        scores = dot(q2, k2.T, dot(q1, k1.T)) * (SCALE * LOG2_E) + bias[None, :]  # (OWN, STEP)
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp2(scores - new_peak[:, None])
        if STEPS > 1:
            decay = tl.exp2(peak - new_peak)
            total *= decay
            out1 *= decay[:, None]
            out2 *= decay[:, None]
        peak = new_peak
        total += tl.sum(weights, 1)
        weights = weights.to(v1.dtype)
        out1 = dot(weights, v1, out1)
        out2 = dot(weights, v2, out2)

    total = tl.where(total == 0, 1.0, total)  # no valid key
    share = 1 / total[:, None]
    store_halves(out + in_out, HEADS * SIZE, queries, present, out1 * share, out2 * share, SIZE, HALF)
    tl.store(log_sum + in_log_sum + queries, peak + tl.log2(total), mask=present)


@triton.jit(do_not_specialize=["length"])
def _backward_whole_kernel(
    qkv: tl.tensor,
    table: tl.tensor,
    key_valid: tl.tensor,
    log_sum: tl.tensor,
    grad_out: tl.tensor,
    grad_qkv: tl.tensor,
    length: tl.tensor,
    SCALE: tl.constexpr,
    HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    HALF: tl.constexpr,
    OWN: tl.constexpr,
) -> None:
    """One program holds a whole sequence of one head, so each input is read once."""
    _, in_qkv, in_out, in_log_sum, token = _locate(length, 1, HEADS, SIZE)
    qkv += in_qkv
    grad_qkv += in_qkv
    STRIDE: tl.constexpr = 3 * HEADS * SIZE
    rows = tl.arange(0, OWN)
    present = rows < length
    g1, g2 = load_halves(grad_out + in_out, HEADS * SIZE, rows, present, SIZE, HALF)
    norm = tl.load(log_sum + in_log_sum + rows, mask=present, other=0.0)
    q1, q2 = load_rotated(qkv, STRIDE, table, rows, present, SIZE, HALF)  # (OWN, HALF)
    k1, k2, v1, v2, bias = _load_keys(qkv, table, key_valid, token, rows, length, HEADS, SIZE, HALF)

    weights = tl.exp2(dot(q2, k2.T, dot(q1, k1.T)) * (SCALE * LOG2_E) + bias[None, :] - norm[:, None])  # (OWN, OWN)
    grad_weights = dot(g2, v2.T, dot(g1, v1.T))
    expected = tl.sum(weights * grad_weights, 1)
    grad_scores = (weights * (grad_weights - expected[:, None])).to(q1.dtype)
    weights = weights.to(q1.dtype)

    dq1, dq2 = dot(grad_scores, k1) * SCALE, dot(grad_scores, k2) * SCALE
    store_unrotated(grad_qkv, STRIDE, table, rows, present, dq1, dq2, SIZE, HALF)
    store_halves(grad_qkv + 2 * HEADS * SIZE, STRIDE, rows, present, dot(weights.T, g1), dot(weights.T, g2), SIZE, HALF)
    dk1, dk2 = dot(grad_scores.T, q1) * SCALE, dot(grad_scores.T, q2) * SCALE
    store_unrotated(grad_qkv + HEADS * SIZE, STRIDE, table, rows, present, dk1, dk2, SIZE, HALF)


@triton.jit(do_not_specialize=["length"])
def _backward_queries_kernel(
    qkv: tl.tensor,
    table: tl.tensor,
    key_valid: tl.tensor,
    log_sum: tl.tensor,
    grad_out: tl.tensor,
    grad_qkv: tl.tensor,
    out: tl.tensor,
    expectations: tl.tensor,
    length: tl.tensor,
    SCALE: tl.constexpr,
    HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    HALF: tl.constexpr,
    OWN: tl.constexpr,
    STEP: tl.constexpr,
    STEPS: tl.constexpr,
) -> None:
    """The gradient of a block of queries. It leaves each row's `out . grad_out` for the keys' kernel."""
    block, in_qkv, in_out, in_log_sum, token = _locate(length, (STEP * STEPS + OWN - 1) // OWN, HEADS, SIZE)
    qkv += in_qkv
    queries = block * OWN + tl.arange(0, OWN)
    present = queries < length
    q1, q2 = load_rotated(qkv, 3 * HEADS * SIZE, table, queries, present, SIZE, HALF)  # (OWN, HALF)
    g1, g2 = load_halves(grad_out + in_out, HEADS * SIZE, queries, present, SIZE, HALF)
    out1, out2 = load_halves(out + in_out, HEADS * SIZE, queries, present, SIZE, HALF)
    expected = tl.sum(out1.to(tl.float32) * g1.to(tl.float32) + out2.to(tl.float32) * g2.to(tl.float32), 1)
    tl.store(expectations + in_log_sum + queries, expected, mask=present)
    norm = tl.load(log_sum + in_log_sum + queries, mask=present, other=0.0)

    dq1 = tl.full([OWN, HALF], 0, tl.float32)
    dq2 = tl.full([OWN, HALF], 0, tl.float32)
    for step in range(STEPS):
        keys = step * STEP + tl.arange(0, STEP)
        k1, k2, v1, v2, bias = _load_keys(qkv, table, key_valid, token, keys, length, HEADS, SIZE, HALF)
        scores = dot(q2, k2.T, dot(q1, k1.T)) * (SCALE * LOG2_E) + bias[None, :]  # (OWN, STEP)
        grad_weights = dot(g2, v2.T, dot(g1, v1.T))
        grad_scores = (tl.exp2(scores - norm[:, None]) * (grad_weights - expected[:, None])).to(k1.dtype)
        dq1 = dot(grad_scores, k1, dq1)
        dq2 = dot(grad_scores, k2, dq2)
    store_unrotated(grad_qkv + in_qkv, 3 * HEADS * SIZE, table, queries, present, dq1 * SCALE, dq2 * SCALE, SIZE, HALF)


@triton.jit(do_not_specialize=["length"])
def _backward_keys_kernel(
    qkv: tl.tensor,
    table: tl.tensor,
    key_valid: tl.tensor,
    log_sum: tl.tensor,
    grad_out: tl.tensor,
    grad_qkv: tl.tensor,
    expectations: tl.tensor,
    length: tl.tensor,
    SCALE: tl.constexpr,
    HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    HALF: tl.constexpr,
    OWN: tl.constexpr,
    STEP: tl.constexpr,
    STEPS: tl.constexpr,
) -> None:
    """The gradients of a block of keys and values. Tiles are transposed, so they feed the products from registers."""
    block, in_qkv, in_out, in_log_sum, token = _locate(length, (STEP * STEPS + OWN - 1) // OWN, HEADS, SIZE)
    qkv += in_qkv
    STRIDE: tl.constexpr = 3 * HEADS * SIZE
    keys = block * OWN + tl.arange(0, OWN)
    k1, k2, v1, v2, bias = _load_keys(qkv, table, key_valid, token, keys, length, HEADS, SIZE, HALF)  # (OWN, HALF)

    dk1 = tl.full([OWN, HALF], 0, tl.float32)
    dk2 = tl.full([OWN, HALF], 0, tl.float32)
    dv1 = tl.full([OWN, HALF], 0, tl.float32)
    dv2 = tl.full([OWN, HALF], 0, tl.float32)
    for step in range(STEPS):
        queries = step * STEP + tl.arange(0, STEP)
        present = queries < length
        q1, q2 = load_rotated(qkv, STRIDE, table, queries, present, SIZE, HALF)
        g1, g2 = load_halves(grad_out + in_out, HEADS * SIZE, queries, present, SIZE, HALF)
        norm = load_once(tl.load(log_sum + in_log_sum + queries, mask=present, other=0.0))
        expected = load_once(tl.load(expectations + in_log_sum + queries, mask=present, other=0.0))
        scores = dot(k2, q2.T, dot(k1, q1.T)) * (SCALE * LOG2_E) + bias[:, None]  # (OWN, STEP)
        weights = tl.exp2(scores - norm[None, :])
        grad_scores = (weights * (dot(v2, g2.T, dot(v1, g1.T)) - expected[None, :])).to(q1.dtype)
        weights = weights.to(q1.dtype)
        dv1 = dot(weights, g1, dv1)
        dv2 = dot(weights, g2, dv2)
        dk1 = dot(grad_scores, q1, dk1)
        dk2 = dot(grad_scores, q2, dk2)

    grad_qkv += in_qkv
    store_unrotated(grad_qkv + HEADS * SIZE, STRIDE, table, keys, keys < length, dk1 * SCALE, dk2 * SCALE, SIZE, HALF)
    store_halves(grad_qkv + 2 * HEADS * SIZE, STRIDE, keys, keys < length, dv1, dv2, SIZE, HALF)


def _settings(qkv: Tensor, tiling: Tiling) -> dict[str, Any]:
    _, length, _, heads, size = qkv.shape
    sizes = {"length": length, "SCALE": size**-0.5, "HEADS": heads, "SIZE": size, "HALF": padded_width(size // 2)}
    return sizes | {"OWN": tiling.own, "num_warps": tiling.warps, "num_stages": tiling.stages}


def _launch_tiled(kernel: triton.JITFunction, tiling: Tiling, qkv: Tensor, *tensors: Tensor | None) -> None:
    batch, length, _, heads, _ = qkv.shape
    steps = triton.cdiv(length, tiling.step)
    grid = (batch * heads * triton.cdiv(steps * tiling.step, tiling.own),)
    launch(kernel, grid, qkv, *tensors, STEP=tiling.step, STEPS=steps, **_settings(qkv, tiling))


def allocate_outputs(qkv: Tensor) -> tuple[Tensor, Tensor]:
    """The output, and each query's base-2 log of its sum of exponentials."""
    batch, length, _, heads, size = qkv.shape
    return qkv.new_empty(batch, length, heads, size), qkv.new_empty(batch, heads, length, dtype=torch.float32)


def forward(qkv: Tensor, table: Tensor, key_valid: Tensor | None) -> tuple[Tensor, Tensor]:
    out, log_sum = allocate_outputs(qkv)
    tiling = choose_launch(LAUNCHES, qkv, rows=qkv.shape[1]).forward
    _launch_tiled(_forward_kernel, tiling, qkv, table, key_valid, out, log_sum)
    return out, log_sum


def backward(
    grad_out: Tensor, qkv: Tensor, table: Tensor, key_valid: Tensor | None, out: Tensor, log_sum: Tensor
) -> Tensor:
    batch, length, _, heads, _ = qkv.shape
    tiling = choose_launch(LAUNCHES, qkv, rows=length).backward
    grad_qkv = qkv.new_empty(qkv.shape)
    tensors = (table, key_valid, log_sum, grad_out, grad_qkv)
    if length <= tiling.step:
        launch(_backward_whole_kernel, (batch * heads,), qkv, *tensors, **_settings(qkv, tiling))
    else:
        expectations = log_sum.new_empty(log_sum.shape)
        _launch_tiled(_backward_queries_kernel, tiling, qkv, *tensors, out, expectations)
        _launch_tiled(_backward_keys_kernel, tiling, qkv, *tensors, expectations)
    return grad_qkv
