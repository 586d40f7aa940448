"""Live scoring with every modality: one bed on the CPU, and a ward of 1,000 beds where there is a GPU.

python -m bench.inference.live [--quick] [--beds N]

A ward's time is given in two parts. "step" advances every bed by one epoch, from queued epochs to results on the
host. "feed" is the CPU's resampling and normalising, which in use is spread over the 30 s as samples arrive.
"""

import argparse
import tempfile
import warnings
from functools import partial
from pathlib import Path
from statistics import median

import torch

import pysleep
from bench.figures import add_figures_option, record
from bench.inference.setting import add_clock_option, machine, timed, untrained_stager, verdict
from pysleep.recipes import DEFAULT_RECIPE, RECIPES

REAL_TIME_TARGET = 300
STEP_TARGET_SECONDS = 0.1
WARM_UP = 2


def simulated_epochs(count):
    """The channels of a full montage, and their samples for each of `count` epochs."""
    with tempfile.TemporaryDirectory() as folder:
        pysleep.simulate(folder, people=1, hours=count / 120, sites=1)
        (path,) = Path(folder).glob("*.edf")
        channels = pysleep.read_header(path).channels
        with warnings.catch_warnings(action="ignore", category=pysleep.InputWarning):  # the belts have no unit
            signals = pysleep.read_epochs(path, {channel.label: None for channel in channels}).signals
    return channels, [{label: epochs[index] for label, epochs in signals.items()} for index in range(count)]


def one_bed(model, channels, epochs, clock):
    """Seconds of work for 30 s of signal, pushed a second at a time. Every step runs a full window."""
    stream, scored = model.stream(channels), []

    def push_epoch(epoch):
        for second in range(30):
            scored.extend(stream.push({label: samples.reshape(30, -1)[second] for label, samples in epoch.items()}))

    seconds = [timed(partial(push_epoch, epoch), clock) for epoch in epochs]
    assert len(scored) == len(epochs) - 1 and all(epoch.stage >= 0 for epoch in scored)
    return median(seconds[WARM_UP:])


def many_beds(model, channels, epochs, beds, precision, clock):
    ward, feeds, steps, scored = model.ward(precision=precision), [], [], []
    for bed in range(beds):
        ward.admit(bed, channels)
    for epoch in epochs:
        feeds.append(timed(partial(ward.feed, dict.fromkeys(range(beds), epoch)), clock))
        steps.append(timed(lambda: scored.append(ward.step()), clock))
    assert [len(each) for each in scored[-1].values()] == [1] * beds
    return median(feeds[WARM_UP:]), median(steps[WARM_UP:])


def report_one_bed(recipes, sizes, channels, epochs, clock):
    print(f"One bed on the CPU, {len(channels)} simulated channels; {machine()}")
    print(f"{'recipe':10}{'size':6}{'ms an epoch':>12}{'real time':>11}  target")
    for size in sizes:
        for recipe in recipes:
            seconds = one_bed(untrained_stager(recipe, size), channels, epochs, clock)
            met = verdict(recipe, 30 / seconds >= REAL_TIME_TARGET, f"{REAL_TIME_TARGET}x") if size == "base" else ""
            print(f"{recipe:10}{size:6}{1000 * seconds:12.1f}{30 / seconds:10.0f}x  {met}")


def report_ward(models, beds, channels, epochs, options):
    has_gpu = torch.cuda.is_available()
    print(f"{beds} beds on {torch.cuda.get_device_name() if has_gpu else 'the CPU'}")
    print(f"{'recipe':10}{'size':6}{'precision':10}{'step ms':>9}{'feed ms':>9}  target for the step")
    for recipe, size in models:
        model = untrained_stager(recipe, size, "cuda" if has_gpu else "cpu")
        for precision in ("fp32", "bf16") if has_gpu else ("fp32",):
            feed, step = many_beds(model, channels, epochs, beds, precision, options.clock)
            judged = has_gpu and beds == 1000 and size == "base"
            met = verdict(recipe, step < STEP_TARGET_SECONDS, "100 ms") if judged else ""
            print(f"{recipe:10}{size:6}{precision:10}{1000 * step:9.1f}{1000 * feed:9.1f}  {met}")
            figures = {"step_ms": round(1000 * step, 1), "feed_ms": round(1000 * feed), "verdict": met or None}
            record(options.figures, f"{beds} beds, {recipe} {size}, {precision}", figures)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="tiny models and 8 beds: shows only that this runs")
    parser.add_argument("--headline", action="store_true", help="only the ward, of Omni-Sleep and the default model")
    parser.add_argument("--recipes", nargs="+", default=list(RECIPES))
    parser.add_argument("--beds", type=int, help="run a ward of this many, on the CPU if there is no GPU")
    add_clock_option(parser)
    add_figures_option(parser)
    options = parser.parse_args()
    beds = options.beds or (8 if options.quick else 1000 if torch.cuda.is_available() else 0)
    sizes = ["tiny"] if options.quick else ["small", "base"]
    channels, epochs = simulated_epochs(WARM_UP + (3 if options.quick else 5))

    models = [("omnisleep", sizes[-1]), (DEFAULT_RECIPE, sizes[0])]
    if not options.headline:
        report_one_bed(options.recipes, sizes, channels, epochs, options.clock)
        models = [(recipe, sizes[-1]) for recipe in options.recipes]
    if beds:
        report_ward(models, beds, channels, epochs, options)
    else:
        print("1,000 beds in under 100 ms: not measured, since there is no GPU")


if __name__ == "__main__":
    main()
