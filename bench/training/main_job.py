"""Pretrain, probe and stream a night, on the tuned path and on plain PyTorch: python -m bench.training.main_job NIGHTS

NIGHTS is a manifest whose `split` column says train or test. With no GPU, set TRITON_INTERPRET=1: a few steps at size
tiny then run on a few nights, and only the agreement of the paths means anything.
"""

import argparse
import tempfile
import time

import numpy as np

import pysleep
from bench.figures import add_figures_option, record
from pysleep.inference.replay import replay
from pysleep.ops.backend import INTERPRETED
from pysleep.progress import console

PATHS = {
    "plain PyTorch": {"backend": "torch", "compile": "never"},
    "compiled": {"backend": "torch", "compile": "always"},
    "kernels": {"backend": "triton", "compile": "never"},
    "kernels, compiled": {"backend": "triton", "compile": "always"},
}
# The interpreter takes milliseconds for each sequence, and cannot multiply bfloat16. Dropout differs once compiled.
SMALL_RUN = {"size": "tiny", "steps": 8, "batch_size": 2, "window": 8, "precision": "fp32", "dropout": 0.0}


def job(train, test, target, settings, cache):
    """Its figures, and the probabilities that it streams."""
    marks = [time.perf_counter()]
    model = pysleep.pretrain(train, cache=cache, **settings)
    marks.append(time.perf_counter())
    report = pysleep.probe(model, train, target, test=test, baselines=False, cache=cache)
    marks.append(time.perf_counter())
    live = [epoch["probabilities"] for epoch in replay(report.model, test.iloc[0])]
    marks.append(time.perf_counter())
    figures = {
        "seconds": dict(zip(("pretrain", "probe", "stream"), np.diff(marks).round(1).tolist(), strict=True)),
        "loss": round(model.log[-1]["loss"], 6),
        **{name: round(report.metrics[name], 4) for name in ("auroc", "auroc_within_person")},
    }
    return figures, np.array([epoch["yes"] if epoch else np.nan for epoch in live])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nights")
    parser.add_argument("--target", default="event:Apnea", help="an event")
    add_figures_option(parser)
    options = parser.parse_args()
    console.quiet = True
    nights = pysleep.scan(options.nights)
    train, test = (nights[nights["split"] == side] for side in ("train", "test"))
    shared, plain = {}, None
    if INTERPRETED:
        train, test, shared = train[-2:], test[-1:], SMALL_RUN
    with tempfile.TemporaryDirectory() as cache:
        # The first path should not pay for the cache, for checking the kernels, or for starting the device.
        pysleep.prepare(nights, cache=cache)
        pysleep.pretrain(train, cache=cache, **shared | {"steps": 1})
        for name, settings in PATHS.items():
            figures, streamed = job(train, test, options.target, shared | settings, cache)
            plain = streamed if plain is None else plain
            assert np.array_equal(np.isnan(streamed), np.isnan(plain))
            figures["largest_difference_in_the_stream"] = float(np.nanmax(np.abs(streamed - plain)))
            print(f"{name}: {figures}", flush=True)
            record(options.figures, name, figures)


if __name__ == "__main__":
    main()
