"""The figures of a report, by the names of their files. None names a subject."""

import math
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator
from matplotlib.transforms import ScaledTranslation
from sklearn.metrics import auc, roc_curve

from pysleep.evaluation.report.agreement import limits_of_agreement
from pysleep.evaluation.report.outcome import Outcome, Pairs
from pysleep.hypnogram import UNSCORED, Hypnogram
from pysleep.hypnogram.plot import NotebookFigure, plot_events
from pysleep.inference.results import likeliest
from pysleep.inference.targets import class_names

Figures = dict[str, Figure]

_MODEL, _GUIDE = "#1b5fa8", "0.75"
_COLOURS = {"model": _MODEL, "probe": "#7fb2e0", "untrained": "#8c8c8c", "band_power": "#e08e0b"}
_COLOURS |= {"summaries": "#4d6b1f", "demographics": "#8e5fb0", "covariates": "#8a5a44"}
_OTHER_COLOURS = ("#1a9c7b", "#d1495b", "#a3a300", "#d878c0", "#222222")
_CURVE_AXES = {
    "modality_sets": "Set of modalities",
    "leave_one_out": "Leaving one modality out",
    "modality_count": "Number of modalities",
    "label_fraction": "Share of training subjects with labels",
    "model_size": "Parameters",
}
_MOST_CLASSES_DRAWN = 12
_PANELS_ACROSS = 3


@contextmanager
def style() -> Iterator[None]:
    """Names are the user's text: a dollar sign in one is not mathematics, and a font may lack its letters."""
    # Journals want text that stays text, which these two kinds of font give.
    settings: dict[Any, Any] = {"text.parse_math": False, "font.size": 9, "svg.fonttype": "none", "pdf.fonttype": 42}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def prediction_figures(outcomes: Mapping[str, Outcome]) -> Figures:
    figures: Figures = {}
    task = outcomes["model"].labelled.task
    for index, pairs in enumerate(outcomes["model"].pairs):
        output, names = pairs.output, class_names(pairs.output, task.kind)
        if len(pairs.truth) == 0 or output.width > _MOST_CLASSES_DRAWN:
            continue
        if output.classes:
            ranking = {name: each.pairs[index] for name, each in outcomes.items() if each.has_probabilities}
            own = {
                "confusion": _confusion(pairs, names),
                "calibration": _reliability(pairs),
                "roc": _roc(ranking, names),
            }
        else:
            own = {"survival": _survival(pairs)} if output.time else {"scatter": _scatter(pairs)}
        prefix = re.sub(r"\W+", "_", f"{index + 1}_{output.name[:40]}_") if len(task.outputs) > 1 else ""
        figures |= {prefix + name: figure for name, figure in own.items()}
    return figures


def example_nights(pairs: Pairs, kind: str) -> Figures:
    """The best, the median and the worst night by accuracy, so that the examples are not a flattering choice."""
    accuracy = pd.Series(pairs.truth == pairs.predicted.argmax(1)).groupby(pairs.night).mean().sort_values()
    ranks = {0: "worst", len(accuracy) - 1: "best"} if len(accuracy) > 1 else {}
    if len(accuracy) != 2:
        ranks[len(accuracy) // 2] = "median"
    return {
        f"{name}_night": _night(
            pairs, kind, accuracy.index[rank], f"{name.title()} night: accuracy {accuracy.iloc[rank]:.2f}"
        )
        for rank, name in sorted(ranks.items(), reverse=True)
        if len(accuracy)
    }


def agreement_figure(nights: pd.DataFrame) -> Figure:
    limits = limits_of_agreement(nights)
    figure, panels = _panels("Agreement with the scorer", list(limits.index), height=2.9)
    for axes, (name, row) in zip(panels, limits.iterrows(), strict=True):
        own = nights[nights["statistic"] == name]
        axes.axhline(0, color=_GUIDE, linewidth=1)
        axes.plot((own["model"] + own["scorer"]) / 2, own["model"] - own["scorer"], "o", **_dots())
        lines = row[["low", "bias", "high"]].dropna()
        for line, value in lines.items():
            axes.axhline(value, color="0.2", linewidth=0.9, linestyle="-" if line == "bias" else "--")
        spread = f", limits {row['low']:+.1f} to {row['high']:+.1f}" if len(lines) > 1 else ""
        axes.set_title(f"{name}\nbias {row['bias']:+.1f}{spread}", loc="left", fontsize=9)
        axes.set(xlabel="Mean of model and scorer", ylabel="Model less scorer")
    return figure


def curve_figure(curve: str, rows: pd.DataFrame, metric: str, methods: Sequence[str]) -> Figure:
    figure, (axes,) = _panels(_CURVE_AXES[curve], width=5.4)
    series = list(rows.groupby("setting" if curve == "model_size" else "method", sort=False))
    for turn, (name, own) in enumerate(series):
        line: dict[str, Any] = {"color": _colours(methods)[str(name)], "label": name}
        shift = turn - (len(series) - 1) / 2  # side by side, so that no dot hides another
        if curve in ("modality_sets", "leave_one_out"):
            places = np.arange(len(own)) + shift * min(0.15, 0.7 / len(series))
            axes.hlines(places, own["low"], own["high"], color=line["color"])
            axes.plot(own[metric], places, "o", **line)
            axes.set_yticks(range(len(own)), own["setting"])
            axes.set(xlabel=metric, ylim=(len(own) - 0.5, -0.5))
        else:
            line["transform"] = axes.transData + ScaledTranslation(shift / 12, 0, figure.dpi_scale_trans)
            _draw_series(axes, own, metric, line)
    ticks = rows.drop_duplicates("x")
    if curve in ("label_fraction", "model_size"):
        axes.set_xscale("log")
        labels = ticks["setting"] if curve == "label_fraction" else map(EngFormatter(places=1), ticks["x"])
        axes.set_xticks(ticks["x"], labels)
        axes.xaxis.set_minor_locator(NullLocator())
        axes.margins(0.1)
    elif curve == "modality_count":
        axes.set_xticks(ticks["x"])
    if not axes.get_xlabel():
        axes.set_ylabel(metric)
    if len(series) > 1:
        figure.legend(frameon=False, loc="outside lower center", ncols=min(4, len(series)))
    return figure


def _draw_series(axes: Axes, rows: pd.DataFrame, metric: str, line: dict[str, Any]) -> None:
    """The mean at each place, over its interval, or over its runs where there are several."""
    marks = {name: value for name, value in line.items() if name != "label"}
    alone = rows.drop_duplicates("x", keep=False)
    axes.plot(np.r_[rows["x"], alone["x"], alone["x"]], np.r_[rows[metric], alone["low"], alone["high"]], " ")  # limits
    axes.vlines(alone["x"], alone["low"], alone["high"], **marks)
    axes.plot(rows["x"], rows[metric], ".", alpha=0.35, **marks)
    axes.plot(rows.groupby("x")[metric].mean(), "o-", **line)


def _panels(
    title: str, names: Sequence[str] = (), width: float = 3.6, height: float = 3.5
) -> tuple[Figure, list[Axes]]:
    """A panel for each of `names`, or else one under the title."""
    names = names or [title]
    down = math.ceil(len(names) / _PANELS_ACROSS)
    across = math.ceil(len(names) / down)
    figure = NotebookFigure(figsize=(width * across, height * down), layout="constrained")
    figure.set_label(title)
    panels = [figure.add_subplot(down, across, place) for place in range(1, len(names) + 1)]
    for axes, name in zip(panels, names, strict=True):
        axes.set_title(name, loc="left", fontsize=10, fontweight="bold")
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _colours(methods: Sequence[str]) -> dict[str, str]:
    others = (name for name in methods if name not in _COLOURS)
    return _COLOURS | dict(zip(others, cycle(_OTHER_COLOURS)))


def _dots() -> dict[str, Any]:
    return {"color": _MODEL, "alpha": 0.6, "markersize": 4}


def _confusion(pairs: Pairs, names: Sequence[str]) -> Figure:
    count = len(names)
    cells = np.bincount(pairs.truth.astype(int) * count + pairs.predicted.argmax(1), minlength=count**2)
    cells = cells.reshape(count, count)
    shares = cells / cells.sum(1, keepdims=True).clip(1)
    figure, (axes,) = _panels(f"{pairs.output.name}: confusion")
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares):
        text = f"{share:.0%}\n{cells[row, column]:,}"
        axes.text(column, row, text, ha="center", va="center", fontsize=7.5, color="white" if share > 0.55 else "black")
    axes.set_xticks(range(count), names)
    axes.set_yticks(range(count), names)
    axes.set(xlabel="Predicted", ylabel="Label")
    return figure


def _roc(methods: Mapping[str, Pairs], names: Sequence[str]) -> Figure:
    """A panel for the positive class, or for each class against the rest."""
    ranked = [1] if len(names) == 2 else range(len(names))
    figure, panels = _panels("ROC", [f"{names[index]}: ROC" for index in ranked])
    for axes, index in zip(panels, ranked, strict=True):
        lines = axes.plot([0, 1], [0, 1], ":", color=_GUIDE, linewidth=1)
        labels = ["chance 0.500"]
        for method, pairs in reversed(list(methods.items())):  # the model on top
            if 0 < (positive := pairs.truth == index).sum() < len(positive):
                curve = roc_curve(positive, pairs.predicted[:, index])[:2]
                lines += axes.plot(
                    *curve, color=_colours(list(methods))[method], linewidth=1 + 0.8 * (method == "model")
                )
                labels.append(f"{method} {auc(*curve):.3f}")
        axes.legend(lines[::-1], labels[::-1], title="Area", edgecolor="none", loc="lower right", fontsize=8)
        axes.set(xlabel="False positive rate", ylabel="True positive rate")
    return figure


def _reliability(pairs: Pairs) -> Figure:
    confidence = pairs.predicted.max(1)
    rows = pd.DataFrame({"confidence": confidence, "right": pairs.truth == pairs.predicted.argmax(1)})
    bins = rows.groupby((10 * confidence).astype(int).clip(max=9))
    means = bins.mean()
    figure, (axes,) = _panels(f"{pairs.output.name}: calibration")
    axes.plot([0, 1], [0, 1], color=_GUIDE, linewidth=1)
    axes.scatter(means["confidence"], means["right"], 8 + 300 * bins.size() / len(rows), color=_MODEL)
    axes.set(xlabel="Confidence (larger dots hold more)", ylabel="Accuracy")
    return figure


def _scatter(pairs: Pairs) -> Figure:
    figure, (axes,) = _panels(f"{pairs.output.name}: predicted against label")
    ends = [pairs.truth.min(), pairs.truth.max()]
    axes.plot(ends, ends, color=_GUIDE, linewidth=1)
    axes.plot(pairs.truth, pairs.predicted[:, 0], "o", **_dots())
    axes.set(xlabel="Label", ylabel="Predicted")
    return figure


def _survival(pairs: Pairs) -> Figure:
    """Kaplan and Meier's estimate, for each third of the nights by predicted risk."""
    figure, (axes,) = _panels(f"{pairs.output.name}: by predicted risk", width=5.4)
    thirds = np.array_split(pairs.truth[pairs.predicted[:, 0].argsort()], 3)
    for name, colour, own in zip(("Low", "Middle", "High"), ("#7fb2e0", _MODEL, "#d1495b"), thirds, strict=True):
        own = own[np.lexsort((-own, np.abs(own)))]  # whoever was censored at an event's time was still at risk
        times, left = np.r_[0, np.abs(own)], np.r_[1, np.cumprod(1 - (own > 0) / np.arange(len(own), 0, -1))]
        axes.step(times, left, where="post", color=colour, label=f"{name}: {(own > 0).sum()} of {len(own)}")
        axes.plot(times[1:][own < 0], left[1:][own < 0], "|", color=colour)
    axes.legend(title="Events", frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    axes.set(xlabel=pairs.output.time, ylabel="Share free of the event", ylim=(0, 1.03))
    return figure


def _night(pairs: Pairs, kind: str, night: int, title: str) -> Figure:
    chosen, classes = pairs.night == night, pairs.output.classes
    rows = pairs.row[chosen]
    truth, probabilities = np.full(rows.max() + 1, UNSCORED), np.full((rows.max() + 1, len(classes)), np.nan)
    truth[rows], probabilities[rows] = pairs.truth[chosen], pairs.predicted[chosen]
    if kind == "event":
        return plot_events(probabilities[:, 1], title, truth=truth == 1)
    predicted = Hypnogram(likeliest(probabilities), probabilities, classes=classes)
    return predicted.plot(title, Hypnogram(truth, classes=classes))
