"""The classic indices of a clustering. Each measures from the means, and not the centers."""

import math
from dataclasses import dataclass

import numpy as np

from kmeans_parallel.core.data.matrices import Array, squared_norms
from kmeans_parallel.core.data.points import Block
from kmeans_parallel.core.evaluation.geometry import gaps
from kmeans_parallel.core.lloyd.sums import ClusterSums
from kmeans_parallel.core.nearest.codebook import Codebook


@dataclass(frozen=True)
class NonEmptyClusters:
    """The m clusters that have any weight."""

    clusters: Array  # (m,) their ids, in order
    means: Codebook
    weights: Array  # (m,)
    variances: Array  # (m,) the mean squared distance from the mean

    @classmethod
    def of(cls, codebook: Codebook, tally: ClusterSums) -> "NonEmptyClusters":
        clusters = np.flatnonzero(tally.weights > 0)
        steps, weights = tally.to_means()[clusters], tally.weights[clusters]
        variances = np.maximum(tally.costs[clusters] / weights - squared_norms(steps), 0)
        return cls(clusters, Codebook(codebook.centers[clusters] + steps), weights, variances)


def calinski_harabasz(scatter: float, within: float, rows: int, k: int) -> float | None:
    """Scatter between the clusters over that within them, each for one degree of freedom."""
    if not 1 < k < rows:
        return None
    return (scatter - within) / (k - 1) / (within / (rows - k)) if within > 0 else math.inf


def davies_bouldin(groups: NonEmptyClusters, distances: Array) -> float:
    """`distances` are each group's Σ w·‖x − mean‖."""
    spreads, worst = distances / groups.weights, np.empty(groups.means.k)
    for span, apart in gaps(groups.means, np.arange(groups.means.k)):
        worst[span] = np.fmax.reduce((spreads[span, None] + spreads) / apart, axis=1, initial=0)
    return float(worst.mean())


def silhouettes(block: Block, labels: Array, groups: NonEmptyClusters) -> tuple[Array, Array]:
    """Each group's Σ w·silhouette, by squared distances, and its Σ w·‖x − mean‖.

    A row's mean squared distance to a group's rows is that to its mean plus its variance.
    """
    count = groups.means.k
    # A row of an empty cluster weighs nothing, so any group will do for it.
    own = np.minimum(np.searchsorted(groups.clusters, labels), count - 1)
    outside = np.empty(len(block))
    for span, scores, norms in groups.means.gemm(block.rows, np.float64).tiles(block.rows):
        scores += groups.variances
        scores[np.arange(len(scores)), own[span]] = np.inf
        outside[span] = scores.min(axis=1) + norms
    squared = groups.means.squared_distances(block.rows, own)
    company = groups.weights[own] - block.weights
    with np.errstate(all="ignore"):
        inside = (squared + groups.variances[own]) * (groups.weights[own] / company)
        each = (outside - inside) / np.maximum(outside, inside)
    each[(company <= 0) | ~np.isfinite(each)] = 0
    return (
        np.bincount(own, block.weights * each, count),
        np.bincount(own, block.weights * np.sqrt(squared), count),
    )
