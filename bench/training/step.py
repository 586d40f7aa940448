"""The whole training step, from the cache to the optimiser: python -m bench.training.step [--quick]

Every figure comes from the log of `pysleep.pretrain` on simulated nights, at size `base` and in the last stage.
On a GPU the full run compiles each recipe twice, which takes many minutes.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import fields
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import torch

import pysleep
from pysleep.devices import has_bf16, pick_device
from pysleep.progress import console
from pysleep.recipes import RECIPES, configure

CPU_TARGETS = {torch.bfloat16: 0.26, torch.float32: 0.30}  # epochs a second for each GFLOP/s
CPU_BYTES_TARGET = 3.5e9
H100_EPOCHS_TARGET = 100_000
H100_PEAK_SHARE_TARGET = 0.5
GPU_CANDIDATES = {
    "pysleep": {},
    "torch, eager": {"backend": "torch", "compile": "never"},
    "torch, compiled": {"backend": "torch", "compile": "always"},
}


class Result(NamedTuple):
    epochs_per_second: float
    matrix_gflops: float
    peak_bytes: int


def precision(device):
    return torch.bfloat16 if has_bf16(device) else torch.float32


def matrix_gflops(device):
    side, products = (8192, 20) if device.type == "cuda" else (2048, 1)
    a, b = torch.randn(2, side, side, device=device).to(precision(device))
    seconds = []
    for _ in range(5):
        start = time.monotonic()
        for _ in range(products):
            product = a @ b
        product[0, 0].item()
        seconds.append(time.monotonic() - start)
    return 2 * side**3 * products / min(seconds) / 1e9


def measure(manifest, recipe, device, settings):
    console.quiet = True
    if device.type == "cpu":
        torch.set_num_threads(1)
    if "warmup_fraction" in {field.name for field in fields(RECIPES[recipe].Config)}:
        settings = settings | {"warmup_fraction": 0.0}
    gflops = matrix_gflops(device)
    model = pysleep.pretrain(
        manifest, recipe, "base", device=device, cache=manifest.parent, held_out_fraction=0, validations=1, **settings
    )
    seconds = min(record["seconds_per_step"] for record in model.log[1:])  # the first record holds the warm-up
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    peak = torch.cuda.max_memory_allocated(device) if device.type == "cuda" else resident
    return Result(model.config.batch_size * model.config.window / seconds, max(gflops, matrix_gflops(device)), peak)


def measure_alone(*arguments):
    """In a new process, so that its peak memory and its compiled code are its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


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


def verdict(met):
    return "met" if met else "MISSED"


def report_cpu(manifest, recipes, device):
    target = CPU_TARGETS[precision(device)]
    print(f"One CPU thread, {precision(device)}, two windows a step, beside a 2048-square product.")
    print(f"{'recipe':11}{'epochs/s':>9}{'GFLOP/s':>9}{'ratio':>7}{'peak GB':>9}  target")
    for recipe in recipes:
        speed, gflops, peak = measure_alone(manifest, recipe, device, {"batch_size": 2, "steps": 2, "log_every": 1})
        note = ""
        if recipe == "omnisleep":
            note = f"ratio {target:.2f}: {verdict(speed / gflops >= target)}; "
            note += f"{CPU_BYTES_TARGET / 1e9} GB: {verdict(peak < CPU_BYTES_TARGET)}"
        print(f"{recipe:11}{speed:9.1f}{gflops:9.0f}{speed / gflops:7.2f}{peak / 1e9:9.2f}  {note}", flush=True)


def report_gpu(manifest, recipes, device, candidates):
    print(f"{torch.cuda.get_device_name(device)}, {precision(device)}, each recipe's full batch.")
    print(f"{'recipe':11}{'candidate':17}{'epochs/s':>10}{'peak GB':>9}  target on an H100")
    for recipe in recipes:
        run = {"batch_size": configure(recipe, "base", {})[1].batch_size, "steps": 200, "log_every": 50}
        for candidate in candidates:
            try:
                speed, gflops, peak = measure_alone(manifest, recipe, device, run | GPU_CANDIDATES[candidate])
            except pysleep.InputError as error:
                print(f"{recipe:11}{candidate:17}{error}")
                continue
            note = ""
            if (recipe, candidate) == ("omnisleep", "pysleep"):
                note = f"{H100_EPOCHS_TARGET:,}: {verdict(speed >= H100_EPOCHS_TARGET)}"
            elif recipe == "sleep2vec":
                share = speed * sleep2vec_flops_per_epoch() / 1e9 / gflops
                note = f"{share:.0%} of {gflops / 1e3:.0f} TFLOP/s"
                if candidate == "pysleep":
                    note += f"; {H100_PEAK_SHARE_TARGET:.0%}: {verdict(share >= H100_PEAK_SHARE_TARGET)}"
            print(f"{recipe:11}{candidate:17}{speed:10,.0f}{peak / 1e9:9.1f}  {note}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="Omni-Sleep alone, and no compiled peer")
    parser.add_argument("--device", help="cpu or cuda; by default the GPU if there is one")
    options = parser.parse_args()
    device, recipes = pick_device(options.device), ["omnisleep"] if options.quick else list(RECIPES)
    console.quiet = True
    with tempfile.TemporaryDirectory() as folder:
        if device.type == "cpu":
            report_cpu(pysleep.simulate(Path(folder), people=2, hours=2), recipes, device)
            print("The H100 targets are not measured on a CPU.")
        else:
            candidates = list(GPU_CANDIDATES)[: 2 if options.quick else None]
            report_gpu(pysleep.simulate(Path(folder), people=12, hours=8), recipes, device, candidates)


if __name__ == "__main__":
    main()
