import numpy as np
import pytest
from scipy import sparse

from kmeans_parallel import KMeans
from kmeans_parallel.core import heuristics
from kmeans_parallel.core.data.points import MemoryPoints
from kmeans_parallel.core.lloyd.balancing import imbalance, split_oversized
from kmeans_parallel.core.lloyd.iterations import LloydSettings, Run, lloyd


def test_sizes_even_out(fit):
    rows = np.random.default_rng(0).standard_t(4, size=(20_000, 16))
    (_, plain), (_, even) = (fit(rows, 100, balance=each) for each in (False, True))
    assert imbalance(plain.stats.sizes) > 1.15 and imbalance(even.stats.sizes) < 1.05
    assert even.stats.sizes.max() < 2 * 200 and even.cost < 1.03 * plain.cost


def test_sizes_even_out_in_a_plane_where_that_costs_much(fit):
    _, even = fit(np.random.default_rng(0).normal(size=(20_000, 2)), 100, balance=True)
    assert imbalance(even.stats.sizes) < 1.06


def test_shifting_alone_evens_the_sizes_for_little_cost(fit, monkeypatch):
    monkeypatch.setattr(heuristics, "RELOCATED_SHARE", 0)
    rows = np.random.default_rng(0).standard_t(4, size=(20_000, 16))
    (_, plain), (_, even) = (fit(rows, 100, balance=each) for each in (False, True))
    assert imbalance(even.stats.sizes) < imbalance(plain.stats.sizes) - 0.03
    assert even.cost < 1.01 * plain.cost


def test_no_center_is_shifted_far_across_a_gap(fit):
    places = np.repeat([[0.0, 0], [1000, 0], [0, 1000]], [900, 1000, 1100], axis=0)
    rows = places + np.random.default_rng(0).normal(size=places.shape)
    (_, plain), (_, even) = (fit(rows, 3, balance=each) for each in (False, True))
    assert sorted(even.stats.sizes) == [900, 1000, 1100] and even.cost < 1.04 * plain.cost


def test_a_cluster_that_ends_oversized_is_split():
    rng, centers = np.random.default_rng(0), np.array([[0.0], [10], [11], [20], [30]])
    rows = centers.repeat([600, 50, 50, 150, 150], axis=0) + rng.normal(0, 0.1, (1000, 1))
    points, settings = MemoryPoints.of(rows), LloydSettings(0, 0)
    [result] = lloyd(points, [Run(centers)], settings)
    sizes = split_oversized(points, result, settings, rng).sums.sizes
    assert sorted(sizes) == pytest.approx([100, 150, 150, 300, 300], abs=30)


def test_sparse_rows(fit):
    words = np.random.default_rng(0).random((3000, 300)) < 0.3 / np.sqrt(np.arange(1, 301))
    _, even = fit(sparse.csr_array(words, dtype=float), 30, balance=True)
    assert imbalance(even.stats.sizes) < 1.15


def test_cosine_centers_keep_their_unit_length():
    rows = np.random.default_rng(0).lognormal(size=(5000, 16))
    model = KMeans(k=30, distanceMeasure="cosine", balance=True).fit(rows)
    np.testing.assert_allclose(np.linalg.norm(model.clusterCenters(), axis=1), 1)
    assert imbalance(np.array(model.summary.clusterSizes)) < 1.06


@pytest.mark.parametrize("seed", [8, 14, 33])
def test_ties_on_a_grid_do_not_depend_on_the_blocks(fit, monkeypatch, seed):
    rows = np.random.default_rng(seed).binomial(6, 0.4, size=(4000, 3)) / 10
    _, whole = fit(rows, 60, balance=True)
    monkeypatch.setattr("kmeans_parallel.core.data.points.BLOCK_ROWS", 700)
    _, parts = fit(rows, 60, balance=True)
    np.testing.assert_allclose(parts.model.centers, whole.model.centers, atol=1e-9)


@pytest.mark.parametrize("k", [1, 2, 5])
def test_few_clusters_or_few_distinct_rows(fit, k):
    _, fitted = fit(np.repeat(np.arange(5.0), [50, 1, 1, 1, 1])[:, None], k, balance=True)
    assert fitted.model.k == k and fitted.stats.sizes.all()


def test_copies_are_named_as_the_cause(shell):
    shell.put(x=np.append(np.random.default_rng(0).random(1000), np.full(500, 0.5)))
    [note] = shell.run("fit --features x --k 20 --balance")["notes"]
    assert "copies of one row" in note
