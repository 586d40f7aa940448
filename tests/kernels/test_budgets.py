import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.kernels.uniform_registers import read_before_written

pytest.importorskip("triton")


def test_representative_kernels_compile_within_their_budgets():
    environment = os.environ | {"TRITON_INTERPRET": "0"}
    command = [sys.executable, "-W", "error::UserWarning", "-m", "tests.kernels.budgets"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "sm_80" in result.stdout and "sm_90" in result.stdout


SOUND = [
    "ULDC.64 UR4, c[0x0][0x208]",
    "LDG.E.128 R8, desc[UR4][R40.64]",
    "S2UR UR8, SR_CTAID.X",
    "UISETP.GT.AND UP0, UPT, UR8, 0x1, UPT",
    "UIADD3 UR18, UP0, UR8, 0x20, URZ",
    "UMOV UR19, 0xc0000010",
    "HGMMA.64x16x16.F32.BF16 R56, R84, gdesc[UR16].tnspB, R56",
    "UIADD3.64 UR16, UR18, 0x20, URZ",
    "HGMMA.64x64x16.F32 R24, gdesc[UR16], R24",
]


@pytest.mark.parametrize(("dropped", "first_reader"), [(0, 1), (2, 3), (4, 6), (5, 6), (7, 8)])
def test_a_dropped_write_to_a_uniform_register_is_found(dropped, first_reader):
    assert read_before_written(SOUND) == []
    assert read_before_written(SOUND[:dropped] + SOUND[dropped + 1 :])[0] == SOUND[first_reader]
