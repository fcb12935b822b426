"""Inputs that the defaults were not chosen on, and the paths other than a plain fit."""

import sys
from dataclasses import replace
from functools import partial

import contenders
import pyarrow.dataset as ds
from workloads import OUT, WORKLOADS, Table, Workload, drain, session, timed

from kmeans_parallel import KMeans, html_report

PLAIN = Workload(1_000_000, 32, 50, 80, 1.5)
SHAPES = {
    "1M × 32, k=50": PLAIN,
    "1M × 32, k=2": replace(PLAIN, k=2),
    "2M × 2, k=100": Workload(2_000_000, 2, 100, 100, 30, array=False),
    "1M × 2, k=8,192": Workload(1_000_000, 2, 8192, 8192, 300, array=False),
    "50k × 1,536, k=100": Workload(50_000, 1536, 100, 150, 0.3),
    "60k × 784 columns, k=50": Workload(60_000, 784, 50, 80, 0.5, array=False),
    "200k × 64, k=8,192": Workload(200_000, 64, 8192, 10_000, 1.5),
}


def rewritten(workload, name, change=lambda table: table, **layout):
    path = OUT / "lakes" / f"{workload.path.name}-{name}"
    if not path.exists():
        table = change(ds.dataset(workload.path).to_table())
        ds.write_dataset(table, path, format="parquet", preserve_order=True, **layout)
    return str(path)


def shapes(spark):
    phases = "read", "seed", "reduce", "lloyd"
    table = Table("shapes", "input", "seconds", *phases, "iterations", "transform, seconds")

    def measure(name, frame, workload):
        seconds, model = timed(partial(contenders.ours, frame, workload))
        parts = (f"{model.summary.seconds[phase]:.1f}" for phase in phases)
        scoring, _ = timed(partial(drain, model.transform(frame).select("id", "prediction")))
        table.add(name, f"{seconds:.1f}", *parts, model.summary.numIter, f"{scoring:.1f}")

    for name, workload in SHAPES.items():
        measure(name, workload.frame(spark), workload)
    by_cluster = rewritten(PLAIN, "sorted", lambda rows: rows.sort_by("label"))
    measure("1M × 32, k=50, sorted by cluster", spark.read.parquet(by_cluster), PLAIN)
    many = WORKLOADS["many"]
    huge = spark.read.parquet(rewritten(many, "one-group", min_rows_per_group=2**20))
    measure("many, in one huge partition", huge, many)


def small_files(spark):
    table = Table("small-files", "files", "Spark's scan, seconds", "fit, seconds")
    tall = WORKLOADS["tall"]
    few = tall.frame(spark)
    split = rewritten(tall, "split", max_rows_per_file=2500, max_rows_per_group=2500)
    for frame in few, spark.read.parquet(split):
        scan = min(timed(partial(drain, frame.select(tall.features)))[0] for _ in range(2))
        seconds, _ = timed(partial(contenders.ours, frame, tall))
        table.add(len(frame.inputFiles()), f"{scan:.1f}", f"{seconds:.1f}")


def sweep(spark):
    table = Table("sweep", "on tall", "seconds")
    tall, ks = WORKLOADS["tall"], range(10, 101, 10)
    frame, estimator = tall.frame(spark), KMeans(featuresCols=tall.features)
    table.add("sweep of k=10, 20, …, 100", f"{timed(lambda: estimator.sweep(frame, ks))[0]:.1f}")
    seconds, _ = timed(lambda: [estimator.fit(frame, {estimator.k: k}) for k in ks])
    table.add("ten separate fits", f"{seconds:.1f}")


def evaluate(spark):
    table = Table("evaluate", "workload", "evaluate with labels, seconds", "its report, seconds")
    for name, workload in WORKLOADS.items():
        frame = workload.frame(spark)
        model = contenders.ours(frame, workload, **contenders.QUICK)
        seconds, evaluation = timed(partial(model.evaluate, frame, "label"))
        table.add(name, f"{seconds:.1f}", f"{timed(partial(html_report, evaluation))[0]:.1f}")


PARTS = {each.__name__: each for each in (shapes, small_files, sweep, evaluate)}

if __name__ == "__main__":
    spark = session()
    contenders.ours(PLAIN.frame(spark), PLAIN, maxIter=1)
    for part in sys.argv[1:] or PARTS:
        PARTS[part](spark)
