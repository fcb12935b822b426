"""The session settings that our queries need."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

from pyspark.sql import SparkSession

BATCH_VALUES = 2**19
MIN_BATCH_ROWS = 256


def arrow_settings(dims: int) -> dict[str, str]:
    """Limits Arrow batches by rows alone. To limit bytes, Spark counts them after every row."""
    rows = BATCH_VALUES // (dims + 4)
    if rows < MIN_BATCH_ROWS:
        return {}
    return {
        "spark.sql.execution.arrow.maxRecordsPerBatch": str(rows),
        "spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1),  # means no limit
    }


def default_settings(
    spark: SparkSession, settings: Mapping[str, str]
) -> AbstractContextManager[None]:
    """Applies settings within the block, except those that the user has set."""
    unset = {n: value for n, value in settings.items() if spark.conf.get(n, None) is None}
    return overriding_settings(spark, unset)


@contextmanager
def overriding_settings(spark: SparkSession, settings: Mapping[str, str]) -> Iterator[None]:
    before = {name: spark.conf.get(name, None) for name in settings}
    for name, value in settings.items():
        spark.conf.set(name, value)
    try:
        yield
    finally:
        for name, earlier in before.items():
            spark.conf.unset(name) if earlier is None else spark.conf.set(name, earlier)
