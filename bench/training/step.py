"""The whole training step, from the cache to the optimiser: python -m bench.training.step [--quick]

Every figure comes from the log of `pysleep.pretrain` on simulated nights, in the recipe's last stage.
"""

import argparse
import resource
import sys
import tempfile
from dataclasses import dataclass, fields
from pathlib import Path
from statistics import mean, median

import torch

import pysleep
from bench.figures import add_figures_option, record, verdict
from bench.ops.timing import timed
from bench.processes import in_processes
from pysleep.devices import has_bf16, pick_device
from pysleep.progress import console
from pysleep.recipes import DEFAULT_RECIPE, DEFAULT_SIZE, RECIPES, configure

CPU_TARGETS = {torch.bfloat16: 0.26, torch.float32: 0.30}  # epochs a second for each GFLOP/s
CPU_BYTES_TARGET = 3.5e9
H100_EPOCHS_TARGET = 100_000
H100_PEAK_SHARE_TARGET = 0.5
GPU_BYTES_PER_RUN = 10e9  # while it compiles, on average over the headline's runs
GPU_CANDIDATES = {
    "pysleep": {"compile": "always"},  # as in a long run
    "pysleep with CUDA graphs": {"compile": "always", "cuda_graphs": True},
    "torch ops with CUDA graphs": {"backend": "torch", "compile": "always", "cuda_graphs": True},
    "torch ops, eager": {"backend": "torch", "compile": "never"},
}


@dataclass(frozen=True)
class Run:
    manifest: Path
    recipe: str
    size: str
    device: torch.device
    candidate: str = "pysleep"

    def pretrain(self, **settings):
        recipe, config = configure(self.recipe, self.size, {})
        if "warmup_fraction" in {field.name for field in fields(recipe.Config)}:
            settings["warmup_fraction"] = 0.0
        settings = {"batch_size": config.batch_size, "held_out_fraction": 0, "validations": 1} | settings
        place = {"device": self.device, "cache": self.manifest.parent}
        return pysleep.pretrain(self.manifest, self.recipe, self.size, **place, **settings)


def precision(device):
    return torch.bfloat16 if has_bf16(device) else torch.float32


def matrix_gflops(device):
    side = 8192 if device.type == "cuda" else 2048
    a, b = torch.randn(2, side, side, device=device).to(precision(device))
    return 2 * side**3 / min(timed(lambda: a @ b, device.type) for _ in range(3)) / 1e9


def measure(run, turns):
    console.quiet = True
    on_gpu = run.device.type == "cuda"
    settings = {"batch_size": 2, "steps": 2, "log_every": 1}
    with turns.preparing():
        if on_gpu:
            settings = {"steps": 60, "log_every": 10} | GPU_CANDIDATES[run.candidate]
            # The compiler needs the real shapes. The others only load their kernels, in little memory.
            run.pretrain(**settings | {"steps": 1} | ({} if settings["compile"] == "always" else {"batch_size": 2}))
            torch.cuda.empty_cache()
        else:
            torch.set_num_threads(1)
    with turns.alone():
        model = run.pretrain(**settings)
        resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        peak = torch.cuda.max_memory_allocated(run.device) if on_gpu else resident
        torch.cuda.empty_cache()
        gflops = matrix_gflops(run.device)
    seconds = median(each["seconds_per_step"] for each in model.log[1:])  # the first record holds the warm-up
    return model.config.batch_size * model.config.window / seconds, gflops, peak


def sleep2vec_flops_per_epoch():
    """Matrix products for both views, forward and backward. The loss and the [CLS] token are left out."""
    recipe, config = configure("sleep2vec", "base", {})
    with torch.device("meta"):
        network = recipe(config)

    def weights(module):
        return sum(tensor.numel() for tensor in module.parameters() if tensor.ndim > 1)

    tokenizer = 4 * mean(map(weights, network.encoders.values()))  # the samples need no gradient
    attention = 12 * config.layers * config.window * config.width
    return 2 * (6 * (weights(network.backbone) + weights(network.projection)) + attention + tokenizer)


def against_targets(run, speed, gflops, peak):
    if run.device.type == "cpu" and run.recipe == "omnisleep":
        target = CPU_TARGETS[precision(run.device)]
        return {
            "epochs_per_gflop": round(speed / gflops, 2),
            f"{target} epochs a GFLOP": verdict(speed / gflops >= target),
            f"{CPU_BYTES_TARGET / 1e9} GB": verdict(peak < CPU_BYTES_TARGET),
        }
    if run.device.type == "cpu" or not run.candidate.startswith("pysleep"):
        return {}
    if run.recipe == "sleep2vec":
        share = speed * sleep2vec_flops_per_epoch() / 1e9 / gflops
        return {"share_of_peak": round(share, 2), "half of the peak": verdict(share >= H100_PEAK_SHARE_TARGET)}
    return (
        {f"{H100_EPOCHS_TARGET:,} a second": verdict(speed >= H100_EPOCHS_TARGET)} if run.recipe == "omnisleep" else {}
    )


def report(runs, at_once, path):
    """Whether every run finished."""
    finished = True
    for run, outcome in in_processes(measure, runs, at_once):
        if isinstance(outcome, BaseException):
            finished, figures = False, {"failed": repr(outcome)[:500]}
        else:
            speed, gflops, peak = outcome
            figures = {"epochs_per_second": round(speed), "peak_gb": round(peak / 1e9, 1), "gflops": round(gflops)}
            figures |= against_targets(run, *outcome)
        name = f"{run.recipe} {run.size}, {run.candidate}"
        print(f"{name:45}", "; ".join(f"{key}: {value}" for key, value in figures.items()), flush=True)
        record(path, name, figures)
    return finished


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="Omni-Sleep, and on a GPU the default recipe too")
    parser.add_argument("--device", help="cpu or cuda; by default the GPU if there is one")
    add_figures_option(parser)
    options = parser.parse_args()
    device = pick_device(options.device)
    console.quiet = True
    with tempfile.TemporaryDirectory() as folder:
        if device.type == "cpu":
            print(f"One CPU thread, {precision(device)}, two windows a step. The H100 targets are not measured.")
            manifest = pysleep.simulate(Path(folder), people=2, hours=2)
            runs = [Run(manifest, recipe, "base", device) for recipe in (["omnisleep"] if options.quick else RECIPES)]
            sys.exit(not report(runs, 1, options.figures))
        print(f"{torch.cuda.get_device_name(device)}, {precision(device)}, each recipe's full batch.")
        manifest = pysleep.simulate(Path(folder), people=6, hours=8)

        def runs_of(*models):
            return [Run(manifest, *model, device, candidate) for model in models for candidate in GPU_CANDIDATES]

        at_once = max(1, int(torch.cuda.get_device_properties(device).total_memory // GPU_BYTES_PER_RUN))
        finished = report(runs_of(("omnisleep", "base"), (DEFAULT_RECIPE, DEFAULT_SIZE)), at_once, options.figures)
        if not options.quick:
            finished &= report(runs_of(("sleep2vec", "base")), 1, options.figures)
        sys.exit(not finished)


if __name__ == "__main__":
    main()
