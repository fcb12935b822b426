"""A model as one Parquet table and one JSON record. docs/model-format.md describes both."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pyarrow as pa

from kmeans_parallel import __version__
from kmeans_parallel.core.data.matrices import Array
from kmeans_parallel.core.data.preparation import Preparation
from kmeans_parallel.core.model.quantizer import Quantizer
from kmeans_parallel.core.model.stats import ClusterStats
from kmeans_parallel.core.nearest.codebook import Codebook
from kmeans_parallel.errors import KMeansError
from kmeans_parallel.options.scoring import QUANTILE_LEVELS

FORMAT_VERSION = 1
MODEL_CLASS = "kmeans_parallel.KMeansModel"


@dataclass(frozen=True)
class SavedModel:
    model: Quantizer
    params: Mapping[str, Any]  # the options that were set, by the names of their params
    uid: str


def params_of_model(params: Mapping[str, Any], model: Quantizer) -> dict[str, Any]:
    """The params that a fit's model keeps: its features by name, and no longer by glob."""
    kept = {
        n: v for n, v in params.items() if n not in ("featuresCol", "featuresCols", "excludeCols")
    }
    if model.shape == "columns":
        return kept | {"featuresCols": list(model.features)}
    return kept | {"featuresCol": model.features[0]}


def encode(saved: SavedModel, spark_version: str) -> tuple[pa.Table, dict[str, Any]]:
    model, stats = saved.model, saved.model.stats
    columns = {"cluster": np.arange(model.k, dtype=np.int32), "center": _lists(model.centers)}
    if model.preparation.changes_rows:
        columns["prepared_center"] = _lists(model.codebook.centers)
    if stats:
        columns |= {"size": stats.sizes, "weight": stats.weights, "cost": stats.costs}
        columns["distance_quantiles"] = _lists(stats.quantiles)
    steps = {each.name: getattr(model.preparation, each.name) for each in fields(Preparation)}
    record = {
        # Spark's own keys, by which a saved Pipeline finds and restores its stages.
        "class": MODEL_CLASS,
        "timestamp": round(time.time() * 1000),
        "sparkVersion": spark_version,
        "uid": saved.uid,
        "paramMap": dict(saved.params),
        "defaultParamMap": {},
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "k": model.k,
        "dims": model.dims,
        "features": list(model.features),
        "shape": model.shape,
        "preparation": {name: np.asarray(step).tolist() for name, step in steps.items()},
        "quantile_levels": list(QUANTILE_LEVELS),
        "distance_quantiles": stats and stats.overall_quantiles.tolist(),
        "feature_distortions": stats and np.asarray(stats.feature_distortions).tolist(),
    }
    return pa.table(columns), record


def check_format(record: Mapping[str, Any]) -> None:
    if record.get("class") != MODEL_CLASS:
        raise KMeansError(
            f"it holds a {record.get('class', 'damaged record')}. To bring in a model of MLlib's, "
            "load it with MLlib and pass it to KMeansModel.fromMLlib"
        )
    if record["format_version"] > FORMAT_VERSION:
        raise KMeansError(
            f"it has format version {record['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade to kmeans-parallel {record['written_by']} or later"
        )


def decode(table: pa.Table, record: Mapping[str, Any]) -> SavedModel:
    if table.num_rows != record["k"]:
        raise KMeansError(f"it has {table.num_rows} of its {record['k']} centers")
    table = table.sort_by("cluster")
    steps: dict[str, Any] = {
        name: np.array(step) if isinstance(step, list) else step
        for name, step in record["preparation"].items()
    }
    stats = None
    if record["distance_quantiles"]:
        stats = ClusterStats(
            table["size"].to_numpy(),
            table["weight"].to_numpy(),
            table["cost"].to_numpy(),
            _matrix(table["distance_quantiles"]),
            np.array(record["distance_quantiles"]),
            np.array(by_feature) if (by_feature := record.get("feature_distortions")) else None,
        )
    centers = table["prepared_center" if "prepared_center" in table.column_names else "center"]
    model = Quantizer(
        Codebook(_matrix(centers)),
        Preparation(**steps),
        tuple(record["features"]),
        record["shape"],
        stats,
    )
    return SavedModel(model, record["paramMap"], record["uid"])


def _lists(matrix: Array) -> pa.ListArray:
    starts = np.arange(0, matrix.size + 1, matrix.shape[1], dtype=np.int32)
    return pa.ListArray.from_arrays(starts, matrix.reshape(-1))


def _matrix(lists: pa.ChunkedArray) -> Array:
    return lists.combine_chunks().flatten().to_numpy().reshape(len(lists), -1)
