"""The default fit on Spark against faiss, SuperKMeans and MLlib, on real vectors.

Ours starts from uncached Parquet. The libraries start in memory, and run 25 iterations on all rows.
"""

import sys
from functools import partial

import contenders
import numpy as np
from kernel import bare_product
from real_vectors import REAL
from threadpoolctl import threadpool_info, threadpool_limits
from workloads import Table, alone, cost, session, timed

from kmeans_parallel import KMeans

ITERATIONS = 25
RECALL_QUERIES, PROBES = 1000, (1, 4, 16)


def faiss(rows, k):
    import faiss

    model = faiss.Kmeans(rows.shape[1], k, niter=ITERATIONS, max_points_per_centroid=10**6)
    model.train(rows)
    return model.centroids


def superkmeans(rows, k):
    from superkmeans import SuperKMeans

    everything = {"sampling_fraction": 1.0, "max_points_per_cluster": 10**6}
    flat = {"hierarchical": False, "iters": ITERATIONS, "early_termination": False}
    return SuperKMeans(k, rows.shape[1], **flat, **everything).train(rows)


def run_library(library, workload):
    rows = workload.matrix().copy()
    library(rows[: 10 * workload.k].copy(), workload.k // 4)
    print(
        library.__name__, {each.get("architecture") for each in threadpool_info()}, file=sys.stderr
    )
    return timed(partial(library, rows, workload.k))


def recall(rows, centers):
    """For each number of clusters searched: the nearest neighbours found, and the rows read."""

    def scores(some):
        return np.square(centers).sum(axis=1) / 2 - some @ centers.T

    labels = np.concatenate([scores(part).argmin(axis=1) for part in np.array_split(rows, 50)])
    similarities = rows[:RECALL_QUERIES] @ rows.T  # the rows have unit length
    np.fill_diagonal(similarities, -1)
    wanted, order = labels[similarities.argmax(axis=1)], scores(rows[:RECALL_QUERIES]).argsort()
    for count in PROBES:
        found = (order[:, :count] == wanted[:, None]).any(axis=1).mean()
        read = np.bincount(labels, minlength=len(centers))[order[:, :count]].sum(axis=1)
        yield f"{found:.1%} from {read.mean():,.0f} ({np.quantile(read, 0.99):,.0f})"


@threadpool_limits.wrap(1)
def against_the_product(rows, model):
    """The seconds for exact labels and for one float32 product: the best of five, in turns."""
    sides = partial(model.predict, rows), partial(bare_product, rows, model.centers)
    return np.min([[timed(side)[0] for side in sides] for _ in range(5)], axis=0)


def main(names):
    spark = session()
    fits = Table("real", "workload", "contender", "seconds", "× ours", "mean cost", "notes")
    for name in names:
        workload, results, notes = REAL[name], {}, {}
        KMeans(k=workload.k, distributed=True).fit(workload.scaled(1).frame(spark))
        for label, balance in ("ours", False), ("ours, balanced", True):
            fit = partial(KMeans(k=workload.k, balance=balance).fit, workload.frame(spark))
            seconds, model = min((timed(fit) for _ in range(2 - balance)), key=lambda run: run[0])
            sizes = np.array(model.summary.clusterSizes) * workload.k / workload.rows
            phases = ", ".join(f"{phase} {s:.1f}" for phase, s in model.summary.seconds.items())
            results[label] = seconds, model.quantizer.centers
            notes[label] = f"imbalance {np.mean(sizes**2):.3f}, largest {sizes.max():.2f}; {phases}"
        for library in faiss, superkmeans:
            results[library.__name__] = alone(run_library, library, workload)
        if name == "pictures":  # the others would take it hours
            vectors = partial(contenders.as_vectors, workload=workload)
            seconds, model, solver = contenders.best_mllib(spark, workload, vectors)
            results[f"MLlib, {solver} solver"] = seconds, model.clusterCenters()
        rows = workload.matrix()
        for label, (seconds, centers) in results.items():
            ratio, mean = seconds / results["ours"][0], cost(rows, centers) / len(rows)
            fits.add(
                name, label, f"{seconds:.1f}", f"{ratio:.1f}", f"{mean:.5g}", notes.get(label, "")
            )
        if name == "tokens":
            table = Table("labels", "exact labels, seconds", "a bare product")
            table.add(*against_the_product(rows[:50_000], model.quantizer).round(2))
        if name == "sentences":
            recalls = Table("recall", "contender", *(f"{count} searched" for count in PROBES))
            for label, (_, centers) in results.items():
                recalls.add(label, *recall(rows, centers.astype(np.float32)))


if __name__ == "__main__":
    main(sys.argv[1:] or list(REAL))
