"""Scores a batch of rows, on the executors or in memory."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np
import pyarrow as pa

from kmeans_parallel.core.data.matrices import Array
from kmeans_parallel.core.data.profile import NO_DIRECTION, bad_rows_error
from kmeans_parallel.core.model.quantizer import Quantizer
from kmeans_parallel.core.model.scoring import Scores
from kmeans_parallel.options.scoring import ScoreOptions
from kmeans_parallel.spark.input.unpacking import FeatureColumns, Unpacked
from kmeans_parallel.spark.monitor import Monitor
from kmeans_parallel.spark.workers import reduce_task_overhead


@dataclass(frozen=True)
class Scorer:
    model: Quantizer
    features: FeatureColumns
    skip_bad_rows: bool
    distance: bool
    nearest: int
    thresholds: Array | None  # given if an outlier score is wanted
    monitor: Monitor | None = None

    @classmethod
    def of(
        cls, model: Quantizer, features: FeatureColumns, options: ScoreOptions, skip_bad_rows: bool
    ) -> "Scorer":
        if options.nearest:
            model.check_nearest(options.nearest)
        thresholds = None
        if options.outlier_col:
            thresholds = model.outlier_thresholds(options.outlier_quantile, options.outlier_scope)
        distance, lean = bool(options.distance_col), replace(model, stats=None)
        return cls(lean, features, skip_bad_rows, distance, options.nearest, thresholds)

    @property
    def fields(self) -> dict[str, str]:
        """The names and Spark types of what `score` returns."""
        wanted = {
            ("prediction", "int"): True,
            ("distance", "double"): self.distance,
            ("nearest", "array<int>"): self.nearest,
            ("outlier", "double"): self.thresholds is not None,
        }
        return dict(field for field, is_wanted in wanted.items() if is_wanted)

    def score(self, groups: Any, *arrays: pa.Array) -> pa.StructArray:
        """`arrays` are the features, and then the weights if the monitor has a column of them."""
        reduce_task_overhead()
        weights = None
        if self.monitor and self.monitor.weight_col:
            arrays, weights = arrays[:-1], arrays[-1].to_numpy(zero_copy_only=False)
        unpacked = self.features.unpack(arrays, self.model.preparation.fill is not None)
        return self.score_rows(unpacked, groups, weights)

    def score_rows(
        self, unpacked: Unpacked, groups: Any = None, weights: Array | None = None
    ) -> pa.StructArray:
        model, count = self.model, unpacked.rows.shape[0]
        will_fill = model.preparation.fill is not None
        rows, usable = model.prepare(unpacked.rows)
        if len(usable) < count and not self.skip_bad_rows:
            bad_rows = Counter() if will_fill else unpacked.bad_rows
            bad_rows = bad_rows or Counter(
                {NO_DIRECTION.format(self.features.title): count - len(usable)}
            )
            raise bad_rows_error(bad_rows, at_least=True)

        scores = Scores(model.codebook, model.preparation, rows, self.nearest)
        if self.monitor:
            self.monitor.add(scores, np.asarray(groups), usable, weights)
        columns = [pa.array(scores.labels)]
        if self.distance:
            columns.append(pa.array(scores.distances))
        if self.nearest:
            ranks = scores.nearest[0]
            starts = np.arange(0, ranks.size + 1, self.nearest, dtype=np.int32)
            columns.append(pa.ListArray.from_arrays(starts, ranks.reshape(-1)))
        if self.thresholds is not None:
            columns.append(pa.array(scores.outlier_scores(self.thresholds)))
        if len(usable) < count:
            places = np.full(count, -1)
            places[usable] = np.arange(len(usable))
            columns = [column.take(pa.array(places, mask=places < 0)) for column in columns]
        return pa.StructArray.from_arrays(columns, list(self.fields))

    def score_pandas(self, groups: Any, *series: Any) -> Any:
        """The same by way of pandas, since Spark before 4.1 has no Arrow UDF."""
        # Widening float32 would go value by value, so a type is named only if none shows.
        types = [pa.list_(pa.float64()) if series[0].isna().all() else None]
        if self.features.shape == "vector":
            types = [pa.list_(pa.float64()), pa.int32(), pa.list_(pa.int32())]
        arrays = (pa.array(each, kind) for each, kind in zip_longest(series, types))
        return pa.RecordBatch.from_struct_array(self.score(groups, *arrays)).to_pandas()
