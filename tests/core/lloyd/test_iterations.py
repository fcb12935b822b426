from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from kmeans_parallel.core.data.points import MemoryCache, MemoryPoints
from kmeans_parallel.core.lloyd.histogram import pooled, quantiles
from kmeans_parallel.core.lloyd.iterations import LloydSettings, Run, lloyd
from kmeans_parallel.options.scoring import QUANTILE_LEVELS

seeds = st.integers(0, 2**32)


def descend(rows, start, weights=None, max_iter=100, tol=0.0, **rule):
    points = MemoryPoints.of(rows, weights)
    return lloyd(points, [Run(np.array(start, float))], LloydSettings(max_iter, tol, **rule))[0]


def column(*values):
    return np.array(values, float)[:, None]


@given(seeds, st.sampled_from([2, 10, 80]), st.sampled_from([2, 24]), st.sampled_from([1, 4, 100]))
def test_agrees_with_scikit_learn_from_the_same_start(seed, k, dims, max_iter):
    rng = np.random.default_rng(seed)
    rows, weights = rng.normal(size=(3000, dims)), rng.uniform(0.1, 2, 3000)
    ours = descend(rows, rows[:k], weights, max_iter)
    theirs = KMeans(k, init=rows[:k], n_init=1, max_iter=max_iter, tol=0)
    theirs.fit(rows, sample_weight=weights)
    np.testing.assert_allclose(ours.run.centers, theirs.cluster_centers_, atol=1e-10)
    assert ours.sums.cost == pytest.approx(theirs.inertia_, rel=1e-11)
    assert ours.sums.sizes.tolist() == np.bincount(theirs.labels_, minlength=k).tolist()
    assert ours.run.iterations == theirs.n_iter_


@given(seeds)
def test_losing_any_memo_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(2000, 3))

    class Forgetful(MemoryCache):
        def get(self, slot, key):
            return super().get(slot, key) if rng.random() < 0.6 else None

    [whole] = MemoryPoints.of(rows).blocks
    parts = [whole.take(index) for index in np.array_split(rng.permutation(2000), 5)]
    points = MemoryPoints([replace(part, cache=Forgetful()) for part in parts])
    [outcome] = lloyd(points, [Run(rows[:70])], LloydSettings(12, 0))
    expected = descend(rows, rows[:70], max_iter=12)
    np.testing.assert_allclose(outcome.run.centers, expected.run.centers, atol=1e-12)
    np.testing.assert_allclose(outcome.run.costs, expected.run.costs, rtol=1e-12)


def test_a_weight_is_a_number_of_copies():
    rng = np.random.default_rng(0)
    rows, copies = rng.normal(size=(300, 2)), rng.integers(0, 4, 300)
    weighted, repeated = descend(rows, rows[:5], copies), descend(rows.repeat(copies, 0), rows[:5])
    np.testing.assert_allclose(weighted.run.centers, repeated.run.centers, atol=1e-12)
    assert weighted.sums.cost == pytest.approx(repeated.sums.cost)


def test_runs_that_share_passes_end_as_they_would_alone():
    rows = np.random.default_rng(0).normal(size=(1000, 2))
    together = lloyd(MemoryPoints.of(rows), [Run(rows[:3]), Run(rows[:20])], LloydSettings(100, 0))
    for outcome, k in zip(together, (3, 20), strict=True):
        np.testing.assert_array_equal(outcome.run.centers, descend(rows, rows[:k]).run.centers)


def test_a_run_goes_on_from_where_it_was_stopped():
    rows = np.random.default_rng(0).normal(size=(1000, 2))
    stopped = descend(rows, rows[:8], max_iter=3).run
    [resumed] = lloyd(MemoryPoints.of(rows), [stopped], LloydSettings(100, 0))
    np.testing.assert_allclose(resumed.run.costs, descend(rows, rows[:8]).run.costs, rtol=1e-12)


def test_cost_belongs_to_the_centers_returned():
    outcome = descend(column(0, 2, 10, 12), [[0], [10]], max_iter=1)
    assert (outcome.run.centers.ravel().tolist(), outcome.sums.cost) == ([1, 11], 4)


def test_empty_clusters_move_to_distinct_far_rows():
    outcome = descend(column(*[0, 1, 2, 3, 4] * 2), column(0, 50, 60, 70, 80))
    assert sorted(outcome.run.centers.ravel()) == [0, 1, 2, 3, 4]
    assert outcome.sums.cost == 0


def test_heavy_rows_leaving_do_not_spoil_the_light_ones_left():
    # The heavy rows at ±4 start in the middle cell, and both leave it in the second iteration.
    rows, weights = column(-5, -4, 0.1, 0.3, 4, 5), [1e9, 1e9, 1e-9, 1e-9, 1e9, 1e9]
    outcome = descend(rows, column(-9, 0, 9), weights)
    np.testing.assert_allclose(outcome.run.centers.ravel(), [-4.5, 0.2, 4.5], rtol=1e-12)


@pytest.mark.parametrize(("scale", "offset"), [(2.0**-20, 0), (2.0**70, 0), (1, 2.0**30)])
def test_stopping_does_not_depend_on_scale_or_origin(scale, offset):
    rows = np.random.default_rng(0).integers(2**16, size=(2000, 2)) / 2**12
    plain = descend(rows, rows[:9], tol=1e-4)
    moved = descend(rows * scale + offset, rows[:9] * scale + offset, tol=1e-4)
    assert moved.run.iterations == plain.run.iterations
    assert moved.sums.sizes.tolist() == plain.sums.sizes.tolist()


def test_spherical_centers_keep_unit_length():
    outcome = descend(np.eye(2), [[1, 0]], spherical=True)
    np.testing.assert_allclose(outcome.run.centers, [[0.5**0.5] * 2])


def test_sparse_rows_descend_as_dense_ones():
    rows = sparse.csr_array(sparse.random(600, 200, 0.05, random_state=0))
    start = rows[:6].toarray() + 0.01
    ours, dense = descend(rows, start), descend(rows.toarray(), start)
    np.testing.assert_allclose(ours.run.centers, dense.run.centers, atol=1e-12)
    assert ours.sums.cost == pytest.approx(dense.sums.cost)


def test_quantiles_lie_just_above_the_true_ones():
    rows = np.random.default_rng(0).lognormal(size=(20000, 3))
    outcome = descend(rows, rows[:3], with_histogram=True)
    squared = cdist(rows, outcome.run.centers, "sqeuclidean")
    groups = [squared.min(axis=1)[squared.argmin(axis=1) == cluster] for cluster in range(3)]
    found = [*quantiles(outcome.distances), quantiles(pooled(outcome.distances))[0]]
    for ours, values in zip(found, [*groups, squared.min(axis=1)], strict=True):
        ratios = ours / np.quantile(values, QUANTILE_LEVELS, method="inverted_cdf")
        assert ((ratios >= 1) & (ratios < 1.008)).all()


def test_a_cluster_that_the_last_update_empties_is_reseeded():
    rows = np.array([-5, -4, 4, 5, 90000, 110000.0])[:, None]
    start = Run(np.array([-9, 0, 9, 100000.0])[:, None])
    [result] = lloyd(MemoryPoints.of(rows), [start], LloydSettings(50, 1e-5))
    assert sorted(result.run.centers.ravel()) == [-4.5, 4.5, 90000, 110000]
