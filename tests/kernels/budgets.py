"""Hold the compiled kernels to their budgets: `python -m tests.kernels.budgets [--all]`. Needs no GPU."""

import argparse
import sys
from dataclasses import dataclass
from functools import partial

import torch
import triton

from pysleep.kernels import masked_l1, rotary_attention, rotation
from pysleep.kernels.weighted_info_nce import layout
from pysleep.kernels.weighted_info_nce.backward import backward
from pysleep.kernels.weighted_info_nce.forward import forward
from tests.kernels.ahead_of_time import compiling_for
from tests.kernels.uniform_registers import read_before_written

SHARED_BYTES = {80: 166_912, 89: 101_376, 90: 232_448}  # what one block may use
DTYPES = {2: torch.bfloat16, 4: torch.float32}
STREAMING_KERNELS = ("_normalise", "_positives", "_pad_weights", "_reduce", "_rotate")
SPILL_ALLOWANCE = 1024  # bytes a thread, away from the models' shapes


@dataclass(frozen=True)
class Case:
    launch: partial
    tuned: bool = False  # a shape that the models use, where nothing may spill
    multiplies: bool = True
    warp_groups: bool = False  # whether the tiles are large enough for Hopper's own matrix instructions

    def __str__(self):
        return f"{self.launch.func.__name__}{self.launch.args}".replace("torch.", "")


def attention(length, size, dtype, masked):
    qkv = torch.empty(1, length, 3, 8, size, dtype=dtype)
    table = torch.empty(length, size, dtype=torch.float32 if dtype == torch.float32 else torch.float16)
    key_valid = torch.empty(1, length, dtype=torch.bool) if masked else None
    out, log_sum = rotary_attention.forward(qkv, table, key_valid)
    rotary_attention.backward(out, qkv, table, key_valid, out, log_sum)


def rotate(length, size, dtype):
    qkv, table = torch.empty(1, length, 3, 16, size, dtype=dtype), torch.empty(length, size, dtype=torch.float16)
    key_valid = torch.empty(1, length, dtype=torch.bool)
    rotation.rotate_into(qkv[:, :, 0], qkv[:, :, 1], table, None, True)
    rotation.rotate_into(qkv[:, :, 0], qkv[:, :, 1], None, key_valid, False)


def info_nce(rows, keys, length, size, dtype, weighted):
    a, b = (torch.empty(count, length, size, dtype=dtype) for count in (rows, keys))
    masks = [torch.empty(count, length, dtype=torch.bool) for count in (rows, keys)]
    settings = (0.1, 0, weighted and rows == keys)
    loss, saved = forward(a, b, torch.empty(rows, keys) if weighted else None, *masks, *settings, True)
    backward(loss, saved, a, b, *settings)


def l1(width, dtype):
    prediction, mask = torch.empty(21_600, width, dtype=dtype), torch.empty(21_600, dtype=torch.bool)
    loss, share, signs = masked_l1.forward(prediction, prediction, mask, True)
    masked_l1.backward(loss, share, mask, signs, dtype)


REPRESENTATIVE = [
    Case(partial(attention, 30, 32, torch.bfloat16, False), tuned=True),
    Case(partial(attention, 180, 32, torch.bfloat16, True), tuned=True, warp_groups=True),
    Case(partial(info_nce, 320, 320, 120, 128, torch.bfloat16, True), tuned=True, warp_groups=True),
    Case(partial(l1, 256, torch.bfloat16), tuned=True, multiplies=False),
]


def every_case():
    """The models' shapes, then each entry of the launch tables at its largest."""
    yield from REPRESENTATIVE
    yield Case(partial(attention, 10, 32, torch.bfloat16, False), tuned=True)
    yield Case(partial(attention, 63, 32, torch.bfloat16, True), tuned=True, warp_groups=True)
    yield Case(partial(info_nce, 63, 63, 88, 32, torch.bfloat16, False), tuned=True, warp_groups=True)
    for length, size in [(121, 48), (121, 64), (1536, 48)]:
        yield Case(partial(attention, length, size, torch.bfloat16, True), tuned=True, warp_groups=True)
    yield Case(partial(attention, 60, 64, torch.float16, False), tuned=True, warp_groups=True)
    yield Case(partial(rotate, 1536, 48, torch.bfloat16), tuned=True, multiplies=False)
    for keys in (4320, 8640):
        yield Case(partial(info_nce, 4320, keys, 1, 128, torch.bfloat16, False), tuned=True, warp_groups=True)
    yield Case(partial(l1, 3072, torch.float32), tuned=True, multiplies=False)
    for entry in rotary_attention.LAUNCHES:
        yield Case(partial(attention, min(entry.most_rows, 4096), entry.widest, DTYPES[entry.itemsize], True))
    for entry in layout.LAUNCHES:
        rows = min(entry.most_rows, 4096)
        yield Case(partial(info_nce, rows, rows, 1, entry.widest, DTYPES[entry.itemsize], True))


def breaches(kernel, case, architecture):
    if kernel.shared > SHARED_BYTES[architecture]:
        yield "too much shared memory"
    if kernel.stack > (0 if case.tuned else SPILL_ALLOWANCE):
        yield "spills"
    if faulty := read_before_written(kernel.instructions):
        yield f"{faulty[0]} reads a uniform register that nothing has set"
    if kernel.count(r"ATOM|RED\."):
        yield "atomics"
    if kernel.name != "_reduce_kernel" and not kernel.count(r"LDG.*\.(128|64)"):
        yield "no wide loads"
    # The positives' kernel gathers one weight a row.
    if case.tuned and kernel.name != "_positives_kernel" and kernel.count(r"(LDG|STG)\..*[US]16"):
        yield "half precision moved an element at a time"
    if case.multiplies and not kernel.name.startswith(STREAMING_KERNELS):
        wanted = "HGMMA" if architecture == 90 and case.warp_groups else "HG?MMA"
        if not kernel.count(wanted):
            yield f"no {wanted}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="every launch-table entry, and sm_89 too")
    parser.add_argument("--only", type=int, choices=SHARED_BYTES, help="one architecture")
    arguments = parser.parse_args()
    architectures = SHARED_BYTES if arguments.all else (80, 90)
    failures = total = 0
    print(f"triton {triton.__version__}")
    for architecture in [arguments.only] if arguments.only else architectures:
        for case in every_case() if arguments.all else REPRESENTATIVE:
            with compiling_for(architecture) as kernels:
                case.launch()
            for kernel in kernels:
                found = list(breaches(kernel, case, architecture))
                failures += bool(found)
                total += 1
                verdict = "FAILED: " + ", ".join(found) if found else "ok"
                print(
                    f"sm_{architecture} {case!s:48} {kernel.name:25} {kernel.registers:3} registers "
                    f"{kernel.stack:4} spilled {kernel.shared:6} shared  {verdict}",
                    flush=True,
                )
    print(f"{failures} of {total} kernels are over budget")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
