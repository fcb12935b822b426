"""The fit job: read a lake, train, and publish a version. A sweep takes the same steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pyspark.sql import SparkSession

from kmeans_parallel.core.evaluation.figures import EvaluationContext, evaluate
from kmeans_parallel.core.evaluation.sweep import choose_k
from kmeans_parallel.core.json_types import INLINE, to_json_types
from kmeans_parallel.core.model.training import FitResult
from kmeans_parallel.core.progress import Stopwatch
from kmeans_parallel.errors import KMeansError
from kmeans_parallel.jobs.steps.publishing import Publisher
from kmeans_parallel.jobs.steps.record import RunRecord, recorded_settings, run_record
from kmeans_parallel.jobs.steps.reporting import Report, ReportFile
from kmeans_parallel.lake.input.opening import open_source
from kmeans_parallel.lake.input.source import Source
from kmeans_parallel.options.fitting import FitOptions
from kmeans_parallel.options.jobs import InputOptions, PublishOptions, ReportOptions
from kmeans_parallel.spark.dataset import Dataset, DatasetReader
from kmeans_parallel.spark.measuring import evaluate_holdout


@dataclass(frozen=True)
class FitJobResult:
    record: RunRecord | Mapping[str, Any] = field(metadata=INLINE)
    report: Report = field(metadata=INLINE)


def fit(
    spark: SparkSession,
    inputs: InputOptions,
    options: FitOptions,
    publishing: PublishOptions,
    reporting: ReportOptions,
) -> FitJobResult:
    return FitJob(spark, inputs, options, publishing, reporting).run()


@dataclass(frozen=True)
class FitJob:
    spark: SparkSession
    inputs: InputOptions
    options: FitOptions
    publishing: PublishOptions
    reporting: ReportOptions

    def run(self, ks: Sequence[int] = ()) -> FitJobResult:
        """With `ks`, fits them all, and publishes the best unless the choice is left open."""
        report = ReportFile(self.spark, self.reporting)
        publisher, watch = Publisher(self.spark, self.publishing), Stopwatch()
        asked = to_json_types(recorded_settings(self.inputs, self.options, self.publishing))
        if done := publisher.earlier_attempt(
            {n: v for n, v in asked.items() if n != "k" or not ks}
        ):
            return FitJobResult(done, Report())
        with watch.phase("read"):
            source = open_source(self.spark, self.inputs)
            reader = DatasetReader(source.as_input(), self.options)
        with reader.open_to_fit(watch, ks) as data:
            fits = publisher.train(data, self.options, ks or [self.options.k], watch)
            fitted, sweep = fits[0], None
            if ks:
                with watch.phase("choose"):
                    sweep, fitted = choose_k(data.prepared.points, ks, fits)
            elif fitted.model.k < self.options.k:
                publisher.clear_checkpoints()
                raise KMeansError(
                    f"There are only {fitted.model.k} distinct rows in "
                    f"{reader.source.description}, so there cannot be {self.options.k} clusters. "
                    "Lower --k."
                )
            options = replace(self.options, k=fitted.model.k)
            record = None
            while not record:  # again, if another run changes the current version meanwhile
                aligned, record = self._examine(source, reader, data, fitted, publisher, watch)
                record = replace(record, sweep=sweep)
                if not sweep or sweep.recommended_k:
                    record = publisher.publish(aligned, options, record)
        publisher.clear_checkpoints()
        return FitJobResult(record, report.write(record.evaluation, sweep, to_json_types(record)))

    def _examine(
        self,
        source: Source,
        reader: DatasetReader,
        data: Dataset,
        fitted: FitResult,
        publisher: Publisher,
        watch: Stopwatch,
    ) -> tuple[FitResult, RunRecord]:
        """Aligns the fit with the current version, and evaluates it if that is called for."""
        with watch.phase("compare"):
            fitted, drift = publisher.align_ids(data, fitted)
        evaluation = None
        if self.options.holdout or self.reporting.report:
            context = EvaluationContext(False, None, fitted.restart_costs, data.profile.skipped)
            with watch.phase("evaluate"):
                evaluation = evaluate_holdout(reader, fitted)
                evaluation = evaluation or evaluate(data.prepared.points, fitted.model, context)
        groups = self.inputs, replace(self.options, k=fitted.model.k), self.publishing
        record = run_record(source, data, fitted, *groups)
        return fitted, replace(record, drift=drift, evaluation=evaluation, seconds=watch.seconds)
