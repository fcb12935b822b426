"""Greedy weighted k-means++ on the driver: of several draws for each center, take the best."""

import numpy as np
from scipy.spatial.distance import cdist

from kmeans_parallel.core import heuristics
from kmeans_parallel.core.data.matrices import Array, round_off, squared_norms
from kmeans_parallel.core.nearest.codebook import Codebook
from kmeans_parallel.core.progress import ProgressLog


def greedy_kmeans_plus_plus(
    rows: Array, weights: Array, k: int, trials: int, rng: np.random.Generator
) -> Array:
    """Chooses k of the rows, or all the distinct ones. With one trial it is plain k-means++."""
    chosen = _draw(weights, (1,), rng)
    squared = squared_norms(rows - rows[chosen])
    progress = ProgressLog()
    while len(chosen) < k and (masses := weights * squared).any():
        progress(f"reducing: {len(chosen)} of {k} centers placed")
        batch = 1 + len(chosen) // heuristics.CENTERS_PER_BATCH_MEMBER
        together = min(batch, k - len(chosen), heuristics.MAX_BATCH)
        drawn = _draw(masses, (together, trials), rng)
        near = Codebook(rows[drawn.ravel()]).within(rows, squared)
        savings = weights[near.rows] * (squared[near.rows] - near.squared)
        costs = masses.sum() - np.bincount(near.centers, savings, drawn.size)
        best = round_off(costs).reshape(drawn.shape).argmin(axis=1)
        picked = np.unique(drawn[np.arange(together), best])
        # Two of a batch that are close have landed in one cluster, and the second would be wasted.
        apart = cdist(rows[picked], rows[picked], "sqeuclidean")
        picked = picked[~np.tril(2 * apart < squared[picked, None], -1).any(axis=1)]
        placed = np.isin(drawn.ravel(), picked)[near.centers]
        np.minimum.at(squared, near.rows[placed], near.squared[placed])
        chosen = np.concatenate([chosen, picked])
    return rows[chosen]


def _draw(masses: Array, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    running = masses.cumsum()
    return running.searchsorted(rng.random(shape) * running[-1], side="right")
