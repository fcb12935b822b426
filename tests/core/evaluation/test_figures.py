"""Every figure of an evaluation, against scikit-learn or brute force."""

import json
import tracemalloc
from itertools import permutations

import numpy as np
import pytest
from pytest import approx
from scipy import sparse, stats
from scipy.spatial.distance import cdist, pdist
from sklearn import metrics

from kmeans_parallel.core.data.points import Block, MemoryPoints
from kmeans_parallel.core.data.preparation import Preparation, PreparedPoints
from kmeans_parallel.core.evaluation.figures import EvaluationContext, evaluate
from kmeans_parallel.core.evaluation.geometry import margins
from kmeans_parallel.core.model.quantizer import Quantizer
from kmeans_parallel.core.nearest.codebook import Codebook

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(900, 4)) * [1, 2, 3, 1] * (RNG.random((900, 4)) < 0.8)
CENTERS = RNG.normal(size=(6, 4))  # not the means of their cells
SQUARED = cdist(ROWS, CENTERS, "sqeuclidean")
LABELS = SQUARED.argmin(axis=1)


def evaluated(rows=ROWS, centers=CENTERS, weights=None, classes=None, parts=3):
    count = rows.shape[0]
    whole = Block(
        rows,
        np.ones(count) if weights is None else weights * 1.0,
        np.arange(count, dtype=np.uint64),
        None if classes is None else classes.astype(np.uint64),
    )
    points = MemoryPoints([whole.take(part) for part in np.array_split(np.arange(count), parts)])
    names = None if classes is None else {int(c): f"c{c}" for c in np.unique(classes) if c >= 0}
    return evaluate(
        points, Quantizer(Codebook(centers), features=("v",)), EvaluationContext(classes=names)
    )


def brute_margins(rows, centers):
    squared, gaps = cdist(rows, centers, "sqeuclidean"), cdist(centers, centers)
    return np.array(
        [
            min((each[j] - each[i]) / (2 * gaps[i, j]) for j in range(len(centers)) if j != i)
            for each, i in zip(squared, squared.argmin(axis=1), strict=True)
        ]
    )


@pytest.mark.parametrize("form", ["dense", "sparse", "far from the origin"])
def test_figures_are_those_of_scikit_learn_and_brute_force(form):
    shift = 1e6 if form == "far from the origin" else 0
    found = evaluated(sparse.csr_array(ROWS) if form == "sparse" else ROWS + shift, CENTERS + shift)
    costs = SQUARED.min(axis=1)
    means = np.array([ROWS[cell == LABELS].mean(axis=0) for cell in range(6)])
    assert (found.rows, found.cost) == (900, approx(costs.sum()))
    assert (found.distortion, found.standard_error) == approx((costs.mean(), stats.sem(costs)))
    assert found.min_center_distance == approx(pdist(CENTERS).min())
    assert found.min_cluster_share == approx(np.bincount(LABELS).min() / 900)
    assert found.centroid_residual == approx(np.linalg.norm(means - CENTERS, axis=1).max())
    assert found.calinski_harabasz == approx(metrics.calinski_harabasz_score(ROWS, LABELS))
    assert found.davies_bouldin == approx(metrics.davies_bouldin_score(ROWS, LABELS))
    silhouettes = metrics.silhouette_samples(ROWS, LABELS, metric="sqeuclidean")
    assert found.silhouette == approx(silhouettes.mean())
    each_margin, profile = brute_margins(ROWS, CENTERS), found.margin_profile
    assert profile.p == approx([(each_margin <= t).mean() for t in profile.t])

    gaps = cdist(CENTERS, CENTERS) + np.diag(np.full(6, np.inf))
    for cell, cluster in enumerate(found.clusters):
        own = cell == LABELS
        assert (cluster.size, cluster.nearest) == (own.sum(), gaps[cell].argmin())
        assert cluster.nearest_distance == approx(gaps[cell].min())
        assert cluster.distortion == approx(costs[own].mean())
        assert cluster.radius == approx(costs[own].max() ** 0.5)
        assert cluster.silhouette == approx(silhouettes[own].mean())
        deviations = (means[cell] - ROWS.mean(axis=0)) / ROWS.std(axis=0)
        first, trait = np.abs(deviations).argmax(), cluster.traits[0]
        assert trait.feature == f"v[{first}]"
        assert (trait.value - shift, trait.deviations) == approx(
            (means[cell, first], deviations[first])
        )


def test_the_nearest_border_need_not_be_the_second_nearest_centers():
    centers, row = np.array([[0, 0], [0, 0.2], [10, 0.0]]), np.array([[4.5, -2]])
    assert cdist(row, centers).argsort()[0].tolist() == [0, 1, 2]
    assert margins(Codebook(centers), row, np.array([0])) == approx([0.5])


def test_weights_count_as_repeated_rows():
    copies, classes = RNG.integers(4, size=900), RNG.integers(3, size=900)
    weighted = evaluated(weights=copies, classes=classes)
    repeated = evaluated(ROWS.repeat(copies, axis=0), classes=classes.repeat(copies))
    for figure in "cost", "distortion", "min_cluster_share", "davies_bouldin", "centroid_residual":
        assert getattr(weighted, figure) == approx(getattr(repeated, figure))
    assert weighted.margin_profile.p == approx(repeated.margin_profile.p)
    assert weighted.agreement.confusion == repeated.agreement.confusion
    assert [c.radius for c in weighted.clusters] == approx([c.radius for c in repeated.clusters])


def test_the_unit_of_the_weights_changes_only_the_cost():
    weights, classes = RNG.random(900), LABELS // 2
    one, other = (evaluated(weights=weights * unit, classes=classes) for unit in (1, 1e-6))
    for figure in "standard_error", "silhouette", "calinski_harabasz":
        assert getattr(one, figure) == approx(getattr(other, figure))
    assert one.agreement.adjusted_rand_index == approx(other.agreement.adjusted_rand_index)
    assert one.verdict.valley == approx(other.verdict.valley)


@pytest.mark.parametrize("count", [3, 6, 8])
def test_agreement_with_any_number_of_classes(count):
    classes = (LABELS + RNG.integers(3, size=900) * (RNG.random(900) < 0.7)) % count
    classes[:50] = -1
    found = evaluated(classes=classes).agreement
    table = metrics.cluster.contingency_matrix(LABELS[50:], classes[50:])
    wide = table if count >= 6 else table.T
    choices = np.array(list(permutations(range(wide.shape[1]), len(wide))))
    right = wide[range(len(wide)), choices].sum(axis=1).max()
    assert found.classification_error == approx(1 - right / 850)
    assert found.adjusted_rand_index == approx(
        metrics.adjusted_rand_score(LABELS[50:], classes[50:])
    )
    assert [
        [row.get(f"c{c}", 0) for c in range(count)] for row in found.confusion
    ] == table.tolist()
    assert (found.classes, found.rows_unlabelled) == (count, 50)


def test_a_prepared_cosine_model_is_measured_in_cosine_distance():
    preparation = Preparation(scale=ROWS.std(axis=0), cosine=True)
    rows = ROWS[ROWS.any(axis=1)]
    model = Quantizer(Codebook(preparation.apply(CENTERS)), preparation)
    found = evaluate(PreparedPoints(MemoryPoints.of(rows), preparation), model)
    scaled = rows / preparation.scale
    distances = cdist(scaled, CENTERS / preparation.scale, "cosine")
    assert found.cost == approx(distances.min(axis=1).sum())
    assert found.standard_error == approx(stats.sem(distances.min(axis=1)))
    labels = distances.argmin(axis=1)
    assert found.silhouette == approx(metrics.silhouette_score(scaled, labels, metric="cosine"))


def test_training_rows_and_restarts_are_the_yardsticks(fit):
    points, fitted = fit(ROWS, 5)
    found = evaluate(
        points, fitted.model, EvaluationContext(restart_costs=[190, 100, 100.000001, 145])
    )
    assert found.distortion_ratio == approx(1)
    assert found.separation_factor == approx(45 / 900)
    assert (
        evaluate(points, fitted.model, EvaluationContext(restart_costs=[5, 5])).separation_factor
        is None
    )
    assert evaluate(MemoryPoints.of(3 * ROWS), fitted.model).distortion_ratio > 9


def test_the_blocks_do_not_change_the_sample(mixture):
    rows, _ = mixture(30_000, 4, 6, 2)
    one, seven = (evaluated(rows, parts=parts).verdict for parts in (1, 7))
    assert one == seven
    assert one.rows == approx(20_000, rel=0.02)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("rows", "centers", "cost"),
    [
        ([[3.0]], [[1.0]], 4),
        ([[0.0], [1]] * 50, [[0.0], [1]], 0),
        ([[0.0], [1], [5]] * 50, [[0.0], [0], [5], [99]], 50),
        ([[2.0, 2, 2]] * 90, [[2.0, 2, 2], [7, 7, 7]], 0),
    ],
)
def test_degenerate_input_gives_valid_json(rows, centers, cost):
    found = evaluated(np.array(rows), np.array(centers), classes=np.zeros(len(rows)), parts=1)
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["cost"] == cost


def test_nothing_of_size_k_squared_is_allocated():
    rows = RNG.random((6000, 2))
    tracemalloc.start()
    found = evaluated(rows, rows, classes=np.arange(6000), parts=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2 * 8 / 5
    assert found.agreement.classification_error == 0
    assert found.verdict.kind == "withheld"
