"""The charts, each an image in a data URI.

They hold numbers and our own words only. Column names and labels stay in the HTML, where the
template escapes them and the browser has a font for them.
"""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from kmeans_parallel.core.data.matrices import Array
from kmeans_parallel.core.evaluation.figures import Evaluation
from kmeans_parallel.core.evaluation.projection import Projection
from kmeans_parallel.core.evaluation.sweep import Sweep
from kmeans_parallel.core.evaluation.verdict import NATURAL_VALLEY, OVERLAPPING_VALLEY
from kmeans_parallel.report.style import (
    ACCENT,
    FAINT,
    INK,
    LINE,
    SECOND,
    VERDICT_COLOURS,
    colour,
    headline,
)

MAX_NUMBERED = 60
MAX_BARS = 40

_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "kmeans-parallel",
    "font.size": 9,
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "axes.edgecolor": LINE,
    "axes.labelcolor": FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#f0f2f5",
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "legend.frameon": False,
    "lines.markersize": 3.5,
}


def _chart(width: float, height: float) -> Callable[[Callable[..., None]], Callable[..., str]]:
    """Turns a function that draws on axes into one that returns the picture."""

    def decorate(draw: Callable[..., None]) -> Callable[..., str]:
        @wraps(draw)
        def picture(*data: Any) -> str:
            with style.context(_STYLE, after_reset=True):
                figure, image = Figure((width, height), layout="constrained"), io.BytesIO()
                draw(figure.add_subplot(), *data)
                figure.savefig(image, format="svg", dpi=150, metadata={"Date": None})
            return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()

        return picture

    return decorate


def _map(axes: Axes, projection: Projection, shown: Array) -> None:
    """`shown` says which clusters may be drawn."""
    kept, clusters = shown[projection.labels], np.flatnonzero(shown)
    colours = [colour(label) for label in projection.labels[kept]]
    x, y = projection.points[kept].T
    axes.scatter(x, y, s=7, c=colours, alpha=0.55, lw=0, rasterized=True)
    if len(clusters) > MAX_NUMBERED:
        x, y = projection.centers[clusters].T
        axes.scatter(x, y, s=3, c=INK, lw=0, rasterized=True)
        return
    for cluster in clusters.tolist():
        x, y = projection.centers[cluster]
        axes.scatter(x, y, s=150, c="white", edgecolors=colour(cluster), lw=1.5, alpha=0.92)
        axes.text(x, y, str(cluster), ha="center", va="center_baseline", size=7, color=INK)


cluster_map, small_map = _chart(6.2, 4.9)(_map), _chart(3.6, 3)(_map)


@_chart(4.4, 2.2)
def sizes(axes: Axes, evaluation: Evaluation) -> None:
    clusters = sorted(evaluation.clusters, key=lambda each: -each.size)
    counts = [each.size for each in clusters]
    if len(clusters) <= MAX_BARS:
        axes.bar(range(len(counts)), counts, color=[colour(each.id) for each in clusters])
        axes.set_xticks(range(len(counts)), [str(each.id) for each in clusters], size=7)
        axes.tick_params("x", length=0, labelrotation=90 * (len(clusters) > 25))
    else:
        axes.fill_between(range(len(counts)), counts, step="mid", color=ACCENT, rasterized=True)
    axes.grid(False, axis="x")
    axes.set(xlabel="clusters, largest first", ylabel="rows", ylim=(0, None))


@_chart(4.4, 2.2)
def margin_profile(axes: Axes, evaluation: Evaluation) -> None:
    profile, tint = evaluation.margin_profile, headline(evaluation.verdict)[1]
    axes.plot(profile.t, profile.p, color=tint)
    axes.fill_between(profile.t, profile.p, color=tint, alpha=0.1)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel="distance t from a border", ylabel="rows within t", ylim=(0, 1.03))
    axes.margins(x=0)


@_chart(5.2, 2.4)
def costs(axes: Axes, values: Sequence[float], step: str) -> None:
    axes.plot(values, "o-", color=ACCENT)
    _cost_scale(axes, values)
    _count_along(axes, xlabel=step, ylabel="cost")


@_chart(3.5, 2.5)
def sweep_curve(axes: Axes, sweep: Sweep, figure: str, title: str) -> None:
    ks = [trial.k for trial in sweep.trials]
    values = np.array([getattr(trial, figure) for trial in sweep.trials], float)
    values[np.isinf(values)] = np.nan
    axes.axvline(sweep.best_k, color=INK, lw=0.8, ls="--")
    axes.plot(ks, values, color="#b6bdc9", zorder=2)
    axes.scatter(ks, values, 14, [VERDICT_COLOURS[t.verdict] for t in sweep.trials], zorder=3)
    if figure == "cost":
        _cost_scale(axes, values.tolist())
    if figure == "valley":
        axes.set(yticks=[0, NATURAL_VALLEY, OVERLAPPING_VALLEY, 1], ylim=(-0.05, 1.05))
    _count_along(axes, xlabel="k", ylabel=title)


@_chart(5.2, 2.4)
def drift_sizes(axes: Axes, drift: Mapping[str, Any]) -> None:
    before, now = (np.array(drift[key], float) for key in ("previous_sizes", "sizes"))
    axes.axline((0, 0), slope=1, color=FAINT, lw=0.8)
    axes.scatter(before, now, 16, ACCENT, alpha=0.7, lw=0, rasterized=len(now) > MAX_BARS)
    axes.set(xlabel="a cluster's rows before", ylabel="its rows now")


@_chart(5.2, 2.4)
def drift_shifts(axes: Axes, drift: Mapping[str, Any]) -> None:
    shifts = np.array(drift["center_shifts"], float)
    axes.vlines(range(len(shifts)), 0, shifts, SECOND, rasterized=len(shifts) > MAX_BARS)
    _count_along(axes, xlabel="cluster, by its earlier id", ylabel="distance that its center moved")


def _cost_scale(axes: Axes, values: Sequence[float]) -> None:
    if max(values) > 20 * min(values) > 0:
        axes.set_yscale("log")


def _count_along(axes: Axes, **labels: str) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    axes.set(**labels)
