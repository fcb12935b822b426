"""Rows opened as checked, prepared points: for a fit, or to be measured against a model."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from kmeans_parallel.core.data.points import Points, count_rows
from kmeans_parallel.core.data.preparation import Preparation, PreparedPoints
from kmeans_parallel.core.data.profile import NO_DIRECTION, Profile, bad_rows_error
from kmeans_parallel.core.model.quantizer import Quantizer
from kmeans_parallel.core.model.training import TrainingSet, check_size
from kmeans_parallel.core.progress import Stopwatch, report_progress
from kmeans_parallel.errors import KMeansError
from kmeans_parallel.options.fitting import FitOptions
from kmeans_parallel.spark.failures import explaining_failures
from kmeans_parallel.spark.input.columns import Columns
from kmeans_parallel.spark.input.identity import (
    IdentityKind,
)
from kmeans_parallel.spark.input.reader import BatchSchema
from kmeans_parallel.spark.input.unpacking import FeatureColumns
from kmeans_parallel.spark.passes.placement import LoadedRows


@dataclass(frozen=True)
class Selection:
    k: int  # centers in a pass, which says how much work a row is
    share: tuple[float, float]  # the rows whose number, drawn from [0, 1), lies between these
    classes: str | None = None  # a column of labels


class RowSource(Protocol):
    """A DataFrame, or a table or an array in memory."""

    @property
    def description(self) -> str: ...

    @property
    def columns(self) -> Columns: ...

    def features_to_fit(self, options: FitOptions, roles: Collection[str]) -> FeatureColumns:
        """`roles` are the weight and id columns, which no glob matches."""

    def features_to_score(self, model: Quantizer, patterns: Sequence[str]) -> FeatureColumns: ...

    def load(
        self, schema: BatchSchema, options: FitOptions, wanted: Selection
    ) -> AbstractContextManager[LoadedRows]: ...

    def classes(self, labels: str, most: int) -> dict[int, str]:
        """Each class's name, by the number that stands for it in a block."""


@dataclass(frozen=True)
class Dataset:
    prepared: TrainingSet
    raw: Points  # before their preparation
    profile: Profile
    distributed: bool
    identity: IdentityKind


@dataclass(frozen=True)
class DatasetReader:
    """Reads an input as a fit's options say. The points last as long as the `with` block."""

    source: RowSource
    options: FitOptions

    @contextmanager
    def open_to_fit(self, watch: Stopwatch, ks: Sequence[int] = ()) -> Iterator[Dataset]:
        """The training rows, with a preparation fitted to them. `ks` are a sweep's."""
        options = self.options
        with explaining_failures(), ExitStack() as cleanup:
            with watch.phase("read"):
                columns = self._training_features()
                check_size(options, columns.dims)
                preparation = Preparation.unfitted(options, columns.names, columns.dims)
                share = (options.holdout, 1 - (1 - options.holdout) * (1 - options.sample))
                schema = BatchSchema(
                    columns, options.weight_col, options.fill is not None, preparation
                )
                k = (sum(ks) or options.k) * options.restarts
                rows = cleanup.enter_context(self._load(schema, Selection(k, share)))
                if options.fill == "mean":
                    _check_means_exist(rows.profile, columns)
                data = self._prepare(rows, preparation.fitted(rows.profile, options), columns)
            yield data

    @contextmanager
    def open_to_evaluate(
        self, model: Quantizer, held_out: bool = False, classes: str | None = None
    ) -> Iterator[Dataset]:
        """All the rows, or those that the fit held out, prepared as the model asks."""
        options = self.options
        with explaining_failures():
            features = self.source.features_to_score(model, options.features)
            schema = BatchSchema(
                features, options.weight_col, model.preparation.fill is not None, None
            )
            wanted = Selection(model.k, (0, options.holdout if held_out else 1), classes)
            with self._load(schema, wanted) as rows:
                yield self._prepare(rows, model.preparation, features)

    def all_rows(self) -> "DatasetReader":
        """A reader that samples nothing, and so does not need the fit's id column."""
        return replace(self, options=replace(self.options, id_col=None, sample=1.0, holdout=0.0))

    def _training_features(self) -> FeatureColumns:
        source, options = self.source, self.options
        roles = [source.columns.one(name) for name in (options.weight_col, options.id_col) if name]
        features = source.features_to_fit(options, roles)
        if not features.dims:
            raise KMeansError(
                f"There are no rows with any values in {features.title} of {source.description}."
            )
        return features

    @contextmanager
    def _load(self, schema: BatchSchema, wanted: Selection) -> Iterator[LoadedRows]:
        with self.source.load(schema, self.options, wanted) as rows:
            self._check(rows.profile)
            yield rows

    def _check(self, profile: Profile) -> None:
        options = self.options
        if profile.skipped and options.bad_rows == "error":
            raise bad_rows_error(profile.bad_rows)
        if not profile.rows:
            why = f": all {profile.skipped:,} are bad" if profile.skipped else ""
            share = "the chosen share of " if options.sample < 1 or options.holdout else ""
            raise KMeansError(f"There are no rows to use in {share}{self.source.description}{why}.")
        if not profile.weight:
            raise KMeansError(f"Every weight in column {options.weight_col!r} is zero.")

    def _prepare(
        self, rows: LoadedRows, preparation: Preparation, columns: FeatureColumns
    ) -> Dataset:
        points = (
            PreparedPoints(rows.points, preparation) if preparation.changes_rows else rows.points
        )
        profile, weight = rows.profile, rows.profile.weight
        if preparation.cosine:
            # Only once it is filled and standardized is it known whether a row has a direction.
            count, weight = points.fold(count_rows) or (0, 0.0)
            zeros = profile.rows - count
            reason = Counter({NO_DIRECTION.format(columns.title): zeros})
            profile += Profile(rows=-zeros, skipped=zeros, bad_rows=reason)
            self._check(replace(profile, weight=weight))
        skipped = f", skipped {profile.skipped:,}" if profile.skipped else ""
        where = "the executors" if rows.distributed else "the driver"
        size = f"{profile.rows:,} rows of {columns.dims:,} dimensions"
        report_progress("read %s%s; working on %s", size, skipped, where)
        prepared = TrainingSet(
            points,
            profile.rows,
            columns.dims,
            preparation,
            columns.names,
            columns.shape,
            profile.sparse,
            preparation.variances(profile),
            weight,
        )
        return Dataset(prepared, rows.points, profile, rows.distributed, rows.identity)


def _check_means_exist(profile: Profile, columns: FeatureColumns) -> None:
    assert profile.moments
    if len(empty := np.flatnonzero(profile.moments.weights <= 0)):
        name = columns.names[empty[0] if columns.shape == "columns" else 0]
        raise KMeansError(
            f"Column {name!r} has a feature with no values at all, and so no mean to fill it with. "
            "Leave it out, or fill with a number."
        )
