"""The run record: what a fit read, how it was set, and what it found. See docs/model-format.md."""

import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np
import pyarrow
import scipy

from kmeans_parallel import __version__
from kmeans_parallel.core.evaluation.figures import Evaluation
from kmeans_parallel.core.evaluation.sweep import Sweep
from kmeans_parallel.core.evaluation.verdict import NEARLY_ALL
from kmeans_parallel.core.heuristics import OVERSIZED
from kmeans_parallel.core.json_types import without
from kmeans_parallel.core.lloyd.balancing import imbalance
from kmeans_parallel.core.model.drift import Drift
from kmeans_parallel.core.model.training import FitResult
from kmeans_parallel.lake.input.source import Snapshot, Source
from kmeans_parallel.options.declaration import Options
from kmeans_parallel.spark.dataset import Dataset
from kmeans_parallel.spark.frames import UNTRACED
from kmeans_parallel.spark.input.identity import IdentityKind
from kmeans_parallel.store.codec import FORMAT_VERSION
from kmeans_parallel.store.secrets import redact

# Named one by one, since any other setting may hold a secret.
_SPARK_SETTINGS = (
    "spark.app.id",
    "spark.app.attempt.id",
    "spark.master",
    "spark.submit.deployMode",
    "spark.driver.memory",
    "spark.executor.instances",
    "spark.executor.cores",
    "spark.executor.memory",
    "spark.dynamicAllocation.enabled",
    "spark.speculation",
)


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    outcome: Literal["accepted", "held back", "undecided"] = "undecided"
    failed_gates: Sequence[str] = ()
    version: str | None = None
    path: str | None = None
    started: str | None = None
    resumed_at_iteration: int | None = None
    warm_started_from: str | None = None
    previous_version: str | None = None
    input: str
    snapshot: Snapshot | None
    row_identity: IdentityKind
    rows: int
    rows_skipped: int
    bad_rows: Mapping[str, int]
    k: int
    dims: int
    features: Sequence[str]
    cost: float
    distortion: float
    iterations: int
    converged: bool
    sizes: Sequence[int]
    imbalance: float
    round_costs: Sequence[float]
    iteration_costs: Sequence[float]
    restart_costs: Sequence[float]
    distributed: bool
    notes: Sequence[str]
    drift: Drift | None = None
    evaluation: Evaluation | None = field(default=None, metadata=without("clusters"))
    sweep: Sweep | None = None
    seconds: Mapping[str, float] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION
    settings: Mapping[str, Any]
    spark: Mapping[str, str]
    libraries: Mapping[str, str]


def run_record(source: Source, data: Dataset, fitted: FitResult, *options: Options) -> RunRecord:
    """The record of a fit that has yet to be compared, evaluated and published."""
    spark, model, profile = source.spark, fitted.model, data.profile
    known = spark.sparkContext.getConf()
    settings = recorded_settings(*options)
    return RunRecord(
        input=source.description,
        snapshot=source.snapshot,
        row_identity=data.identity,
        rows=profile.rows,
        rows_skipped=profile.skipped,
        bad_rows=profile.bad_rows,
        k=model.k,
        dims=model.dims,
        features=model.features,
        cost=fitted.cost,
        distortion=fitted.stats.distortion,
        iterations=fitted.iterations,
        converged=fitted.converged,
        sizes=fitted.stats.sizes.tolist(),
        imbalance=imbalance(fitted.stats.weights),
        round_costs=fitted.round_costs,
        iteration_costs=fitted.iteration_costs,
        restart_costs=fitted.restart_costs,
        distributed=data.distributed,
        notes=_notes(data, fitted) + (_uneven(fitted) if settings["balance"] else []),
        settings=settings,
        spark={name: redact(value) for name in _SPARK_SETTINGS if (value := known.get(name))},
        libraries={
            "kmeans-parallel": __version__,
            "python": platform.python_version(),
            "spark": spark.version,
            **{each.__name__: each.__version__ for each in (np, scipy, pyarrow)},
        },
    )


def recorded_settings(*options: Options) -> dict[str, Any]:
    return {n: _redacted(value) for group in options for n, value in asdict(group).items()}


def _redacted(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_redacted(item) for item in value]
    return redact(value) if isinstance(value, str) else value


def _notes(data: Dataset, fitted: FitResult) -> list[str]:
    """Signs that the clusters are not the ones that the user is after."""
    model, variances, notes = fitted.model, data.profile.variances, []
    if model.dims > 1 and model.preparation.scale is None and variances.any():
        share = variances.max() / variances.sum()
        if share > NEARLY_ALL:
            notes.append(
                f"{model.dimension_names[variances.argmax()]!r} holds {share:.1%} of the variance, "
                "so the other features hardly count. Consider --standardize."
            )
    if model.k > 1 and (share := (shares := fitted.stats.shares).max()) > NEARLY_ALL:
        notes.append(
            f"Cluster {shares.argmax()} holds {share:.1%} of the rows, so the other centers "
            "went to outliers. Consider --log for features with heavy tails."
        )
    return notes + [UNTRACED] * (data.identity == "values")


def _uneven(fitted: FitResult) -> list[str]:
    """Says so if balancing has left a large cluster, and whether copies of one row are why."""
    stats, largest = fitted.stats, int(fitted.stats.weights.argmax())
    if (size := stats.shares[largest] * fitted.model.k) <= OVERSIZED:
        return []
    median, ninetieth = stats.quantiles[largest, :2]
    is_copies = median == ninetieth or median < 1e-3 * stats.overall_quantiles[-1]
    why = ", because it is mostly copies of one row, which cannot be split" * bool(is_copies)
    return [f"Cluster {largest} is still {size:.1f} times the mean size{why}."]
