"""The default fit through a classic session and through Spark Connect."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import contenders
from pyspark.sql import SparkSession
from workloads import Table, Workload, session, timed

from kmeans_parallel import KMeans

WORKLOAD = Workload(1_000_000, 32, 50, 80, 1.5)


def fit(connect):
    settings = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    remote = SparkSession.builder.remote("local[*]").config(map=settings)
    spark = remote.getOrCreate() if connect else session()
    frame = WORKLOAD.frame(spark)
    contenders.ours(frame, WORKLOAD, maxIter=0, initSteps=1)
    seconds, model = timed(partial(KMeans(k=WORKLOAD.k).fit, frame))
    spark.stop()
    return f"{seconds:.1f}", model.summary.numIter, f"{model.summary.trainingCost:.10g}"


if __name__ == "__main__":
    table = Table("connect", "session", "seconds", "iterations", "cost")
    for name in "classic", "Connect":
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            table.add(name, *process.submit(fit, name == "Connect").result())
