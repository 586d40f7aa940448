"""Compile the kernels for a GPU that is not there, through their real launchers, and read the machine code.

This cannot share a process with Triton's interpreter.
"""

import re
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace
from unittest import mock

import triton
from triton.backends.compiler import GPUTarget


@dataclass(frozen=True)
class Compiled:
    name: str
    warps: int
    registers: int
    stack: int  # bytes of local memory, which is where spills go
    shared: int
    instructions: list[str]

    def count(self, pattern):
        return sum(bool(re.match(pattern, each.split()[0])) for each in self.instructions)


@cache  # many cases share a kernel
def _inspect(kernel):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(kernel.asm["cubin"])
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", "-sass", file.name]
        text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    registers, stack = map(int, re.search(r"REG:(\d+) STACK:(\d+)", text).groups())
    instructions = re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?:@!?U?P\w+\s+)?([A-Z].*?)\s*;", text)
    return Compiled(kernel.name, kernel.metadata.num_warps, registers, stack, kernel.metadata.shared, instructions)


@contextmanager
def compiling_for(architecture):
    """Inside, a launch compiles its kernel, appends it to the list that this yields, and runs nothing."""
    driver = SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", architecture, 32),
        get_current_device=lambda: architecture,  # Triton keeps compiled kernels by device
        get_current_stream=lambda device: 0,
    )
    triton.runtime.driver.set_active(driver)
    compiled, run = [], triton.JITFunction.run

    def compile_only(self, *args, warmup, **kwargs):
        compiled.append(_inspect(run(self, *args, warmup=True, **kwargs)))

    with mock.patch.object(triton.JITFunction, "run", compile_only):
        yield compiled
