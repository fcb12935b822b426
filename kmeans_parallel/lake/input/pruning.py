"""Walks a table's partition folders level by level, into none that a filter rules out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pyspark.sql import SparkSession
from pyspark.sql.types import NullType, StringType, StructField, StructType

from kmeans_parallel.lake.input.filters import PartitionFilter
from kmeans_parallel.lake.paths import column_of, table_of
from kmeans_parallel.spark.filesystem import HadoopFiles
from kmeans_parallel.spark.internals.files import partition_type
from kmeans_parallel.store.files import concurrently, is_visible, join


def infer_columns(spark: SparkSession, partitions: Iterable[str]) -> StructType:
    """The partition columns, typed as Spark would from these names, which may be cut short."""
    levels: dict[str, set[str]] = {}
    for name in (name for partition in partitions for name in partition.split("/") if name):
        levels.setdefault(column_of(name), set()).add(name)
    types = {column: partition_type(spark, names) for column, names in levels.items()}
    # A column whose every value is null has no type that Spark can read or write.
    return StructType(
        [StructField(c, StringType() if t == NullType() else t) for c, t in types.items()]
    )


@dataclass
class Pruner:
    spark: SparkSession
    where: str | None
    seen: dict[str, list[str]] = field(default_factory=dict)  # by table: partitions, kept or not
    has_pruned: bool = False

    def folders_in(self, folder: str) -> list[str]:
        """The folder itself, or those below it that can hold rows which the filter keeps."""
        table = table_of(folder)
        level = [folder[len(table) + 1 :]]
        if not self.where or not (leaf := self._first_leaf(table, level[0])):
            return [folder]
        seen, kept = self.seen.setdefault(table, []), [folder]
        last = PartitionFilter.of(self.spark, self.where, infer_columns(self.spark, [leaf])).depth
        for depth in range(level[0].count("=") + 1, last + 1):
            found = concurrently(lambda name: self._below(table, name), level)
            names = [name for below in found for name in below]
            if not all(found) or len({column_of(name.split("/")[-1]) for name in names}) > 1:
                break  # a mixed layout, which the listing will name
            seen += names
            columns = infer_columns(self.spark, names)
            level = sorted(PartitionFilter.of(self.spark, self.where, columns).pick(names))
            if len(level) < len(names) or kept != [folder]:
                kept, self.has_pruned = [join(table, name) for name in level], True
            if not level or len(columns) != depth:
                break
        return kept

    def _first_leaf(self, table: str, partition: str) -> str:
        below = self._below(table, partition)
        return self._first_leaf(table, below[0]) if below else partition

    def _below(self, table: str, partition: str) -> Sequence[str]:
        """The partitions one level down; none if the folder holds anything else."""
        found = HadoopFiles(self.spark).statuses(join(table, partition))
        names = sorted(
            name for name in found if is_visible(name) and not name.endswith("_$folder$")
        )
        is_partitioned = all(column_of(name) and not found[name].is_file for name in names)
        return [f"{partition}/{name}".lstrip("/") for name in names] if is_partitioned else []
