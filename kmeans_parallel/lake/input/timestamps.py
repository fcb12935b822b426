"""Carries nanoseconds through `predict`, beside the microseconds that Spark's timestamps have."""

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from kmeans_parallel.errors import KMeansError
from kmeans_parallel.lake.input.conversion import any_leaf, element_type, map_elements, type_to_read
from kmeans_parallel.lake.input.footers import StoredColumn
from kmeans_parallel.lake.input.listing import ParquetListing
from kmeans_parallel.spark.failures import raise_error
from kmeans_parallel.spark.input.columns import quoted
from kmeans_parallel.spark.internals.session import has_nanosecond_types
from kmeans_parallel.spark.settings import overriding_settings

ROW_READER = {"spark.sql.parquet.enableVectorizedReader": "false"}  # it can read INT96 as bytes


def check_int96(spark: SparkSession, listing: ParquetListing, column: StoredColumn) -> None:
    """Refuses an INT96 column that has digits which Spark would drop. Takes a scan of it."""
    as_bytes = _timestamps_as_bytes(column.type)

    def is_finer(value: Column) -> Column:
        digits = (F.hex(F.substring(value, place, 1)) for place in range(8, 0, -1))
        return F.conv(F.concat(*digits), 16, -10).cast("long") % 1000 != 0

    rows = listing.read(spark, [T.StructField(column.name, as_bytes)])
    finer = rows.filter(any_leaf(F.col(quoted(column.name)), as_bytes, T.BinaryType, is_finer))
    with overriding_settings(spark, ROW_READER):
        is_exact = finer.isEmpty()
    if not is_exact:
        raise KMeansError(
            f"Column {column.name!r} holds INT96 timestamps with nanoseconds, which Spark would "
            "drop. Rewrite it as INT64 timestamps, or list the other columns to --keep."
        )


def with_nanoseconds(frame: DataFrame, column: StoredColumn, nanoseconds: str) -> DataFrame:
    """Puts the nanoseconds that were read beside a column back into it, or else checks for none.

    PySpark cannot parse the schema of the frame that this returns.
    """
    name, fine, spark = column.name, F.col(quoted(nanoseconds)), frame.sparkSession
    if not has_nanosecond_types(spark):
        return without_nanoseconds(frame, column, nanoseconds, "only Spark 4.3 and later can write")
    kind = (
        "timestamp_ltz(9)" if element_type(column.type) == T.TimestampType() else "timestamp_ntz(9)"
    )
    exact = map_elements(
        fine, column.type, lambda n: F.call_function("timestamp_nanos", n).cast(kind)
    )
    others = map_elements(F.col(quoted(name)), column.type, lambda each: each.cast(kind))
    # A cast takes its time zone when it is analysed, and these must not shift the time.
    with overriding_settings(spark, {"spark.sql.session.timeZone": "UTC"}):
        return frame.withColumn(name, F.coalesce(exact, others))


def without_nanoseconds(
    frame: DataFrame, column: StoredColumn, nanoseconds: str, why: str
) -> DataFrame:
    """Stops the query if the column's microseconds are not the whole of a value."""
    refusal = raise_error(
        f"Column {column.name!r} has nanoseconds, which {why}. To go on without it, list the "
        "columns to --keep."
    )
    longs, fine = type_to_read(column, column.type), F.col(quoted(nanoseconds))
    is_finer = any_leaf(fine, longs, T.LongType, lambda each: each % 1000 != 0)
    kept = F.when(is_finer, refusal).otherwise(F.col(quoted(column.name)))
    return frame.withColumn(column.name, kept)


def _timestamps_as_bytes(kind: T.DataType) -> T.DataType:
    if isinstance(kind, T.ArrayType):
        return T.ArrayType(_timestamps_as_bytes(kind.elementType))
    if isinstance(kind, T.MapType):
        return T.MapType(kind.keyType, _timestamps_as_bytes(kind.valueType))
    if isinstance(kind, T.StructType):
        inner = (T.StructField(f.name, _timestamps_as_bytes(f.dataType)) for f in kind)
        return T.StructType(
            [f for f in inner if f.dataType != kind[f.name].dataType] or kind.fields[:1]
        )
    return T.BinaryType() if kind == T.TimestampType() else kind
