"""What sleep2vec learns at size `tiny`, in a few core-minutes: python -m bench.recipes.sleep2vec [REAL_DATA]

Cross-modal retrieval on people held out, and DASH against plain InfoNCE for transfer to an unseen simulated site.
REAL_DATA is a folder that holds cohorts/oximetry. Without it only the simulated nights are used.
"""

import argparse
import tempfile
import warnings
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.nn import functional as F

import pysleep
from pysleep.inference.features import encode_tracks
from pysleep.progress import console

CANDIDATES = 20
SEEDS = (0, 1, 2)
OXIMETRY_STEPS, SIMULATED_STEPS = 1500, 700


def pretrained(nights, cache, **settings):
    return pysleep.pretrain(nights, "sleep2vec", "tiny", cache=cache, held_out_fraction=0, validations=1, **settings)


def projected_windows(network, tracks):
    """Per modality, a night cut into whole windows: (windows, T, D) unit projections and (windows, T) validity."""
    window, found = network.config.window, {}
    for name in network.held_by(tracks):
        tokens, valid = (
            x.unfold(0, window, window).movedim(-1, 1) for x in encode_tracks(network, name, tracks, False)
        )
        found[name] = F.normalize(network.projection(network.contextualise(name, tokens, valid)), dim=-1), valid
    return found


def hits(first, second, generator):
    """Whether each valid epoch of `first` is closest to itself in `second`, among CANDIDATES windows.

    Candidates share their place in the window, which would otherwise give the answer away.
    """
    (a, a_valid), (b, b_valid) = first, second
    groups = torch.randperm(len(a), generator=generator)[: len(a) // CANDIDATES * CANDIDATES].view(-1, CANDIDATES)
    closest = torch.einsum("gitd,gjtd->gtij", a[groups], b[groups]).argmax(-1).cpu()
    complete = (a_valid & b_valid)[groups].all(1).cpu()
    return (closest == torch.arange(CANDIDATES))[complete].flatten()


@torch.no_grad()
def retrieval(model, nights, cache):
    """Top-1 accuracy for each ordered pair of modalities, with candidates from anyone and from the same night."""
    prepared = pysleep.prepare(nights, "sleep2vec", cache=cache)
    projected = [projected_windows(model.network, prepared.open(night)) for night in range(len(prepared.nights))]
    generator, rows = torch.Generator().manual_seed(0), {}
    for pair in permutations(model.modalities, 2):
        views = [[night[name] for name in pair] for night in projected if set(pair) <= night.keys()]
        everyone = [[torch.cat(parts) for parts in zip(*side, strict=True)] for side in zip(*views, strict=True)]
        rows[pair] = {
            "anyone": hits(*everyone, generator).float().mean().item(),
            "same night": torch.cat([hits(*view, generator) for view in views]).float().mean().item(),
        }
    return pd.DataFrame(rows).T


def show_retrieval(label, table):
    print(f"{label:46}{table['anyone'].mean():8.1%}{table['same night'].mean():12.1%}", flush=True)


def oximetry(folder, cache):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pysleep.InputWarning)
        nights = pysleep.scan(folder)
    train, test = (nights[nights["split"] == side] for side in ("train", "test"))
    model = pretrained(train, cache, steps=OXIMETRY_STEPS)
    label = f"Real SpO2 and IBI, {len(train)} + {len(test)} people"
    show_retrieval(label, retrieval(model, test, cache))
    show_retrieval("  untrained", retrieval(model.untrained(), test, cache))


def simulated(cache):
    nights = pysleep.scan(pysleep.simulate(cache / "nights", people=32, hours=3, sites=4, site_artefacts=3.0))
    train, unseen = nights[nights["site"] != "site4"], nights[nights["site"] == "site4"]
    models = {
        name: [pretrained(train, cache, steps=SIMULATED_STEPS, dash=dash, seed=seed) for seed in SEEDS]
        for name, dash in (("DASH", True), ("plain InfoNCE", False))
    }
    models["untrained"] = [model.untrained() for model in models["DASH"]]

    for name, runs in models.items():
        table = sum(retrieval(model, unseen, cache) for model in runs) / len(runs)
        show_retrieval(f"Simulated, nine signals, {name}", table)
        if name == "DASH":
            ranked = table.groupby(lambda pair: " and ".join(sorted(pair))).mean().sort_values("same night")
            for pair in ranked.index[:-4:-1]:
                show_retrieval(f"  {pair}", ranked.loc[[pair]])
            show_retrieval("  the median pair", ranked.median().to_frame().T)

    print(f"\nStaging kappa at an unseen simulated site ({len(train)} + {len(unseen)} people), seeds {SEEDS}")
    for name, runs in models.items():
        reports = (pysleep.probe(model, train, test=unseen, baselines=False, cache=cache) for model in runs)
        kappas = [report.metrics["kappa"] for report in reports]
        print(f"{name:15}{''.join(f'{kappa:7.3f}' for kappa in kappas)}   mean {np.mean(kappas):.3f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real_data", nargs="?", type=Path)
    real_data = parser.parse_args().real_data
    console.quiet = True
    print(f"Top-1 retrieval among {CANDIDATES}; chance is {1 / CANDIDATES:.0%}.")
    print(f"{'Candidates from':>46}{'anyone':>8}{'same night':>12}")
    with tempfile.TemporaryDirectory() as cache:
        if real_data:
            oximetry(real_data / "cohorts" / "oximetry", Path(cache))
        simulated(Path(cache))


if __name__ == "__main__":
    main()
