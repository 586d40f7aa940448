import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("triton")


def test_representative_kernels_compile_within_their_budgets():
    environment = os.environ | {"TRITON_INTERPRET": "0"}
    command = [sys.executable, "-W", "error::UserWarning", "-m", "tests.kernels.budgets"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "sm_80" in result.stdout and "sm_90" in result.stdout
