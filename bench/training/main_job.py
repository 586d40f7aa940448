"""Pretrain, probe and stream a night, on the tuned path and on plain PyTorch: python -m bench.training.main_job NIGHTS

NIGHTS is a manifest whose `split` column says train or test. The last path needs a GPU.
"""

import argparse
import tempfile
import time

import numpy as np

import pysleep
from bench.figures import add_figures_option, record
from pysleep.inference.replay import replay
from pysleep.progress import console

PATHS = {
    "plain PyTorch": {"backend": "torch", "compile": "never", "cuda_graphs": False},
    "defaults": {},
    "kernels, compiled": {"backend": "triton", "compile": "always"},
}


def job(train, test, options, settings, cache):
    marks = [time.perf_counter()]
    model = pysleep.pretrain(train, size=options.size, cache=cache, **settings)
    marks.append(time.perf_counter())
    report = pysleep.probe(model, train, options.target, test=test, baselines=False, cache=cache)
    marks.append(time.perf_counter())
    live = [epoch["probabilities"] for epoch in replay(report.model, test.iloc[0])]
    marks.append(time.perf_counter())
    offline = report.model.predict(test.iloc[0], lookahead=0)["probability"].to_numpy()
    streamed = np.array([epoch["yes"] if epoch else np.nan for epoch in live])
    assert np.array_equal(np.isnan(streamed), np.isnan(offline))
    return {
        "steps": model.config.steps,
        "ms_a_step": round(1000 * np.median([each["seconds_per_step"] for each in model.log]), 1),
        "seconds": dict(zip(("pretrain", "probe", "stream"), np.diff(marks).round(1).tolist(), strict=True)),
        "held_out_loss": round(model.log[-1]["held_out_loss"], 4),
        **{name: round(report.metrics[name], 4) for name in ("auroc", "auroc_within_person")},
        "stream_less_file": float(np.nanmax(np.abs(streamed - offline))),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nights")
    parser.add_argument("--target", default="event:Apnea", help="an event")
    parser.add_argument("--size")
    add_figures_option(parser)
    options = parser.parse_args()
    console.quiet = True
    nights = pysleep.scan(options.nights)
    train, test = (nights[nights["split"] == side] for side in ("train", "test"))
    with tempfile.TemporaryDirectory() as cache:
        # The first path should not pay for the cache, for checking the kernels, or for starting the device.
        pysleep.prepare(nights, cache=cache)
        pysleep.pretrain(train, size=options.size, cache=cache, steps=1)
        for name, settings in PATHS.items():
            figures = job(train, test, options, settings, cache)
            print(f"{name}: {figures}", flush=True)
            record(options.figures, name, figures)


if __name__ == "__main__":
    main()
