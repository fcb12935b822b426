"""The options of scoring."""

from collections.abc import Sequence
from dataclasses import dataclass

from kmeans_parallel.options.declaration import (
    COLUMN,
    NAMES,
    TEXT,
    Options,
    choice,
    number,
    option,
    whole,
)

QUANTILE_LEVELS = (0.5, 0.9, 0.95, 0.99, 0.999, 1.0)  # of training distances, which a model keeps


@dataclass(frozen=True, kw_only=True)
class ScoreOptions(Options):
    prediction_col: str = option("prediction", COLUMN, "Name of the column of cluster ids.")
    distance_col: str | None = option(
        None, TEXT, "Name of the column of distances to the center: Euclidean, or 1−cos."
    )
    nearest: int = option(0, whole(0), "Also list this many nearest clusters, nearest first.")
    nearest_col: str = option("nearest", COLUMN, "Name of the column of nearest clusters.")
    outlier_col: str | None = option(
        None,
        TEXT,
        "Add a column of this name with an outlier score: the row's distance over a quantile of "
        "the training rows' distances. Above 1 is unusual.",
    )
    outlier_quantile: float = option(
        0.99,
        number(f"among {', '.join(map(str, QUANTILE_LEVELS))}", QUANTILE_LEVELS.__contains__),
        "That quantile.",
    )
    outlier_scope: str = option(
        "cluster",
        choice("cluster", "overall"),
        "Take the quantile within the row's cluster, or over all the training rows.",
    )
    keep: Sequence[str] = option(
        (), NAMES, "Input columns to keep, by name or glob. Default: all.", "keepCols"
    )
