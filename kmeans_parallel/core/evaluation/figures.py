"""Evaluating a model in three passes over some rows. docs/evaluation.md defines the figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from kmeans_parallel.core.data.matrices import Array, squared_norms, unit_length
from kmeans_parallel.core.data.points import Points
from kmeans_parallel.core.display import Displayed, Overview
from kmeans_parallel.core.evaluation.agreement import Agreement
from kmeans_parallel.core.evaluation.description import Description
from kmeans_parallel.core.evaluation.features import FeatureSummary, summarize_features
from kmeans_parallel.core.evaluation.geometry import nearest_centers
from kmeans_parallel.core.evaluation.indices import (
    NonEmptyClusters,
    calinski_harabasz,
    davies_bouldin,
)
from kmeans_parallel.core.evaluation.passes import FirstPass, first_pass, second_pass
from kmeans_parallel.core.evaluation.projection import Projection, project
from kmeans_parallel.core.evaluation.sample import Sampler
from kmeans_parallel.core.evaluation.segments import segment_columns
from kmeans_parallel.core.evaluation.stability import Stability, measure_stability
from kmeans_parallel.core.evaluation.traits import Trait, cluster_names
from kmeans_parallel.core.evaluation.verdict import Judge, Verdict
from kmeans_parallel.core.json_types import INLINE, OMITTED, to_json_types
from kmeans_parallel.core.model.monitoring import RisingFeature, rising_features
from kmeans_parallel.core.model.quantizer import Quantizer
from kmeans_parallel.core.model.stats import ClusterStats, feature_distortions
from kmeans_parallel.core.progress import report_progress

TRAITS = 3
MARGIN_STEPS = 50
SAME_OPTIMUM = 1e-4  # costs closer than this differ only by where Lloyd's iterations stopped


@dataclass(frozen=True)
class Cluster:
    id: int
    size: int
    share: float  # of the weight
    distortion: float | None
    radius: float | None  # the distance of its farthest row
    silhouette: float | None
    nearest: int | None
    nearest_distance: float | None
    traits: Sequence[Trait]
    name: str  # from its traits
    valley: float | None  # at its worst border
    stability: float | None  # the Jaccard index with its best match in refits


@dataclass(frozen=True)
class MarginProfile:
    t: Sequence[float]
    p: Sequence[float]  # the share of the rows within each t of a border


@dataclass(frozen=True)
class PlotData:
    """What a report draws."""

    model: Quantizer
    projection: Projection
    features: FeatureSummary
    deviations: Array  # (k, d)


@dataclass(frozen=True, repr=False)
class Evaluation(Displayed):
    """A figure that these rows leave undefined is None."""

    verdict: Verdict
    rows: int
    rows_skipped: int
    k: int
    unseen: bool
    cost: float
    distortion: float
    standard_error: float | None
    training_distortion: float | None
    distortion_ratio: float | None  # these rows' over the training rows'
    rising_features: Sequence[RisingFeature]
    separation_factor: float | None
    min_center_distance: float | None  # B
    min_cluster_share: float  # p_min
    centroid_residual: float  # the largest distance from a center to the mean of its cluster
    calinski_harabasz: float | None
    davies_bouldin: float | None
    silhouette: float | None
    margin_profile: MarginProfile = field(repr=False)
    clusters: Sequence[Cluster] = field(repr=False)
    agreement: Agreement | None = field(repr=False, metadata=INLINE)
    plot_data: PlotData = field(repr=False, compare=False, metadata=OMITTED)
    description: Description = field(default=Description(), repr=False, metadata=OMITTED)

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON, with the agreement's figures among the others."""
        return to_json_types(self)

    @property
    def segments(self) -> dict[str, Sequence[Any]]:
        """The columns of the table of segments, ready for `pandas.DataFrame`."""
        names, features = self.plot_data.model.dimension_names, self.plot_data.features
        return segment_columns(self.clusters, names, features, self.description)

    def _overview(self) -> Overview:
        title = (
            f"Evaluation of k={self.k:,} on {self.rows:,} rows: distortion {self.distortion:.6g}."
        )
        shown = "size", "share", "stability", "valley", "name"
        columns = {name: [getattr(each, name) for each in self.clusters] for name in shown}
        return [title, self.verdict.text], {"cluster": range(self.k), **columns}


@dataclass(frozen=True)
class EvaluationContext:
    """What is known of the rows and the fit, beyond the points and the model."""

    unseen: bool = False  # the rows had no part in the fit
    classes: Mapping[int, str] | None = None  # each class's name, by its hash
    restart_costs: Sequence[float] = ()
    rows_skipped: int = 0
    median_values: int = 2**22  # the most that come to the driver for the medians


def evaluate(
    points: Points, model: Quantizer, context: EvaluationContext | None = None
) -> Evaluation:
    """Measures a model on points that have gone through its preparation."""
    context, codebook, units = context or EvaluationContext(), model.codebook, model.preparation
    _, gaps = nearest_centers(codebook, 1)
    steps = np.linspace(0, np.median(gaps), MARGIN_STEPS + 1) if gaps.size else np.zeros(0)
    classes = dict(sorted((context.classes or {}).items()))
    hashes = np.array(list(classes), np.uint64) if classes else None

    report_progress("evaluating: pass 1 of 3")
    work = partial(first_pass, codebook=codebook, steps=steps, hashes=hashes)
    first: FirstPass = points.fold(work, codebook.centers.nbytes)
    sums, profile = first.sums, first.profile
    groups, sampler = NonEmptyClusters.of(codebook, sums), Sampler.for_clusters(model.k, profile)
    report_progress("evaluating: pass 2 of 3")
    silhouettes, distances, drawn = points.fold(
        partial(second_pass, codebook=codebook, groups=groups, sampler=sampler)
    )
    sample = sampler.joined(drawn)
    report_progress("evaluating: pass 3 of 3")
    features = summarize_features(points, model, sums.sizes, context.median_values)
    [stability] = measure_stability(sample, [model])
    report_progress("judging the borders on %d rows", len(sample))
    verdict = Judge(sample, units).verdict(model, sums.weights, context.unseen, stability)

    weight, several = float(sums.weights.sum()), len(groups.clusters) > 1
    stats = ClusterStats.of(sums, units)
    training = model.stats.distortion if model.stats else None
    error, within = first.standard_error, float(groups.weights @ groups.variances)
    plot_data = PlotData(
        model, project(sample.rows, model, sums.weights), features, _deviations(model, first)
    )
    by_cluster = zip(groups.clusters.tolist(), (silhouettes / groups.weights).tolist(), strict=True)
    return Evaluation(
        verdict=verdict,
        rows=int(sums.sizes.sum()),
        rows_skipped=context.rows_skipped,
        k=model.k,
        unseen=context.unseen,
        cost=units.cost(sums.cost),
        distortion=stats.distortion,
        standard_error=error and units.cost(error),
        training_distortion=training,
        distortion_ratio=stats.distortion / training if training else None,
        rising_features=rising_features(
            model, units.cost(feature_distortions(sums, codebook.centers, profile.variances))
        ),
        separation_factor=_separation_factor(model, context.restart_costs),
        min_center_distance=float(gaps.min()) if gaps.size else None,
        min_cluster_share=float(stats.shares.min()),
        centroid_residual=_centroid_residual(model, groups),
        calinski_harabasz=calinski_harabasz(
            profile.scatter, within, profile.rows, len(groups.clusters)
        ),
        davies_bouldin=davies_bouldin(groups, distances) if several else None,
        silhouette=float(silhouettes.sum() / weight) if several else None,
        margin_profile=MarginProfile(steps.tolist(), (first.margins.cumsum() / weight).tolist()),
        clusters=_clusters(
            plot_data, first, dict(by_cluster) if several else {}, verdict, stability
        ),
        agreement=first.confusion.agreement(list(classes.values())) if first.confusion else None,
        plot_data=plot_data,
    )


def _separation_factor(model: Quantizer, costs: Sequence[float]) -> float | None:
    """The distortion between the best restart and the next optimum that any of them found."""
    worse = [cost for cost in costs if cost > (1 + SAME_OPTIMUM) * min(costs)]
    if not worse or not model.stats:
        return None
    return (min(worse) - min(costs)) / float(model.stats.weights.sum())


def _centroid_residual(model: Quantizer, groups: NonEmptyClusters) -> float:
    means = groups.means.centers
    targets = unit_length(means) if model.preparation.cosine else means
    return float(np.sqrt(squared_norms(targets - model.codebook.centers[groups.clusters]).max()))


def _deviations(model: Quantizer, first: FirstPass) -> Array:
    profile = first.profile
    means = model.codebook.centers + first.sums.to_means()
    spreads = np.sqrt(profile.variances)
    varies = spreads > 1e-14 * np.abs(profile.means)
    deviations = (means - profile.means) / np.where(varies, spreads, np.inf)
    deviations[first.sums.weights <= 0] = 0
    return deviations


def _clusters(
    plot_data: PlotData,
    first: FirstPass,
    silhouettes: Mapping[int, float],
    verdict: Verdict,
    stability: Stability | None,
) -> list[Cluster]:
    others, gaps = nearest_centers(plot_data.model.codebook, 1)
    sums, units, names = first.sums, plot_data.model.preparation, plot_data.model.dimension_names
    shares, radii = ClusterStats.of(sums, units).shares, units.distance(first.farthest)

    def traits(cluster: int) -> list[Trait]:
        means, deviations = plot_data.features.means, plot_data.deviations[cluster]
        return [
            Trait(names[j], float(means[cluster, j]), float(means[-1, j]), float(deviations[j]))
            for j in np.argsort(-np.abs(deviations), kind="stable")[:TRAITS]
            if deviations[j]
        ]

    all_traits = list(map(traits, range(len(shares))))
    return [
        Cluster(
            id=cluster,
            size=int(sums.sizes[cluster]),
            share=float(shares[cluster]),
            distortion=float(units.cost(sums.costs[cluster]) / weight) if weight else None,
            radius=float(radii[cluster]) if weight else None,
            silhouette=silhouettes.get(cluster),
            nearest=int(others[cluster, 0]) if others.size else None,
            nearest_distance=float(units.distance(gaps[cluster, 0] ** 2)) if gaps.size else None,
            traits=all_traits[cluster],
            name=name,
            valley=verdict.valleys[cluster] if verdict.valleys else None,
            stability=float(stability.clusters[cluster]) if stability else None,
        )
        for cluster, (weight, name) in enumerate(
            zip(sums.weights, cluster_names(all_traits), strict=True)
        )
    ]
