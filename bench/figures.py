"""The figures that a benchmark leaves for the headline."""

import json
from pathlib import Path


def add_figures_option(parser):
    parser.add_argument("--figures", type=Path, help="a JSON file for the results")


def record(path, name, figures):
    """Add to the file at once, so that a run that is cut short keeps what it measured."""
    if path:
        known = json.loads(path.read_text()) if path.exists() else {}
        path.write_text(json.dumps(known | {name: figures}, indent=1))


def verdict(met):
    return "met" if met else "MISSED"
