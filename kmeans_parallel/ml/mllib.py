"""Models to and from MLlib's own classes, which a JVM can score with no Python."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pyspark.ml import PipelineModel, Transformer
from pyspark.ml.clustering import KMeansModel as NativeModel
from pyspark.ml.feature import ElementwiseProduct, SQLTransformer
from pyspark.ml.linalg import DenseVector
from pyspark.sql import SparkSession
from pyspark.sql.types import StructType

from kmeans_parallel.core.data.matrices import LARGEST, Array
from kmeans_parallel.core.data.preparation import Preparation
from kmeans_parallel.core.model.quantizer import FeatureShape, Quantizer
from kmeans_parallel.core.nearest.codebook import Codebook
from kmeans_parallel.errors import KMeansError
from kmeans_parallel.spark.input.columns import Columns, quoted
from kmeans_parallel.spark.input.features import features_to_score
from kmeans_parallel.spark.internals.session import is_connect, mllib_model

PREPARED = "prepared_features"  # the column that an exported pipeline's first stage adds

_SHARED_PARAMS = ("featuresCol", "predictionCol", "distanceMeasure", "weightCol")


def from_mllib(native: NativeModel) -> tuple[Quantizer, dict[str, Any]]:
    """The model, and the params that say how it reads and scores rows."""
    if not isinstance(native, NativeModel):
        raise KMeansError(
            f"fromMLlib takes a pyspark.ml.clustering.KMeansModel, not a {type(native).__name__}. "
            "Of a pipeline, pass that stage alone."
        )
    params = {name: native.getOrDefault(name) for name in _SHARED_PARAMS if native.isDefined(name)}
    steps = Preparation(cosine=params["distanceMeasure"] == "cosine")
    centers = Codebook(steps.apply(np.array(native.clusterCenters())))
    return Quantizer(centers, steps, (params["featuresCol"],), "vector"), params | {"k": centers.k}


def to_mllib(
    model: Quantizer, params: Mapping[str, Any], schema: StructType | None
) -> NativeModel | PipelineModel:
    spark = SparkSession.active()
    if is_connect(spark):
        raise KMeansError(
            "Spark Connect cannot build an MLlib model from centers. Save this model, and load "
            "and export it in a classic Spark session."
        )
    shape, names, sqls = _features(model, params["featuresCols"], schema)
    steps, centers = model.preparation, model.codebook.centers
    stage: Transformer | None = None
    if shape != "vector":
        array = _prepared_array(_raw_array(shape, sqls, model.dims), steps)
        stage = SQLTransformer(statement=f"SELECT *, {array} AS {PREPARED} FROM __THIS__")
    else:
        _check_vectors_can_agree(names[0], steps)
        if steps.scale is not None:
            factors = DenseVector(1 / steps.scale)
            stage = ElementwiseProduct(scalingVec=factors, inputCol=names[0], outputCol=PREPARED)
            # Moving rows and centers alike changes no distance, and sparse rows stay sparse.
            centers = centers if steps.shift is None else centers + steps.shift / steps.scale
    native = _native(spark, centers, "cosine" if steps.cosine else "euclidean")
    native.setFeaturesCol(PREPARED if stage else names[0])
    native.setPredictionCol(params["predictionCol"])
    return PipelineModel([stage, native]) if stage else native


def _features(
    model: Quantizer, names: Sequence[str], schema: StructType | None
) -> tuple[FeatureShape, Sequence[str], list[str]]:
    """How the rows to be scored hold the features, their names, and those in SQL."""
    if schema is not None:
        columns = Columns(schema)
        found = features_to_score(columns, model, names)
        return found.shape, found.names, [columns.sql(name) for name in found.names]
    if tuple(names) != model.features or any("." in name for name in names):
        raise KMeansError(
            "The features were renamed, or have a dot that may stand for a struct's field. "
            "Pass the schema of the rows to be scored: toMLlib(frame.schema)."
        )
    return model.shape, names, [quoted(name) for name in names]


def _check_vectors_can_agree(name: str, steps: Preparation) -> None:
    beyond_mllib = {
        "fill missing values in a Vector": steps.fill is not None,
        "take the log of a Vector": steps.log is not None,
        "center a Vector for cosine distance": steps.cosine and steps.shift is not None,
        f"read a Vector from a column named {name!r}": "." in name or "`" in name,
    }
    if found := [what for what, is_needed in beyond_mllib.items() if is_needed]:
        raise KMeansError(
            f"An exported model cannot {' or '.join(found)}, so it would score differently. Use "
            "an array column (pyspark.ml.functions.vector_to_array): set it as featuresCol, and "
            "call toMLlib(frame.schema)."
        )


def _raw_array(shape: FeatureShape, sqls: Sequence[str], dims: int) -> str:
    if shape == "columns":
        return f"array({', '.join(f'cast({sql} AS double)' for sql in sqls)})"
    return f"coalesce(cast({sqls[0]} AS array<double>), array_repeat(double(NULL), {dims}))"


def _prepared_array(array: str, steps: Preparation) -> str:
    """`Preparation.apply` in SQL, but for the unit length, which MLlib's cosine sees to."""
    missing = "raise_error('A feature is null, NaN or infinite.')"
    if steps.fill is not None:
        missing = _own(steps.fill)
    formulas = [f"if(abs(x) <= {LARGEST}D, x, {missing})"]
    if steps.log is not None:
        formulas.append(f"if({_own(steps.log)} > 0, signum(x) * log1p(abs(x)), x)")
    if steps.shift is not None:
        formulas.append(f"x - {_own(steps.shift)}")
    if steps.scale is not None:
        formulas.append(f"x / {_own(steps.scale)}")
    formulas.append("coalesce(x, 0D)")  # MLlib takes no array whose type allows nulls
    for formula in formulas:
        array = f"transform({array}, (x, i) -> {formula})"
    return array


def _own(values: Array) -> str:
    """Feature i's value. A float's repr, marked as a double, reads back exactly."""
    return f"array({', '.join(f'{float(value)!r}D' for value in values)})[i]"


def _native(spark: SparkSession, centers: Array, measure: str) -> NativeModel:
    native = NativeModel(mllib_model(spark, centers, measure))
    native.set(native.distanceMeasure, measure)
    native.set(native.k, max(len(centers), 2))  # the least that MLlib's param allows
    return native
