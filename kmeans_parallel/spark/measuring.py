"""The cost and the evaluation of a model on any rows."""

from dataclasses import replace
from functools import partial

from kmeans_parallel.core.evaluation.figures import Evaluation, EvaluationContext, evaluate
from kmeans_parallel.core.lloyd.sums import block_cost
from kmeans_parallel.core.model.quantizer import Quantizer
from kmeans_parallel.core.model.training import FitResult
from kmeans_parallel.errors import KMeansError
from kmeans_parallel.spark.dataset import DatasetReader, RowSource
from kmeans_parallel.spark.failures import explaining_failures

MAX_CLASSES = 100_000


def compute_cost(reader: DatasetReader, model: Quantizer) -> float:
    with reader.all_rows().open_to_evaluate(model) as data:
        cost = data.prepared.points.fold(partial(block_cost, codebook=model.codebook))
    return model.preparation.cost(cost)


def evaluate_rows(
    reader: DatasetReader, model: Quantizer, context: EvaluationContext, labels: str | None = None
) -> Evaluation:
    classes = _classes(reader.source, labels) if labels else None
    with reader.all_rows().open_to_evaluate(model, classes=labels) as data:
        context = replace(context, classes=classes, rows_skipped=data.profile.skipped)
        evaluation = evaluate(data.prepared.points, model, context)
    if labels and not evaluation.agreement:
        raise KMeansError(f"Column {labels!r} is null in every row, so it has no classes.")
    return evaluation


def evaluate_holdout(reader: DatasetReader, fitted: FitResult) -> Evaluation | None:
    """Evaluates a fit on the rows that it held out, if it did."""
    if not reader.options.holdout:
        return None
    own_features = replace(reader, options=replace(reader.options, features=()))
    with own_features.open_to_evaluate(fitted.model, held_out=True) as data:
        context = EvaluationContext(True, None, fitted.restart_costs, data.profile.skipped)
        return evaluate(data.prepared.points, fitted.model, context)


def _classes(source: RowSource, labels: str) -> dict[int, str]:
    with explaining_failures():
        found = source.classes(labels, MAX_CLASSES + 1)
    if len(found) > MAX_CLASSES:
        raise KMeansError(
            f"Column {labels!r} has more than {MAX_CLASSES:,} different values, which is too "
            "many for classes. Name a column of labels, and not one of ids or measurements."
        )
    return found
