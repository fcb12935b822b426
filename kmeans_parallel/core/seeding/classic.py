"""The seedings that k-means|| is compared with."""

import numpy as np

from kmeans_parallel.core.data.matrices import Array, dense
from kmeans_parallel.core.data.points import Points
from kmeans_parallel.core.data.sampling import WeightedReservoir
from kmeans_parallel.core.progress import report_progress
from kmeans_parallel.core.seeding.candidates import Candidates


def kmeans_plus_plus(points: Points, k: int, rng: np.random.Generator) -> Array:
    """Arthur and Vassilvitskii's seeding: one pass a center, each sampled by w(x)·d²(x)."""
    centers = Candidates.sample(points, 1, rng)
    while (
        centers.count < k and (new := centers.sample_more(points, WeightedReservoir(1), rng)).total
    ):
        centers = centers.plus(new)
        report_progress("center %d of %d", centers.count, k)
    return dense(centers.all.centers)


def random_rows(points: Points, k: int, rng: np.random.Generator) -> Array:
    """Samples k distinct rows by weight."""
    centers = Candidates.sample(points, k, rng)
    while centers.count < k:
        rule = WeightedReservoir(k - centers.count)
        if not (new := centers.sample_more(points, rule, rng, by_distance=False)).total:
            break
        centers = centers.plus(new)
    return dense(centers.all.centers)
