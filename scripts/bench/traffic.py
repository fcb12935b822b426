"""What the driver sends, receives and works on, as the partitions and k grow."""

import pickle
import time
from dataclasses import replace
from unittest.mock import patch

import contenders
from pyspark import RDD
from workloads import Table, Workload, session

from kmeans_parallel.core.model import training
from kmeans_parallel.spark.passes.on_disk import DiskPoints

WORKLOAD = Workload(100_000, 128, 0, 12_000, 0.6)
CASES = (2, 100), (2, 1000), (2, 10_000), (20, 1000), (200, 1000), (20, 10_000)
SETTINGS = {"maxIter": 3, "initSteps": 3, "distributed": True}


def recording(owner, name, figure):
    """Patches a function so that each call notes a figure of its arguments, result and time."""
    original, figures = getattr(owner, name), []

    def recorded(*arguments):
        start = time.thread_time()
        result = original(*arguments)
        figures.append(figure(arguments, result, time.thread_time() - start))
        return result

    return patch.object(owner, name, recorded), figures


def megabytes(value):
    return len(pickle.dumps(value)) / 1e6


def measure(frame, partitions, k):
    folds, sent = recording(DiskPoints, "fold", lambda arguments, *_: megabytes(arguments[1]))
    collects, received = recording(RDD, "collect", lambda _, result, __: megabytes(result))
    reduces, reducing = recording(training, "reduce_candidates", lambda *call: call[2])
    with folds, collects, reduces:
        start = time.thread_time()
        frame, workload = frame.repartition(partitions), replace(WORKLOAD, k=k)
        model = contenders.ours(frame, workload, partitions=partitions, **SETTINGS)
        rest = time.thread_time() - start - sum(reducing)
    figures = max(sent), max(received), model.summary.seconds["reduce"], rest
    return len(sent), *(f"{each:.1f}" for each in figures)


if __name__ == "__main__":
    spark = session()
    headings = "passes", "most MB sent", "most MB received", "reduction, s", "other driver CPU, s"
    table = Table("traffic", "partitions", "k", *headings)
    for partitions, k in CASES:
        table.add(partitions, f"{k:,}", *measure(WORKLOAD.frame(spark), partitions, k))
