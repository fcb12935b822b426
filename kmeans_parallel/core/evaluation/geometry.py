"""Distances among centers, and from rows to the borders between them, a tile at a time."""

from collections.abc import Iterator

import numpy as np

from kmeans_parallel.core.data.matrices import Array, Rows, take
from kmeans_parallel.core.nearest.codebook import Codebook


def nearest_centers(codebook: Codebook, count: int) -> tuple[Array, Array]:
    """(k, up to count) each center's nearest other centers, and its distances to them."""
    count = min(count, codebook.k - 1)
    others, squared = codebook.ranked(codebook.centers, count + 1)
    # A center comes first in its own list, unless another lies on the same spot.
    itself = others == np.arange(codebook.k)[:, None]
    places = np.argsort(itself, axis=1, kind="stable")[:, :count]
    return np.take_along_axis(others, places, 1), np.sqrt(np.take_along_axis(squared, places, 1))


def gaps(codebook: Codebook, clusters: Array) -> Iterator[tuple[slice, Array]]:
    """For each run of these clusters, their (run, k) distances to every center; NaN for none."""
    centers = codebook.centers[clusters]
    for span, scores, norms in codebook.gemm(centers, np.float64).tiles(centers):
        squared = scores + norms[:, None]
        squared[np.arange(len(squared)), clusters[span]] = 0
        squared[squared <= 0] = np.nan
        yield span, np.sqrt(squared, out=squared)


def margins(codebook: Codebook, rows: Rows, labels: Array) -> Array:
    """(n,) each row's distance from the nearest border of its cluster; infinite if there is none.

    That is the least (‖x − cⱼ‖² − ‖x − cᵢ‖²) / 2‖cᵢ − cⱼ‖, whose j need not be the second-nearest
    center. Taken cluster by cluster, a tile of rows needs the gaps of only a few centers.
    """
    order = np.argsort(labels, kind="stable")
    found = np.empty(len(labels))
    for span, scores, _ in codebook.gemm(rows, np.float64).tiles(take(rows, order)):
        own = labels[order[span]]
        clusters, places = np.unique(own, return_inverse=True)
        scores -= scores[np.arange(len(own)), own][:, None]
        scores /= np.concatenate([each for _, each in gaps(codebook, clusters)])[places]
        found[order[span]] = np.fmin.reduce(scores, axis=1, initial=np.inf)
    return np.maximum(found, 0) / 2
