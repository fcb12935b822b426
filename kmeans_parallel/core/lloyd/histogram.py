"""A mergeable histogram of the rows' distances from their centers, and its quantiles."""

import numpy as np
from scipy import sparse

from kmeans_parallel.core.data.matrices import Array
from kmeans_parallel.options.scoring import QUANTILE_LEVELS

# A bin is a float64's exponent and first 7 mantissa bits: under 0.8% wide at any scale.
_DROPPED_BITS = 45
_BINS = 2 ** (63 - _DROPPED_BITS)


def histogram(values: Array, weights: Array, labels: Array, k: int) -> sparse.csr_array:
    """(k, bins): each cluster's weight, binned by a float64 value that is not negative."""
    bins = (np.abs(values).view(np.int64) >> _DROPPED_BITS).astype(np.int32)
    # Going by way of the columns sorts each row's bins in linear time.
    by_bin = sparse.csr_array((weights, bins, np.arange(len(bins) + 1)), (len(bins), _BINS)).tocsc()
    by_bin = sparse.csc_array((by_bin.data, labels[by_bin.indices], by_bin.indptr), (k, _BINS))
    counts = by_bin.tocsr()
    counts.sum_duplicates()
    counts.eliminate_zeros()
    return counts


def quantiles(counts: sparse.csr_array, levels: tuple[float, ...] = QUANTILE_LEVELS) -> Array:
    """(k, levels): the top of the bin that holds each quantile; zero for an empty cluster."""
    counts.sort_indices()
    tops = ((counts.indices.astype(np.int64) + 1) << _DROPPED_BITS).view(np.float64)
    tops[counts.indices == 0] = 0
    found = np.zeros((counts.shape[0], len(levels)))
    shares = np.array(levels) * (1 - 1e-12)
    for cluster in np.flatnonzero(np.diff(counts.indptr)):
        start, stop = counts.indptr[cluster : cluster + 2]
        running = counts.data[start:stop].cumsum()
        found[cluster] = tops[start + running.searchsorted(shares * running[-1])]
    return found


def pooled(counts: sparse.csr_array) -> sparse.csr_array:
    """(1, bins): all the clusters together."""
    return sparse.csr_array(np.ones((1, counts.shape[0]))) @ counts
