"""The sweep job: fit several k from one read of a lake, and publish the one to take."""

from pyspark.sql import SparkSession

from kmeans_parallel.jobs.fit import FitJob, FitJobResult
from kmeans_parallel.options.jobs import InputOptions, PublishOptions, ReportOptions
from kmeans_parallel.options.sweep import SweepOptions


def sweep(
    spark: SparkSession,
    inputs: InputOptions,
    options: SweepOptions,
    publishing: PublishOptions,
    reporting: ReportOptions,
) -> FitJobResult:
    """Returns the best k's run record, with the table under `sweep`."""
    return FitJob(spark, inputs, options.largest_fit(), publishing, reporting).run(options.k)
