"""The figures by which a sweep compares its fits."""

from collections.abc import Sequence
from dataclasses import dataclass

from kmeans_parallel.core.data.points import Block
from kmeans_parallel.core.data.profile import Profile
from kmeans_parallel.core.evaluation.indices import NonEmptyClusters, calinski_harabasz, silhouettes
from kmeans_parallel.core.evaluation.stability import Stability
from kmeans_parallel.core.evaluation.verdict import OVERLAPPING_VALLEY, Judge, VerdictKind
from kmeans_parallel.core.lloyd.sums import sum_by_cluster
from kmeans_parallel.core.model.training import FitResult
from kmeans_parallel.core.nearest.codebook import Codebook
from kmeans_parallel.core.progress import report_progress


@dataclass(frozen=True)
class Trial:
    k: int
    cost: float
    iterations: int
    converged: bool
    calinski_harabasz: float | None
    verdict: VerdictKind
    valley: float | None
    crowding: float | None
    worst_valley: float | None
    separation: float  # Σ over the clusters of how far each one's valley is below the limit
    apart: int  # the number of clusters that stand apart
    repeats: Sequence[str]
    silhouette: float | None  # on the sample
    stability: float | None
    min_cluster_share: float

    @classmethod
    def of(
        cls, fitted: FitResult, profile: Profile, judge: Judge, stability: Stability | None
    ) -> "Trial":
        model, within = fitted.model, fitted.cost
        report_progress("judging k=%d", model.k)
        if model.preparation.cosine:  # the mean of a cluster's unit rows has length 1 − cost/weight
            costs, weights = fitted.stats.costs, fitted.stats.weights
            within = float(costs[weights > 0] @ (2 - costs[weights > 0] / weights[weights > 0]))
        verdict = judge.verdict(model, fitted.stats.weights, False, stability)
        return cls(
            model.k,
            fitted.cost,
            fitted.iterations,
            fitted.converged,
            calinski_harabasz(profile.scatter, within, profile.rows, model.k),
            verdict.kind,
            verdict.valley,
            verdict.crowding,
            verdict.worst_valley,
            sum(OVERLAPPING_VALLEY - valley for valley in verdict.valleys),
            len(verdict.apart),
            verdict.repeats,
            _silhouette(judge.sample, model.codebook),
            verdict.stability,
            float(fitted.stats.shares.min()),
        )

    @property
    def finds_clusters(self) -> bool:
        return self.verdict in ("natural", "overlapping") and self.separation > 0


def _silhouette(sample: Block, codebook: Codebook) -> float | None:
    labels = codebook.labels(sample.rows)
    sums, _ = sum_by_cluster(codebook, sample.rows, sample.weights, labels)
    groups = NonEmptyClusters.of(codebook, sums)
    if len(groups.clusters) < 2:
        return None
    return float(silhouettes(sample, labels, groups)[0].sum() / sample.weights.sum())
