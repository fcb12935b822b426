"""The coloured tables. They are HTML and not pictures, so their names stay text."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kmeans_parallel.core.data.matrices import Array
from kmeans_parallel.core.evaluation.agreement import Agreement
from kmeans_parallel.core.evaluation.figures import Cluster, PlotData
from kmeans_parallel.report.style import number, shade

MAX_COLUMNS = 16
FULL_COLOUR = 2.5  # standard deviations


@dataclass(frozen=True)
class Grid:
    columns: Sequence[str]
    of_columns: int  # how many there are to choose from
    rows: Sequence[tuple[int | None, Sequence[tuple[str, str]]]]  # a cluster; texts and their CSS


def heat_map(plot_data: PlotData, clusters: Sequence[Cluster], values: Array) -> Grid:
    """The features on which these clusters differ most, with all the rows as the last line."""
    ids, names = [each.id for each in clusters], plot_data.model.dimension_names
    strength = np.square(plot_data.deviations[ids]).sum(axis=0)
    chosen = np.sort(np.argsort(-strength, kind="stable")[:MAX_COLUMNS])

    def line(cluster: int) -> list[tuple[str, str]]:
        pairs = zip(values[cluster, chosen], plot_data.deviations[cluster, chosen], strict=True)
        return [(number(mean, 3), shade(deviations / FULL_COLOUR)) for mean, deviations in pairs]

    overall = [(number(mean, 3), "") for mean in values[-1, chosen]]
    rows = [*((cluster, line(cluster)) for cluster in ids), (None, overall)]
    return Grid([names[j] for j in chosen], len(names), rows)


def confusion(agreement: Agreement, clusters: Sequence[Cluster], least_share: float) -> Grid:
    """These clusters' commonest classes, in an order that puts matches on the diagonal.

    A class under `least_share` of the weight is not named: it may be one row's id.
    """
    totals: Counter[str] = Counter()
    for classes in agreement.confusion:
        totals.update(classes)
    least = least_share * totals.total() * (1 - 1e-9)
    met = {name for each in clusters for name in agreement.confusion[each.id]}
    common = [name for name, weight in totals.most_common() if weight >= least and name in met]
    place = {agreement.matching[each.id]: n for n, each in enumerate(clusters)}
    names = sorted(common, key=lambda name: place.get(name, len(clusters)))
    names = names[: max(2 * MAX_COLUMNS, len(clusters))]

    def line(cluster: int) -> list[tuple[str, str]]:
        classes = agreement.confusion[cluster]
        total = sum(classes.values())
        return [
            (number(classes[name]), shade(-classes[name] / total)) if name in classes else ("", "")
            for name in names
        ]

    return Grid(names, agreement.classes, [(each.id, line(each.id)) for each in clusters])
