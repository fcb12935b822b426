"""Names a fit's jobs in Spark's UI."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pyspark.sql import SparkSession

from kmeans_parallel.core.progress import listening
from kmeans_parallel.spark.internals.session import is_connect

_DESCRIPTION = "spark.job.description"


@contextmanager
def naming_jobs(spark: SparkSession, action: str) -> Iterator[None]:
    """Each job is named for the step that came before it. The caller's name comes back after."""
    if is_connect(spark):
        yield
        return
    context, name = spark.sparkContext, f"kmeans-parallel {action}"
    before = context.getLocalProperty(_DESCRIPTION)
    context.setJobDescription(name)
    try:
        with listening(lambda step: context.setJobDescription(f"{name}, after: {step}")):
            yield
    finally:
        with suppress(Exception):  # the JVM may be what failed
            context.setLocalProperty(_DESCRIPTION, before)  # type: ignore[arg-type]
