"""Points that are read again for every pass, for where blocks cannot be kept on local disks."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from pyspark.sql import DataFrame

from kmeans_parallel.core.data.matrices import Array, Rows
from kmeans_parallel.core.data.points import Block, R, merge_all
from kmeans_parallel.core.data.profile import Profile
from kmeans_parallel.spark.input.reader import BatchSchema, check_unchanged
from kmeans_parallel.spark.passes import tasks

# A client cannot count the partitions, so any result of this size merges on the executors.
LARGE_RESULT_BYTES = 2**20
CLIENT_BYTES = 2**26


class StreamedPoints:
    def __init__(self, frame: DataFrame, schema: BatchSchema) -> None:
        self._frame, self._schema = frame, schema
        self._profile = Profile()
        self._locate: Callable[[Rows], Array] | None = None

    def ingest(self) -> Profile:
        self._profile, _ = self._run(self._schema, len, 24 * self._schema.features.dims)
        return self._profile

    def sorted_by(self, locate: Callable[[Rows], Array]) -> "StreamedPoints":
        """Nothing is kept, so each pass sorts each block by itself."""
        self._locate = locate
        return self

    def fold(self, work: Callable[[Block], R], result_bytes: int = 0) -> R:
        if self._locate:
            work = partial(tasks.run_on_sorted, work=work, locate=self._locate)
        profile, result = self._run(replace(self._schema, moments_after=None), work, result_bytes)
        check_unchanged(self._profile, profile)
        return result

    def _run(self, schema: BatchSchema, work: Callable[[Block], Any], result_bytes: int) -> Any:
        run = partial(tasks.run_on_batches, schema=schema, work=work)
        answers = self._frame.mapInArrow(run, tasks.PICKLED)
        if result_bytes > LARGE_RESULT_BYTES:
            answers = answers.repartition(max(CLIENT_BYTES // result_bytes, 1))
            answers = answers.mapInArrow(tasks.merge_answers, tasks.PICKLED)
        return merge_all(map(tasks.unpickle, answers.collect())) or (Profile(), None)
