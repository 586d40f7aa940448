"""The figures of a report. None names a subject."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator
from sklearn.metrics import roc_curve

from pysleep.evaluation.report.outcome import Pairs
from pysleep.hypnogram import UNSCORED, Hypnogram
from pysleep.hypnogram.classes import CLASS_SETS
from pysleep.hypnogram.plot import plot_events
from pysleep.inference.results import likeliest

_COLOURS = {"model": "#1b5fa8", "probe": "#7fb2e0", "untrained": "#8c8c8c", "band_power": "#e08e0b"}
_COLOURS |= {"demographics": "#8e5fb0"}
_CURVE_AXES = {
    "modality_sets": "Set of modalities",
    "leave_one_out": "Leaving one modality out",
    "modality_count": "Number of modalities",
    "label_fraction": "Share of training subjects with labels",
    "model_size": "Parameters",
}
_MOST_CLASSES_DRAWN = 12


@contextmanager
def style() -> Iterator[None]:
    """Names are the user's text: a dollar sign in one is not mathematics, and a font may lack its letters."""
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def output_figures(pairs: Pairs) -> Iterator[Figure]:
    if len(pairs.truth) == 0 or pairs.output.width > _MOST_CLASSES_DRAWN:
        return
    yield from (draw(pairs) for draw in ((_confusion, _roc, _reliability) if pairs.output.classes else (_scatter,)))


def example_nights(pairs: Pairs) -> Iterator[Figure]:
    """The best, the median and the worst night by accuracy, so that the examples are not a flattering choice."""
    accuracy = pd.Series(pairs.truth == pairs.predicted.argmax(1)).groupby(pairs.night).mean().sort_values()
    ranks = {0: "Worst night", len(accuracy) - 1: "Best night"} if len(accuracy) > 1 else {}
    if len(accuracy) != 2:
        ranks[len(accuracy) // 2] = "Median night"
    for rank in sorted(ranks, reverse=True) if len(accuracy) else ():
        yield _night(pairs, pairs.night == accuracy.index[rank], f"{ranks[rank]}: accuracy {accuracy.iloc[rank]:.2f}")


def curve_figure(curve: str, rows: pd.DataFrame, metric: str) -> Figure:
    figure, axes = _panel(_CURVE_AXES[curve], width=5.4)
    methods = list(rows.groupby("method", sort=False))
    for turn, (method, own) in enumerate(methods):
        style: dict[str, Any] = {"color": _COLOURS[str(method)], "label": method}
        if curve in ("modality_sets", "leave_one_out"):
            places = np.arange(len(own)) + 0.15 * (turn - (len(methods) - 1) / 2)
            axes.hlines(places, own["low"], own["high"], color=style["color"])
            axes.plot(own[metric], places, "o", **style)
            axes.set_yticks(range(len(own)), own["setting"])
            axes.set(xlabel=metric, ylim=(len(own) - 0.5, -0.5))
        else:
            axes.plot(own["x"], own[metric], ".", color=style["color"], alpha=0.35)
            axes.plot(own.groupby("x")[metric].mean(), "o-", **style)
            axes.set_ylabel(metric)
    if curve == "modality_count":
        axes.set_xticks(rows["x"].unique())
    elif curve == "label_fraction":
        axes.set_xscale("log")
        axes.set_xticks(rows["x"].unique(), rows.drop_duplicates("x")["setting"])
        axes.xaxis.set_minor_locator(NullLocator())
    elif curve == "model_size":
        axes.set_xscale("log")
        axes.set_xticks(rows["x"], map(EngFormatter(places=1), rows["x"]))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.margins(0.15)
        axes.vlines(rows["x"], rows["low"], rows["high"], color=_COLOURS["model"])
        for name, x, y in zip(rows["setting"], rows["x"], rows[metric], strict=True):
            axes.annotate(name, (x, y), xytext=(5, 5), textcoords="offset points")
    if len(methods) > 1:
        figure.legend(frameon=False, loc="outside lower center", ncols=len(methods))
    return figure


def _panel(title: str, width: float = 3.6, height: float = 3.5) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height), layout="constrained")
    figure.set_label(title)
    axes = figure.subplots()
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _confusion(pairs: Pairs) -> Figure:
    classes, count = pairs.output.classes, pairs.output.width
    cells = np.bincount(pairs.truth.astype(int) * count + pairs.predicted.argmax(1), minlength=count**2)
    cells = cells.reshape(count, count)
    shares = cells / cells.sum(1, keepdims=True).clip(1)
    figure, axes = _panel(f"{pairs.output.name}: confusion")
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares):
        text = f"{share:.0%}\n{cells[row, column]:,}"
        axes.text(column, row, text, ha="center", va="center", fontsize=7.5, color="white" if share > 0.55 else "black")
    axes.set_xticks(range(count), classes)
    axes.set_yticks(range(count), classes)
    axes.set(xlabel="Predicted", ylabel="Label")
    return figure


def _roc(pairs: Pairs) -> Figure:
    figure, axes = _panel(f"{pairs.output.name}: ROC")
    axes.plot([0, 1], [0, 1], color="0.8", linewidth=1)
    lines, names = [], []
    for index, name in enumerate(pairs.output.classes):
        positive = pairs.truth == index
        if positive.any() and not positive.all() and (index or pairs.output.width > 2):
            lines += axes.plot(*roc_curve(positive, pairs.predicted[:, index])[:2])
            names.append(name)
    if lines:
        axes.legend(lines, names, frameon=False, loc="lower right")
    axes.set(xlabel="False positive rate", ylabel="True positive rate")
    return figure


def _reliability(pairs: Pairs) -> Figure:
    confidence = pairs.predicted.max(1)
    rows = pd.DataFrame({"confidence": confidence, "right": pairs.truth == pairs.predicted.argmax(1)})
    bins = rows.groupby((10 * confidence).astype(int).clip(max=9))
    means = bins.mean()
    figure, axes = _panel(f"{pairs.output.name}: calibration")
    axes.plot([0, 1], [0, 1], color="0.8", linewidth=1)
    axes.scatter(means["confidence"], means["right"], 8 + 300 * bins.size() / len(rows), color=_COLOURS["model"])
    axes.set(xlabel="Confidence", ylabel="Accuracy")
    return figure


def _scatter(pairs: Pairs) -> Figure:
    figure, axes = _panel(f"{pairs.output.name}: predicted against label")
    ends = [pairs.truth.min(), pairs.truth.max()]
    axes.plot(ends, ends, color="0.8", linewidth=1)
    axes.plot(pairs.truth, pairs.predicted[:, 0], "o", color=_COLOURS["model"], alpha=0.6, markersize=4)
    axes.set(xlabel="Label", ylabel="Predicted")
    return figure


def _night(pairs: Pairs, chosen: np.ndarray, title: str) -> Figure:
    rows, classes = pairs.row[chosen], pairs.output.classes
    truth, probabilities = np.full(rows.max() + 1, UNSCORED), np.full((rows.max() + 1, len(classes)), np.nan)
    truth[rows], probabilities[rows] = pairs.truth[chosen], pairs.predicted[chosen]
    if classes not in CLASS_SETS:
        return plot_events(probabilities[:, 1], title, truth=truth == 1)
    predicted = Hypnogram(likeliest(probabilities), probabilities, classes=classes)
    return predicted.plot(title, Hypnogram(truth, classes=classes))
