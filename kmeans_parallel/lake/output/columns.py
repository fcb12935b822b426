"""Fits labelled rows to the columns of a table that exists."""

from pyspark.sql import SparkSession
from pyspark.sql.types import StructField, StructType

from kmeans_parallel.core.data.names import fold_name
from kmeans_parallel.errors import KMeansError, format_names
from kmeans_parallel.lake.input.schema import wider_type
from kmeans_parallel.spark.internals.tables import columns_as_sql


def check_partitioned_alike(table: str, theirs: list[str], ours: list[str]) -> None:
    if list(map(fold_name, theirs)) != list(map(fold_name, ours)):
        by = [f"by {format_names(names) or 'no column'}" for names in (ours, theirs)]
        raise KMeansError(
            f"The input is partitioned {by[0]}, but table {table} {by[1]}. Nothing was changed. "
            "Name a new table."
        )


def new_columns(
    table: str, theirs: StructType, ours: StructType, may_widen: bool
) -> list[StructField]:
    """The columns that the table lacks. Refuses one whose values it would change."""
    known = {fold_name(each.name): each.dataType for each in theirs}
    for column in ours:
        if (kind := known.get(fold_name(column.name))) is not None:
            needed = wider_type(kind, column.dataType) if may_widen else column.dataType
            if needed is None or needed.simpleString() != kind.simpleString():
                raise KMeansError(
                    f"Column {column.name!r} is {column.dataType.simpleString()}, but "
                    f"{kind.simpleString()} in table {table}. Nothing was changed. Alter the "
                    "table, or name a new one."
                )
    return [each for each in ours if fold_name(each.name) not in known]


def add_columns(spark: SparkSession, table: str, columns: list[StructField]) -> None:
    if columns:
        spark.sql(f"alter table {table} add columns ({columns_as_sql(spark, StructType(columns))})")
