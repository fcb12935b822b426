"""The nearest-center kernel and Lloyd's passes against the bare float32 matrix product."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import contenders
import numpy as np
from threadpoolctl import threadpool_limits
from workloads import ITERATIONS, WORKLOADS, Table, median, session

from kmeans_parallel.core.data.matrices import slices
from kmeans_parallel.core.lloyd.iterations import LloydSettings, Run, lloyd
from kmeans_parallel.core.nearest.codebook import Codebook
from kmeans_parallel.core.progress import Stopwatch
from kmeans_parallel.options.fitting import FitOptions
from kmeans_parallel.spark.dataset import DatasetReader
from kmeans_parallel.spark.frames import Input


def bare_product(rows, centers):
    """In tiles that fit the cache, which is faster than all at once."""
    right = np.ascontiguousarray(centers.T, np.float32)
    out = np.empty((2048, len(centers)), np.float32)
    for span in slices(len(rows), len(out)):
        np.matmul(rows[span], right, out=out[: span.stop - span.start])


def on_every_core(rows, centers, cores):
    with ThreadPoolExecutor(cores) as threads:
        list(threads.map(partial(bare_product, centers=centers), np.array_split(rows, cores)))


def pass_seconds(frame, workload, start):
    """Each pass on Spark, the last one aside, since that also measures every row."""
    options = FitOptions(k=workload.k, features=workload.features)
    with DatasetReader(Input(frame), options).open_to_fit(Stopwatch()) as data:
        times = [time.perf_counter()]
        rule = LloydSettings(ITERATIONS, 0)
        lloyd(data.prepared.points, [Run(start)], rule, lambda _: times.append(time.perf_counter()))
    return np.diff(times)[:-1]


def main():
    spark = session()
    cores = spark.sparkContext.defaultParallelism
    headings = "product on one core, s", "on all", "kernel", "first pass", "late pass against first"
    table = Table("kernel", "workload", *headings)
    for name in "wide", "many":
        workload = WORKLOADS[name]
        frame = workload.frame(spark)
        start = contenders.ours(frame, workload, maxIter=0).quantizer.centers
        passes = np.median([pass_seconds(frame, workload, start) for _ in range(3)], axis=0)
        rows = workload.matrix()
        with threadpool_limits(1):
            product = median(partial(bare_product, rows, start))[0]
            kernel = median(partial(Codebook(start).nearest, rows))[0]
            shared = median(partial(on_every_core, rows, start, cores))[0]
        ratios = kernel / product, passes[0] / shared, np.median(passes[-5:]) / passes[0]
        table.add(name, f"{product:.2f}", f"{shared:.2f}", *(f"{ratio:.2f}×" for ratio in ratios))


if __name__ == "__main__":
    main()
