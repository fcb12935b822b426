"""Reads Parquet files as one DataFrame, however each of them stores its columns."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache, reduce
from typing import TypeAlias

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructField

from kmeans_parallel.core.data.names import fold_name
from kmeans_parallel.errors import KMeansError
from kmeans_parallel.lake.input.conversion import (
    RANGE_INDEX,
    convert,
    needs_conversion,
    type_to_read,
)
from kmeans_parallel.lake.input.footers import FooterReader, StoredColumn
from kmeans_parallel.lake.input.listing import ParquetListing, SourceFile
from kmeans_parallel.lake.input.partitions import PARTITION, literal_rows, partition_values
from kmeans_parallel.lake.input.schema import MergedSchema, stored_columns
from kmeans_parallel.lake.input.timestamps import check_int96, with_nanoseconds, without_nanoseconds
from kmeans_parallel.spark.input.columns import quoted

# Hidden columns, each followed by the name of the column that it belongs to.
_SHADOWED, _NANOSECONDS = "__kmeans_parallel_shadowed_", "__kmeans_parallel_nanoseconds_"
_FILE = "__kmeans_parallel_file"

SpecialColumns: TypeAlias = tuple[
    StoredColumn, ...
]  # those of a file that need more than a plain read


class ParquetReader:
    def __init__(self, spark: SparkSession, files: Sequence[SourceFile]) -> None:
        self._spark = spark
        footers = dict(
            zip(files, FooterReader(spark).read_all([f.path for f in files]), strict=True)
        )
        # Writers guess the types of a file with no rows.
        self._footers = {file: each for file, each in footers.items() if each.rows} or footers
        self.schema = MergedSchema.of({file.path: each for file, each in self._footers.items()})
        self._merged = {fold_name(column.name): column for column in self.schema.columns}

    def read(
        self, listings: Sequence[ParquetListing], extra: Column, carried: Collection[str] = ()
    ) -> DataFrame:
        """The files' rows, and `extra`, which may use `_metadata`.

        The `carried` columns are to be written again, so hidden ones keep what Spark would lose.
        """
        wanted = set(map(fold_name, carried))
        frames = [
            self._read_group(group, special_columns, shadowed, extra, wanted)
            for listing in listings
            for shadowed in [self._shadowed(listing, wanted)]
            for special_columns, group in self._groups(listing)
        ]
        if not frames:  # none of these files has a row
            listing = next(each for each in listings if each.files)
            return self._read_group(listing, (), [], extra, set()).limit(0)
        return reduce(lambda one, other: one.unionByName(other, allowMissingColumns=True), frames)

    def restore(self, rows: DataFrame) -> DataFrame:
        """Puts what the hidden columns kept back, once the partition columns are gone."""
        names = rows.columns
        for hidden in (name for name in names if name.startswith(_SHADOWED)):
            rows = rows.withColumnRenamed(hidden, hidden.removeprefix(_SHADOWED))
        for hidden in (name for name in names if name.startswith(_NANOSECONDS)):
            column = self._merged[fold_name(hidden.removeprefix(_NANOSECONDS))]
            rows = with_nanoseconds(rows, column, hidden).drop(hidden)
        return rows

    def for_table(self, rows: DataFrame) -> DataFrame:
        """A table has no place for what the hidden columns kept."""
        for hidden in rows.columns:
            if hidden.startswith(_SHADOWED):
                raise KMeansError(
                    f"Column {hidden.removeprefix(_SHADOWED)!r} has other values in the files than "
                    "in the folders' names, and a table can hold only one of them. Use --output."
                )
            if hidden.startswith(_NANOSECONDS):
                column = self._merged[fold_name(hidden.removeprefix(_NANOSECONDS))]
                rows = without_nanoseconds(rows, column, hidden, "such a table cannot hold")
        return rows

    def _groups(self, listing: ParquetListing) -> Iterator[tuple[SpecialColumns, ParquetListing]]:
        """The files with rows, in groups that one schema can read."""

        @cache
        def special_columns(columns: tuple[StoredColumn, ...]) -> SpecialColumns:
            pairs = ((each, self._merged.get(fold_name(each.name))) for each in columns)
            return tuple(
                c for c, to in pairs if to and (needs_conversion(c, to) or c.encoding == "int96")
            )

        groups = defaultdict(set)
        for file in filter(self._footers.__contains__, listing.files):
            groups[special_columns(stored_columns(self._footers[file]))].add(file)
        return ((each, listing.only(files)) for each, files in groups.items())

    def _shadowed(self, listing: ParquetListing, carried: Collection[str]) -> list[str]:
        """The files' columns that a partition column hides, if they say more than it does."""
        keys = [k for k in listing.partitions if fold_name(k.name) in self._merged.keys() & carried]
        names = [key.name for key in keys]
        if not keys or not (groups := list(self._groups(listing))):
            return []
        frames = (
            self._read_group(g, special_columns, names, F.lit(0), set())
            for special_columns, g in groups
        )
        rows = reduce(lambda one, other: one.unionByName(other), frames)

        def differs(key: StructField) -> bool:
            column = self._merged[fold_name(key.name)]
            stored, value = F.col(quoted(_SHADOWED + column.name)), F.col(quoted(key.name))
            as_named = F.when(stored.isNotNull(), stored.cast("string") != value.cast("string"))
            return not rows.filter(as_named).isEmpty()

        return [key.name for key in keys if differs(key)]

    def _read_group(
        self,
        listing: ParquetListing,
        special_columns: SpecialColumns,
        shadowed: Sequence[str],
        extra: Column,
        carried: Collection[str],
    ) -> DataFrame:
        special, hidden = {fold_name(each.name): each for each in special_columns}, list[Column]()
        keys = set(map(fold_name, listing.partitions.names))
        fields, columns = [], []
        for key, merged in self._merged.items():
            if key in keys and not shadowed:
                continue
            stored, value = special.get(key), F.col(quoted(merged.name))
            if stored and stored.encoding == "int96" and key in carried:
                check_int96(self._spark, listing.unpartitioned(), merged)
            if stored and stored.encoding == "nanoseconds" and key in carried:
                hidden.append(value.alias(_NANOSECONDS + merged.name))
            fields.append(
                StructField(
                    merged.name, type_to_read(stored, merged.type) if stored else merged.type
                )
            )
            value = (
                convert(stored, merged) if stored and needs_conversion(stored, merged) else value
            )
            if key not in keys:
                columns.append(value.alias(merged.name))
            elif key in map(fold_name, shadowed):
                hidden.append(value.alias(_SHADOWED + merged.name))

        has_range = any(each.encoding == "range" for each in special_columns)
        if shadowed:  # Spark cannot read both, so the partition values come by a join
            rows = listing.unpartitioned().read(self._spark, fields)
        else:
            rows = listing.read(self._spark, fields)
        rows = rows.select("*", extra)
        if not (special_columns or shadowed):
            return rows
        extra = F.col(quoted(rows.columns[-1]))
        partition_columns = [F.col(quoted(name)) for name in listing.partitions.names]
        if has_range or shadowed:
            rows = self._with_facts_of_files(rows, listing)
        if not shadowed:
            return rows.select(*columns, *partition_columns, *hidden, extra)
        values = partition_values(
            self._spark, {f.partition for f in listing.files}, listing.partitions
        )
        rows = rows.select(*columns, *hidden, extra, PARTITION)
        return rows.join(F.broadcast(values), PARTITION).drop(PARTITION)

    def _with_facts_of_files(self, rows: DataFrame, listing: ParquetListing) -> DataFrame:
        """Adds each row's PARTITION, and its RANGE_INDEX if pandas gave its file one."""
        ranges = ((self._footers[file].range_index or (0, 0, 0))[1:] for file in listing.files)
        texts = [
            [f.uri, f.partition, *map(str, r)] for f, r in zip(listing.files, ranges, strict=True)
        ]
        facts = literal_rows(self._spark, texts).toDF(_FILE)
        fact = F.col(_FILE)
        place = {PARTITION: F.col("_metadata.file_path"), RANGE_INDEX: F.col("_metadata.row_index")}
        rows = rows.withColumns(place).join(F.broadcast(facts), fact[0] == F.col(PARTITION))
        index = fact[2].cast("long") + fact[3].cast("long") * F.col(RANGE_INDEX)
        return rows.withColumns({PARTITION: fact[1], RANGE_INDEX: index})
