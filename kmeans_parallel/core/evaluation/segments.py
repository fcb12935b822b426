"""The table of segments: a row for each cluster, in words and figures that need no model."""

from collections.abc import Sequence
from typing import Any

from kmeans_parallel.core.evaluation.description import Description, in_words
from kmeans_parallel.core.evaluation.features import FeatureSummary

FIRST_COLUMNS = ("cluster", "name", "size", "share", "stability")


def segment_columns(
    clusters: Sequence[Any], names: Sequence[str], features: FeatureSummary, described: Description
) -> dict[str, Sequence[Any]]:
    columns: dict[str, Sequence[Any]] = {
        column: [getattr(each, "id" if column == "cluster" else column) for each in clusters]
        for column in FIRST_COLUMNS
    }
    if described.typical:
        columns["typical_rows"] = [", ".join(ids) for ids in described.typical]

    def add(name: str, values: Sequence[Any]) -> None:
        *own, overall = (None if x != x else x for x in values)
        columns[name], columns[f"{name}_all"] = own, [overall] * len(own)

    for name, values in described.commonest.items():
        add(f"{name}_commonest", list(map(in_words, values)))
    for name, means in described.means.items():
        add(f"{name}_mean", means)

    for place, name in enumerate(names):
        add(f"{name}_mean", features.means[:, place].tolist())
        add(f"{name}_median", features.medians[:, place].tolist())
    return columns
