"""The driver's share of the work at large k, in memory and with no Spark."""

import resource
import sys

import numpy as np
from workloads import Table, timed

from kmeans_parallel.core.data.points import MemoryPoints
from kmeans_parallel.core.model.matching import match_centers
from kmeans_parallel.core.model.training import TrainingSet, train
from kmeans_parallel.core.progress import Stopwatch
from kmeans_parallel.options.fitting import FitOptions

SIZES = {
    "50000x2": (50_000, 2),  # first, since the peak is the process's
    "10000x128": (10_000, 128),
}


def main(names):
    table = Table(
        "sizes", "k", "dimensions", "reduction, seconds", "id matching, seconds", "peak MB"
    )
    for k, dims in map(SIZES.get, names):
        rng, watch = np.random.default_rng(0), Stopwatch()
        rows = rng.normal(size=(2 * k, dims))[rng.integers(2 * k, size=12 * k)] * 2
        rows += rng.normal(size=rows.shape)
        [fitted] = train(
            TrainingSet(MemoryPoints.of(rows), *rows.shape),
            FitOptions(k=k, max_iter=1),
            watch=watch,
        )
        centers = fitted.model.centers
        seconds, _ = timed(
            lambda old=centers, rng=rng: match_centers(old, rng.normal(old, old.std() / 1000))
        )
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # in KiB on Linux
        print(watch.seconds, file=sys.stderr)
        table.add(f"{k:,}", dims, f"{watch.seconds['reduce']:.1f}", f"{seconds:.1f}", f"{peak:.0f}")


if __name__ == "__main__":
    main(sys.argv[1:] or list(SIZES))
