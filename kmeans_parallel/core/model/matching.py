"""Matching one set of clusters to another, one to one."""

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial.distance import cdist

from kmeans_parallel.core.data.matrices import Array, with_values
from kmeans_parallel.core.nearest.codebook import Codebook

MAX_PAIRS = 2**22  # beyond this, each center is only offered its nearest few
NEAREST_FEW = 8


def match_centers(old: Array, new: Array) -> tuple[Array, Array]:
    """Pairs of an old and a new center, one to one, with the least total distance.

    The distances are not squared: squares would rather shift a whole chain of unmoved centers
    along by one than let a single center travel far.
    """
    if len(old) * len(new) <= MAX_PAIRS:
        return linear_sum_assignment(cdist(old, new))
    count = min(NEAREST_FEW, len(old))
    offers, squared = Codebook(old).ranked(new, count)
    distances = np.sqrt(squared)
    gains = 1.001 * (distances.max() or 1.0) - distances  # any partner is better than none
    starts = np.arange(0, gains.size + 1, count)
    graph = sparse.csr_array((gains.ravel(), offers.ravel(), starts), (len(new), len(old)))
    new_ids, old_ids = max_weight_matching(graph)
    return old_ids, new_ids


def max_weight_matching(gains: sparse.csr_array) -> tuple[Array, Array]:
    """Pairs rows with columns for the largest total of the stored gains. Some may stay unpaired."""
    # Whole numbers keep the solver exact. Zero would mean no edge, so every price is above it.
    unpaired = 2.0**36 + 1
    prices = with_values(gains, unpaired - np.round(gains.data / gains.data.max() * 2.0**36))
    graph = sparse.hstack([prices, sparse.identity(gains.shape[0]) * unpaired], "csr")
    graph.indices, graph.indptr = graph.indices.astype(np.int32), graph.indptr.astype(np.int32)
    rows, columns = min_weight_full_bipartite_matching(graph)
    return rows[columns < gains.shape[1]], columns[columns < gains.shape[1]]


def stable_order(old_ids: Array, new_ids: Array, k: int) -> Array:
    """(k,) which new center takes each id. Those with no old id below k fill the gaps."""
    order = np.full(k, -1)
    fits = old_ids < k
    order[old_ids[fits]] = new_ids[fits]
    order[order < 0] = np.setdiff1d(np.arange(k), order)
    return order
