"""Statistics of the rows in each cluster."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from kmeans_parallel.core.data.matrices import Array
from kmeans_parallel.core.data.preparation import Preparation
from kmeans_parallel.core.lloyd.histogram import pooled, quantiles
from kmeans_parallel.core.lloyd.sums import ClusterSums


@dataclass(frozen=True)
class ClusterStats:
    sizes: Array  # (k,)
    weights: Array  # (k,)
    costs: Array  # (k,)
    quantiles: Array  # (k, levels) of each cluster's distances
    overall_quantiles: Array  # (levels,)
    feature_distortions: Array | None = None  # (d,) each feature's part of the distortion

    @classmethod
    def of(
        cls, sums: ClusterSums, preparation: Preparation, histogram: Any = None
    ) -> "ClusterStats":
        """Without a histogram of the squared distances, the quantiles are zero."""
        counts = sparse.csr_array((len(sums.sizes), 1)) if histogram is None else histogram
        own, overall = (preparation.distance(quantiles(each)) for each in (counts, pooled(counts)))
        return cls(sums.sizes, sums.weights, preparation.cost(sums.costs), own, overall[0])

    @property
    def distortion(self) -> float:
        """The mean cost of a row."""
        return float(self.costs.sum() / self.weights.sum())

    @property
    def shares(self) -> Array:
        """(k,) each cluster's share of the weight."""
        return self.weights / self.weights.sum()

    def reordered(self, order: Array) -> "ClusterStats":
        per_cluster = self.sizes, self.weights, self.costs, self.quantiles
        sizes, weights, costs, own = (each[order] for each in per_cluster)
        return replace(self, sizes=sizes, weights=weights, costs=costs, quantiles=own)


def feature_distortions(sums: ClusterSums, centers: Array, variances: Array) -> Array:
    """(d,) the mean of (x − c)² in each feature, from its variance over all the rows."""
    shares, steps = sums.weights / sums.weights.sum(), sums.to_means()
    means = centers + steps
    between = shares @ (means - shares @ means) ** 2
    return np.maximum(variances - between, 0) + shares @ steps**2
