"""The picture of a run's log."""

from pathlib import Path

import pandas as pd

from pysleep.files import replacing
from pysleep.training.run_folder import Record

_NOT_LOSSES = ["gradient_norm", "learning_rate", "seconds_per_step", "skipped"]


def plot_curves(log: list[Record], path: Path) -> None:
    from matplotlib.figure import Figure  # slow to import, and `prepare` never needs it

    table = pd.DataFrame(log).set_index("step")
    panels = {
        "Loss": table.drop(columns=_NOT_LOSSES, errors="ignore").filter(regex="^(?!spread/|rank/)"),
        "Spread of embeddings": table.filter(like="spread/"),
        "Effective rank of embeddings": table.filter(like="rank/"),
    }
    figure = Figure(figsize=(13, 3.6), layout="constrained")
    for axes, (title, curves) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        for name, curve in curves.items():
            axes.plot(curve.dropna(), marker=".", label=str(name).split("/")[-1].replace("_", " "))
        axes.set(title=title, xlabel="Step", ylim=(0, None))
        if len(curves.columns):
            axes.legend(frameon=False, fontsize="small")
    with replacing(path) as partial:
        figure.savefig(partial, dpi=110)
