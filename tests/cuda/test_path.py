"""Run path_checks.py on a pretend GPU."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

pytest.importorskip("triton")
HERE = Path(__file__).parent


def test_the_cuda_path(tmp_path):
    installed, library = Path(torch.__file__).parent, tmp_path / "pretend.so"
    paths = [f"-I{installed}/include", f"-L{installed}/lib", f"-Wl,-rpath,{installed}/lib"]
    subprocess.run(
        ["c++", "-std=c++20", "-shared", "-fPIC", HERE / "pretend.cpp", "-o", library, *paths, "-lc10"], check=True
    )
    environment = os.environ | {"LD_PRELOAD": str(library), "CUDA_VISIBLE_DEVICES": "", "TRITON_INTERPRET": "0"}
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--noconftest", HERE / "path_checks.py"]
    result = subprocess.run(command, cwd=HERE.parents[1], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
