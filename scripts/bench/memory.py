"""The fit of a NumPy array against scikit-learn and SuperKMeans, on real vectors."""

import sys

from real import ITERATIONS, run_library, superkmeans
from real_vectors import REAL
from workloads import Table, alone, cost

from kmeans_parallel import KMeans


def ours(rows, k):
    return KMeans(k=k).fit(rows).quantizer.centers


def ours_quick(rows, k):
    return (
        KMeans(k=k, initSteps=2, oversampling=1, localSearch=False, maxIter=3)
        .fit(rows)
        .quantizer.centers
    )


def scikit_learn(rows, k):
    from sklearn.cluster import KMeans

    return KMeans(k, max_iter=ITERATIONS, random_state=0).fit(rows).cluster_centers_


if __name__ == "__main__":
    table = Table("memory", "workload", "contender", "seconds", "× ours", "mean cost")
    for name in sys.argv[1:] or REAL:
        slowest = [scikit_learn] * (name != "tokens")  # whose seeding alone is 4,096 passes
        first = None
        for library in ours, ours_quick, superkmeans, *slowest:
            seconds, centers = alone(run_library, library, REAL[name])
            first, rows = first or seconds, REAL[name].matrix()
            figures = (
                f"{seconds:.1f}",
                f"{seconds / first:.1f}",
                f"{cost(rows, centers) / len(rows):.5g}",
            )
            table.add(name, library.__name__, *figures)
