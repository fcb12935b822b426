"""The scores of prepared rows, for arrays and DataFrames alike."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kmeans_parallel.core.data.matrices import Array, Rows
from kmeans_parallel.core.data.preparation import Preparation
from kmeans_parallel.core.nearest.codebook import Codebook


@dataclass(frozen=True)
class Scores:
    """Each score is computed when it is first asked for."""

    codebook: Codebook
    preparation: Preparation
    rows: Rows
    count: int = 0  # of nearest clusters to list

    @cached_property
    def nearest(self) -> tuple[Array, Array]:
        """(n, count) the nearest clusters, nearest first, and the distances to them."""
        labels, squared = self.codebook.ranked(self.rows, self.count)
        return labels, self.preparation.distance(squared)

    @cached_property
    def labels(self) -> Array:
        return self.nearest[0][:, 0] if self.count else self.codebook.labels(self.rows)

    @cached_property
    def distances(self) -> Array:
        return self.preparation.distance(self.codebook.squared_distances(self.rows, self.labels))

    @np.errstate(divide="ignore", invalid="ignore")
    def outlier_scores(self, thresholds: Array) -> Array:
        """Each distance over its cluster's threshold; infinite if only the threshold is zero."""
        return np.where(self.distances > 0, self.distances / thresholds[self.labels], 0.0)
