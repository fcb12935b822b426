"""Which columns of a DataFrame are the features, and how they are handed to Python."""

from collections.abc import Collection, Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from kmeans_parallel.core.data.names import fold_name, match_exactly, match_names
from kmeans_parallel.core.model.quantizer import FeatureShape, Quantizer
from kmeans_parallel.errors import KMeansError, format_names
from kmeans_parallel.spark.input.columns import Columns
from kmeans_parallel.spark.input.unpacking import FeatureColumns

_FIT_IN_FLOAT32 = (T.FloatType, T.ShortType, T.ByteType, T.BooleanType)


def names_to_fit(
    columns: Columns,
    patterns: Sequence[str],
    exclude: Sequence[str],
    hidden_from_globs: Collection[str],
) -> tuple[str, ...]:
    """The features that a fit was asked for. With no names given, the only vector column."""
    if is_unnamed(columns, patterns):
        raise KMeansError(
            "No column matches 'features'. For plain columns, name them with featuresCols, as in "
            f"featuresCols=['x*'] (--features). {_usable(columns)}"
        )
    if patterns or exclude:
        left_out = set(match_names(exclude, columns.names))
        names = [
            n for n in columns.match(patterns or ["*"], hidden_from_globs) if n not in left_out
        ]
    else:
        names = [n for n in columns.readable if _shape(columns.field(n)) in ("array", "vector")]
        names = names if len(names) == 1 else []
    if not names:
        raise KMeansError(f"Name the features with --features (featuresCols). {_usable(columns)}")
    return tuple(names)


def is_unnamed(columns: Columns, patterns: Sequence[str]) -> bool:
    """Whether the patterns are the estimator's default, and there is no such column."""
    roots = {fold_name(name).partition(".")[0] for name in columns.names}
    return tuple(patterns) == ("features",) and "features" not in roots


def features_to_score(
    columns: Columns, model: Quantizer, patterns: Sequence[str] = ()
) -> FeatureColumns:
    """The model's own features by name, or others that were named in their place."""
    names = list(model.features)
    if patterns and tuple(patterns) != model.features:
        names = _stand_ins(columns, model, patterns) or names
    shape = shape_of(columns, names := match_exactly(names, columns.names))
    if shape == "columns":
        model.check_dims(len(names))
    return FeatureColumns(tuple(names), shape, model.dims, "the model has")


def _stand_ins(columns: Columns, model: Quantizer, patterns: Sequence[str]) -> list[str] | None:
    """The columns that take the place of a model's features; None if its own are meant."""
    names, present = columns.match(patterns), set(map(fold_name, columns.names))
    own, chosen = list(map(fold_name, model.features)), list(map(fold_name, names))
    if set(own) <= set(chosen):
        return None
    is_vector = len(names) == 1 and _shape(columns.field(names[0])) != "columns"
    if is_vector == (model.shape == "columns"):
        return names  # a vector's elements have no names, so only their order can count
    typed = {fold_name(part.strip(" `")) for text in patterns for part in (text, *text.split(","))}
    if not is_vector:
        model.check_dims(len(names))
    # Anything but a plain renaming, typed out name by name, is more likely a mistake.
    for feature, old, new in zip(model.features, own, chosen, strict=True):
        if old != new and (new not in typed or (not is_vector and (new in own or old in present))):
            raise KMeansError(
                f"The model's feature {feature!r} is missing from the features given: "
                f"{format_names(names)}. Leave --features (featuresCols) out, or if columns were "
                "renamed, list the new names in the model's order."
            )
    return names


def numeric_column(columns: Columns, name: str) -> Column:
    check_numeric(columns, name)
    return F.expr(f"cast({columns.sql(name)} as double)")


def check_numeric(columns: Columns, name: str) -> None:
    if _shape(field := columns.field(name)) != "columns":
        raise KMeansError(f"Column {name!r} is {field.dataType.simpleString()}, not a number.")


def shape_of(columns: Columns, names: Sequence[str]) -> FeatureShape:
    """Refuses columns that cannot be the features."""
    fields = {name: columns.field(name) for name in names}
    shapes = {name: _shape(field) for name, field in fields.items()}
    if unusable := [name for name in names if not shapes[name]]:
        kinds = ", ".join(f"{n!r} ({fields[n].dataType.simpleString()})" for n in unusable[:5])
        raise KMeansError(
            f"Features must be numbers, and these are not: {kinds}. "
            f"Leave them out with --exclude (excludeCols). {_usable(columns)}"
        )
    if len(names) > 1 and (whole := [name for name in names if shapes[name] != "columns"]):
        raise KMeansError(
            f"{whole[0]!r} holds a whole vector, so it must be the only feature, but the "
            f"features are {format_names(names)}."
        )
    return shapes[names[0]] or "columns"


def select_features(columns: Columns, names: Sequence[str]) -> list[Column]:
    """In the order that `FeatureColumns.unpack` takes them."""
    sql, kind = columns.sql(names[0]), columns.field(names[0]).dataType
    if isinstance(kind, T.ArrayType):
        return [F.expr(f"cast({sql} as array<{_float_type([kind.elementType])}>)")]
    if _shape(columns.field(names[0])) == "vector":
        parts = F.unwrap_udt(F.expr(sql))
        # Spark's Arrow writer takes quadratic time over a run of null lists.
        indices = F.coalesce(parts["indices"], F.expr("cast(array() as array<int>)"))
        return [parts["values"], parts["size"], indices]
    number = _float_type([columns.field(name).dataType for name in names])
    # Spark's Arrow writer sizes up every column after every row, so one array crosses much faster.
    casts = ", ".join(f"cast({columns.sql(name)} as {number})" for name in names)
    return [F.expr(f"array({casts})")]


def _shape(field: T.StructField) -> FeatureShape | None:
    kind, numbers = field.dataType, (T.NumericType, T.BooleanType)
    if isinstance(kind, numbers):
        return "columns"
    if isinstance(kind, T.ArrayType) and isinstance(kind.elementType, numbers):
        return "array"
    return "vector" if type(kind).__name__ == "VectorUDT" else None


def _float_type(kinds: Sequence[T.DataType]) -> str:
    return "float" if all(isinstance(kind, _FIT_IN_FLOAT32) for kind in kinds) else "double"


def vector_length(frame: DataFrame, columns: Columns, name: str) -> int:
    """The length of a column's vectors, from its metadata or its first vector; 0 with neither."""
    selected = select_features(columns, [name])
    if known := columns.field(name).metadata.get("ml_attr", {}).get("num_attrs"):
        return known
    length = F.coalesce(*selected[1:2], F.size(selected[0])).alias("length")
    first = frame.select(length).where("length > 0").first()
    return first.length if first else 0


def _usable(columns: Columns) -> str:
    usable = [name for name in columns.readable if _shape(columns.field(name))]
    return (
        f"These columns can be used: {format_names(usable, 30)}."
        if usable
        else "No column is numeric."
    )
