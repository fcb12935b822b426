"""What Spark knows of the files beneath a query."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import DataType, StructType

from kmeans_parallel.spark.internals.plans import analysed_plan, plan_nodes
from kmeans_parallel.spark.internals.session import is_instance, jvm


def parquet_type_converter(spark: SparkSession) -> Callable[[Any], StructType]:
    """Spark's own conversion of a Java Parquet schema, which fails for a type that it lacks."""
    parquet = jvm().org.apache.spark.sql.execution.datasources.parquet
    converter = parquet.ParquetToSparkSchemaConverter(spark._jsparkSession.sessionState().conf())
    return lambda message: StructType.fromJson(json.loads(converter.convert(message).json()))


def partition_type(spark: SparkSession, folder_names: Iterable[str]) -> DataType:
    """The type that Spark infers for a column from its column=value folders, with none listed."""
    java, settings = jvm(), spark._jsparkSession.sessionState().conf()
    path, sequence = java.org.apache.hadoop.fs.Path, java.PythonUtils.toSeq
    utilities = getattr(java.org.apache.spark.sql.execution.datasources, "PartitioningUtils$")
    found = getattr(utilities, "MODULE$").parsePartitions(
        sequence([path(f"/table/{name}") for name in folder_names]),
        settings.partitionColumnTypeInferenceEnabled(),
        sequence([]).toSet(),
        scala_none(),
        False,
        False,
        settings.sessionLocalTimeZone(),
        *[False] * (not spark.version.startswith("3.")),
    )
    return StructType.fromJson(json.loads(found.partitionColumns().json()))[0].dataType


def listed_files(plan: Any, in_catalog: bool = True) -> list[str]:
    """The URIs of the files that a plan finds by listing folders, and not in a table's log.

    Those of a catalog's partitions are not known yet, and take a listing of each.
    """
    kinds = ("InMemoryFileIndex", "CatalogFileIndex")[: 1 + in_catalog]
    return [uri for i in file_indexes(plan) if class_name(i) in kinds for uri in i.inputFiles()]


def file_statuses(frame: DataFrame) -> Iterator[tuple[str, int, int]]:
    """The URI, size and time of each file that a read has listed. A scan would ask again."""
    [index] = file_indexes(analysed_plan(frame))
    statuses = index.allFiles().toIndexedSeq()
    for place, uri in enumerate(index.inputFiles()):
        status = statuses.apply(place)
        yield uri.replace(":///", ":/", 1), status.getLen(), status.getModificationTime()


def text_hasher() -> Callable[[str], int]:
    """Spark's xxhash64 of one text, with no job."""
    spark = jvm().org.apache.spark
    encode, hash_text = (
        spark.unsafe.types.UTF8String.fromString,
        spark.sql.catalyst.expressions.XXH64.hashUTF8String,
    )
    return lambda text: hash_text(encode(text), 42)


def is_found_by_listing(plan: Any) -> bool:
    return any(
        class_name(i) in ("InMemoryFileIndex", "CatalogFileIndex") for i in file_indexes(plan)
    )


def file_indexes(plan: Any) -> list[Any]:
    files = jvm().org.apache.spark.sql.execution.datasources.HadoopFsRelation
    relations = (n.relation() for n in plan_nodes(plan) if n.nodeName() == "LogicalRelation")
    return [each.location() for each in relations if is_instance(each, files)]


def class_name(value: Any) -> str:
    return value.getClass().getSimpleName()


def scala_none() -> Any:
    return jvm().scala.Option.empty()
