"""The hypnogram and hypnodensity figure, drawn without pyplot and its global state."""

import datetime
import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MultipleLocator

from pysleep.hypnogram.classes import UNSCORED, Staged, runs
from pysleep.io.clock import EPOCH_SECONDS, seconds_of_day

# From top to bottom, as hypnograms are drawn. Deeper sleep is darker, and no pair relies on red against green.
_COLOURS = {
    "W": "#f0b93f",
    "REM": "#d1495b",
    "N1": "#a6d4ee",
    "N2": "#4a94cc",
    "Light": "#4a94cc",
    "NREM": "#2f6cab",
    "Sleep": "#2f6cab",
    "N3": "#1b3a70",
    "Deep": "#1b3a70",
}
_TICK_HOURS = (1 / 60, 5 / 60, 0.25, 0.5, 1, 2, 3, 6, 12, 24, 72)
_MAX_TICKS = 12


class NotebookFigure(Figure):
    """A notebook shows a plain Figure only once pyplot has been used."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def plot_hypnogram(hypnogram: Staged, title: str | None, truth: Staged | None) -> Figure:
    panels = 1 + (hypnogram.probabilities is not None) + (truth is not None)
    figure, axes, edges = _night_figure(panels, len(hypnogram), hypnogram.start_time, title)
    order = [name for name in _COLOURS if name in hypnogram.classes]

    own = axes if truth is None else axes[1:]
    if truth is not None:
        _draw_stages(axes[0], truth, order, edges)
        _shade_unscored(axes[0], truth.stages, edges)
        axes[0].set_ylabel("Truth")
        axes[1].set_ylabel("Predicted")
    _draw_stages(own[0], hypnogram, order, edges)
    if hypnogram.probabilities is not None:
        columns = [hypnogram.classes.index(name) for name in order]
        _draw_density(own[1], hypnogram.probabilities[:, columns], order, edges)
    for panel in own:
        _shade_unscored(panel, hypnogram.stages, edges)
    _add_legend(axes[-1])
    return figure


def plot_events(
    probability: np.ndarray,
    title: str | None,
    start_time: datetime.time | None = None,
    truth: np.ndarray | None = None,
) -> Figure:
    """Each epoch's probability of an event, under bars for the epochs detected and for those that the scorer marked."""
    figure, (axes,), edges = _night_figure(1, len(probability), start_time, title)
    axes.stairs(np.nan_to_num(probability), edges, fill=True, color=_COLOURS["N2"], linewidth=0)
    axes.axhline(0.5, color="0.55", linewidth=0.6)
    bars = [("Detected", probability > 0.5, _COLOURS["N3"]), ("Truth", truth, _COLOURS["REM"])]
    for row, (name, marked, colour) in enumerate(bars):
        if marked is not None:
            axes.broken_barh(_spans(marked, edges), (1.04 + 0.1 * row, 0.07), facecolor=colour, label=name)
    _shade_unscored(axes, np.where(np.isnan(probability), UNSCORED, 0), edges)
    axes.set(ylim=(0, 1.24), yticks=(0, 0.5, 1), ylabel="Probability")
    _add_legend(axes)
    return figure


def _night_figure(
    panels: int, epochs: int, start_time: datetime.time | None, title: str | None
) -> tuple[Figure, np.ndarray, np.ndarray]:
    """The figure, its panels, and the edges of the epochs in hours."""
    figure = NotebookFigure(figsize=(11, 0.7 + 1.9 * panels), dpi=120, layout="constrained")
    axes = figure.subplots(panels, sharex=True, squeeze=False)[:, 0]
    edges = ((seconds_of_day(start_time) if start_time else 0) + np.arange(epochs + 1) * EPOCH_SECONDS) / 3600
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    _label_time(axes[-1], edges, is_clock=start_time is not None)
    if title:
        figure.set_label(title)
        axes[0].set_title(title, loc="left", parse_math=False)
    return figure, axes, edges


def _add_legend(axes: Axes) -> None:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def _draw_stages(axes: Axes, hypnogram: Staged, order: list[str], edges: np.ndarray) -> None:
    starts, lengths = runs(hypnogram.stages)
    levels = np.array([*map(order.index, hypnogram.classes), np.nan])[hypnogram.stages[starts]]
    left, right = edges[starts], edges[starts + lengths]
    axes.plot(np.c_[left, right].ravel(), levels.repeat(2), color="0.55", linewidth=0.6, zorder=1)
    for level, name in enumerate(order):
        here = levels == level
        axes.hlines(levels[here], left[here], right[here], color=_COLOURS[name], linewidth=6)
    axes.set_yticks(range(len(order)), order)
    axes.set_ylim(len(order) - 0.5, -0.5)


def _draw_density(axes: Axes, probabilities: np.ndarray, order: list[str], edges: np.ndarray) -> None:
    shares = np.nan_to_num(probabilities)
    tops = shares[:, ::-1].cumsum(axis=1)[:, ::-1]
    for name, top in zip(order, tops.T, strict=True):
        # Each band is drawn from zero and covered by the next, which leaves no seams.
        axes.fill_between(edges, np.pad(top, (0, 1)), step="post", color=_COLOURS[name], linewidth=0, label=name)
    axes.set(ylim=(0, 1), yticks=(0, 0.5, 1), ylabel="Probability")


def _shade_unscored(axes: Axes, stages: np.ndarray, edges: np.ndarray) -> None:
    if spans := _spans(stages == UNSCORED, edges):
        axes.broken_barh(spans, (0, 1), transform=axes.get_xaxis_transform(), facecolor="0.9", label="Unscored")


def _spans(marked: np.ndarray, edges: np.ndarray) -> list[tuple[float, float]]:
    starts, lengths = runs(marked)
    return list(zip(edges[starts][marked[starts]], lengths[marked[starts]] * EPOCH_SECONDS / 3600, strict=True))


def _label_time(axes: Axes, edges: np.ndarray, is_clock: bool) -> None:
    def label(hours: float, _position: int | None) -> str:
        hour, minute = divmod(round(hours * 60), 60)
        return f"{hour % 24:02d}:{minute:02d}" if is_clock else f"{hour}:{minute:02d}"

    span = max(edges[-1] - edges[0], EPOCH_SECONDS / 3600)
    step = next((step for step in _TICK_HOURS if span / step <= _MAX_TICKS), span / _MAX_TICKS)
    axes.xaxis.set_major_locator(MultipleLocator(step))
    axes.xaxis.set_major_formatter(FuncFormatter(label))
    axes.set(xlim=(edges[0], edges[0] + span), xlabel="Time of day" if is_clock else "Time from the start (h:min)")
