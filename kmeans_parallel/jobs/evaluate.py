"""The evaluate job: measure a model on a lake's rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from pyspark.sql import SparkSession

from kmeans_parallel.core.evaluation.description import Description
from kmeans_parallel.core.evaluation.figures import Evaluation, EvaluationContext
from kmeans_parallel.core.json_types import INLINE
from kmeans_parallel.core.model.monitoring import Health
from kmeans_parallel.jobs.steps.gates import failed_checks
from kmeans_parallel.jobs.steps.opening import open_model, read_record
from kmeans_parallel.jobs.steps.reporting import Report, ReportFile
from kmeans_parallel.jobs.steps.segments import SegmentsFile
from kmeans_parallel.lake.input.opening import open_source
from kmeans_parallel.lake.input.source import Snapshot
from kmeans_parallel.options.jobs import (
    CheckOptions,
    EvaluateOptions,
    InputOptions,
    ModelOptions,
    ReportOptions,
    RowOptions,
    SegmentOptions,
)
from kmeans_parallel.spark.dataset import DatasetReader
from kmeans_parallel.spark.describing import Describer
from kmeans_parallel.spark.filesystem import HadoopFiles
from kmeans_parallel.spark.measuring import evaluate_rows

MEDIAN_VALUES = 2**25  # for the table of segments


@dataclass(frozen=True)
class EvaluateResult:
    outcome: Literal["done", "held back"]
    failed_gates: Sequence[str]
    input: str
    snapshot: Snapshot | None
    version: str
    skipped_share: float
    evaluation: Evaluation = field(metadata=INLINE)
    description: Description
    segments: str | None  # the path, if it was written
    report: Report = field(metadata=INLINE)


def evaluate(
    spark: SparkSession,
    inputs: InputOptions,
    which: ModelOptions,
    rows: RowOptions,
    options: EvaluateOptions,
    segmenting: SegmentOptions,
    checks: CheckOptions,
    reporting: ReportOptions,
) -> EvaluateResult:
    files, report = HadoopFiles(spark), ReportFile(spark, reporting)
    table = SegmentsFile(files, segmenting.segments) if segmenting.segments else None
    opened = open_model(files, which)
    model, reading, record = (
        opened.saved.model,
        opened.read_options(rows, checks),
        read_record(files, opened),
    )
    if options.weight_col is not None:
        reading = replace(reading, weight_col=options.weight_col or None)
    source = open_source(spark, inputs)
    reader = DatasetReader(frame := source.as_input(), reading)
    # A config's id_col is often meant for the fit, and must not put ids in a report unasked.
    describer = Describer(
        frame, reading, model, segmenting.describe, segmenting.id_col if table else None
    )
    context = EvaluationContext(options.unseen, restart_costs=record.get("restart_costs", ()))
    context = replace(context, median_values=MEDIAN_VALUES) if table else context
    found = evaluate_rows(reader, model, context, options.labels)
    found = replace(found, description=describer.describe())

    skipped = found.rows_skipped / (found.rows + found.rows_skipped)
    gates = list(
        failed_checks(Health(skipped, found.distortion, found.training_distortion), checks)
    )
    about = record | {"input": source.description, "version": opened.version}
    about["failed_gates"] = [*record.get("failed_gates", ()), *gates]
    return EvaluateResult(
        "held back" if gates else "done",
        gates,
        source.description,
        source.snapshot,
        opened.version,
        skipped,
        found,
        found.description,
        table.write(found) if table and not gates else None,
        report.write(found, None, about),
    )
