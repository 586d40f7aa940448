"""Gather the stages of bench/gpu.sh into one JSON file and one archive: python -m bench.headline STAGES OUT"""

import json
import platform
import shutil
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path


def machine():
    found = {name: package.version for name in ("torch", "triton") for package in distributions(name=name)}
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        found["gpu"] = subprocess.run(query, capture_output=True, text=True, timeout=5).stdout.strip()
    return {"python": platform.python_version()} | found


def main(details, out):
    stages = {}
    for line in (details / "summary.txt").read_text().splitlines():
        name, outcome, seconds, _ = line.split()
        stages[name] = {"outcome": outcome, "seconds": int(seconds)}
        if (figures := details / name / "figures.json").exists():
            stages[name]["figures"] = json.loads(figures.read_text())
    (out / "headline.json").write_text(json.dumps({"machine": machine(), "stages": stages}, indent=1))
    shutil.make_archive(out / "details", "gztar", details)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
