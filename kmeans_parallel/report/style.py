"""Colours and number formats that the charts and the tables share."""

import math

from matplotlib import colormaps
from matplotlib.colors import to_hex

from kmeans_parallel.core.evaluation.verdict import Verdict

INK, FAINT, LINE, ACCENT, SECOND = "#1c2430", "#667085", "#e4e7ec", "#2f6fde", "#e07b39"
VERDICT_COLOURS = {
    "natural": "#178a54",
    "overlapping": "#c77d0a",
    "compression": FAINT,
    "withheld": "#b6bdc9",
}

_CLUSTER_COLOURS = [to_hex(colormaps["tab20"](n)) for n in (*range(0, 20, 2), *range(1, 20, 2))]


def headline(verdict: Verdict) -> tuple[str, str]:
    """A verdict's title and its colour. Having no gaps is no fault, so it is never red."""
    if verdict.repeats:
        return "The clusters repeat a column", VERDICT_COLOURS["overlapping"]
    if verdict.kind == "compression":
        return ("Stable segments", ACCENT) if verdict.is_stable else ("Only a compression", FAINT)
    if verdict.kind == "withheld":
        return "No verdict", FAINT
    return f"{verdict.kind.capitalize()} clusters", VERDICT_COLOURS[verdict.kind]


def colour(cluster: int) -> str:
    return _CLUSTER_COLOURS[cluster % len(_CLUSTER_COLOURS)]


def shade(strength: float) -> str:
    """A table cell's CSS, from blue at −1 through white to red at 1."""
    strength = min(max(strength, -1), 1)
    background = to_hex(colormaps["RdBu_r"](0.5 + 0.42 * strength))
    return f"background:{background}" + (";color:#fff" if abs(strength) > 0.7 else "")


def number(value: float | None, digits: int = 4) -> str:
    if value is None or math.isnan(value):
        return "–"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e7 else f"{value:.{digits}g}"


def percent(share: float | None) -> str:
    if share is None:
        return "–"
    return f"{100 * share:.2g}%" if share < 0.01 else f"{share:.1%}"
