"""One schema for files that store their columns in different ways."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, cast

from pyspark.sql import types as T

from kmeans_parallel.core.data.names import fold_name
from kmeans_parallel.errors import format_names
from kmeans_parallel.lake.input.footers import Footer, StoredColumn
from kmeans_parallel.store.secrets import redact

TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}  # in each unit of a duration

_DIGITS = {T.ByteType: 3, T.ShortType: 5, T.IntegerType: 10, T.LongType: 19}


@dataclass(frozen=True)
class MergedSchema:
    columns: tuple[StoredColumn, ...]  # with the type and unit that every file's values get
    unreadable: Mapping[str, str]  # a message for each column that was left out
    indexes: tuple[str, ...]  # the columns that are pandas' index

    @classmethod
    def of(cls, footers: Mapping[str, Footer]) -> "MergedSchema":
        """Merges by name. `footers` go by their files' paths."""
        paths_by_columns, indexes = defaultdict(list), dict[str, None]()
        for path, footer in footers.items():
            paths_by_columns[stored_columns(footer)].append(redact(path))
            indexes |= dict.fromkeys([*footer.indexes, *(footer.range_index or ())[:1]])
        variants: dict[str, dict[StoredColumn, list[str]]] = defaultdict(lambda: defaultdict(list))
        for columns, paths in paths_by_columns.items():
            for column in columns:
                variants[fold_name(column.name)][column] += paths
        merged = [(_merge(list(each)), each) for each in variants.values()]
        return cls(
            tuple(column for column, _ in merged if column),
            {c.name: _explain(each) for column, each in merged if not column for c in each},
            tuple(indexes),
        )


def stored_columns(footer: Footer) -> tuple[StoredColumn, ...]:
    """A file's columns, with pandas' range index as one more unless a column has its name."""
    if not footer.range_index or any(c.name == footer.range_index[0] for c in footer.columns):
        return footer.columns
    return (*footer.columns, StoredColumn(footer.range_index[0], T.LongType(), "range"))


def _merge(variants: Sequence[StoredColumn]) -> StoredColumn | None:
    name = variants[0].name
    if name.lower() == "_metadata" or any(each.problem for each in variants):
        return None
    kind = reduce(wider_type, (each.type for each in variants[1:]), cast(Any, variants[0].type))
    units = {each.unit for each in variants if each.encoding != "null"} or {""}
    is_duration = units <= TICKS_PER_SECOND.keys() and kind == T.LongType()
    if kind is None or (len(units) > 1 and not is_duration):
        return None
    unit = max(units, key=lambda each: TICKS_PER_SECOND.get(each, 0))
    encodings = [e for e in ("nanoseconds", "int96") if any(v.encoding == e for v in variants)]
    return StoredColumn(name, _without_nulls(kind), cast(Any, [*encodings, "plain"][0]), unit)


def wider_type(one: T.DataType | None, other: T.DataType) -> T.DataType | None:
    """The type that holds both, or None. Structs may gain fields, as under mergeSchema."""
    if one is None or one == other or other == T.NullType():
        return one
    if one == T.NullType():
        return other
    if isinstance(one, T.ArrayType) and isinstance(other, T.ArrayType):
        element = wider_type(one.elementType, other.elementType)
        return None if element is None else T.ArrayType(element)
    if isinstance(one, T.MapType) and isinstance(other, T.MapType):
        is_same = one.simpleString() == other.simpleString()
        return T.MapType(one.keyType, one.valueType) if is_same else None
    if isinstance(one, T.StructType) and isinstance(other, T.StructType):
        types: dict[str, Any] = {field.name: field.dataType for field in one}
        if len({*map(fold_name, [*types, *other.names])}) < len({*types, *other.names}):
            return None  # fields whose names differ only in letter case
        types |= {f.name: wider_type(types.get(f.name, f.dataType), f.dataType) for f in other}
        if any(kind is None for kind in types.values()):
            return None
        return T.StructType(list(map(T.StructField, types, types.values())))
    if isinstance(one, T.NumericType) and isinstance(other, T.NumericType):
        return _wider_number(one, other)
    return None


def _wider_number(*kinds: Any) -> T.DataType | None:
    if all(type(kind) in _DIGITS for kind in kinds):
        return max(kinds, key=lambda kind: _DIGITS[type(kind)])
    if any(isinstance(kind, T.FloatType | T.DoubleType) for kind in kinds):
        return T.DoubleType()
    whole = max(_DIGITS.get(type(kind)) or kind.precision - kind.scale for kind in kinds)
    scale = max(getattr(kind, "scale", 0) for kind in kinds)
    return T.DecimalType(whole + scale, scale) if whole + scale <= 38 else None


def _without_nulls(kind: T.DataType) -> T.DataType:
    """Parquet has no type for a column that is null everywhere. Spark takes it for int."""
    if isinstance(kind, T.ArrayType):
        return T.ArrayType(_without_nulls(kind.elementType))
    return T.IntegerType() if kind == T.NullType() else kind


def _explain(variants: Mapping[StoredColumn, list[str]]) -> str:
    name = next(iter(variants)).name
    if name.lower() == "_metadata":
        return f"Spark keeps the name of column {name!r} for itself. Leave it out, or rename it."
    for each, paths in variants.items():
        if each.problem:
            return (
                f"Spark cannot read column {name!r}, stored {each.problem} in "
                f"{format_names(paths, most=2)}. Leave it out, or rewrite it."
            )
    where = "; ".join(
        f"{each.type.simpleString()}{f' ({each.unit})' * bool(each.unit)} in "
        f"{format_names(paths, most=2)}"
        for each, paths in variants.items()
    )
    return (
        f"Column {name!r} has different types in different files: {where}. "
        "Leave it out, or rewrite the files with one type."
    )
