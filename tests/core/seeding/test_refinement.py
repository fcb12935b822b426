import numpy as np
import pytest
from scipy import sparse

from kmeans_parallel.core.data.matrices import unit_length
from kmeans_parallel.core.data.points import Block, MemoryPoints
from kmeans_parallel.core.data.preparation import Preparation
from kmeans_parallel.core.data.sampling import generator
from kmeans_parallel.core.heuristics import refinement_effort
from kmeans_parallel.core.model.training import TrainingSet, train
from kmeans_parallel.core.seeding.parallel import StoppingRule, kmeans_parallel
from kmeans_parallel.core.seeding.refinement import refine_on_sample
from kmeans_parallel.options.fitting import FitOptions


def fit(points, dims, cosine=False, **options):
    count = sum(map(len, points.blocks))
    return train(
        TrainingSet(points, count, dims, Preparation(cosine=cosine)), FitOptions(**options)
    )[0]


@pytest.mark.parametrize("cosine", [False, True])
def test_the_passes_over_all_the_rows_start_near_their_end(cosine):
    rows = np.random.default_rng(0).normal(size=(100_000, 8))  # every border cuts a cluster
    points = MemoryPoints.of(unit_length(rows) if cosine else rows)
    refined, plain = (fit(points, 8, cosine, k=6, local_search=each) for each in (True, False))
    assert refined.iteration_costs[0] < 1.005 * plain.cost
    assert plain.iteration_costs[0] > 1.01 * plain.cost


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_the_sample_has_the_weighted_mean_of_all_the_rows(layout):
    rng = np.random.default_rng(0)
    rows = rng.poisson(0.3, size=(2000, 20)).astype(float)
    weights = rng.lognormal(sigma=3, size=2000) * rng.integers(2, size=2000)
    points = MemoryPoints.of(layout(rows), weights)
    candidates = kmeans_parallel(points, 20, StoppingRule(10, range(3, 4)), generator(0), 100)
    [[center]] = refine_on_sample(candidates, [rows[:1]], 1, spherical=False)
    np.testing.assert_allclose(center, np.average(rows, 0, weights), rtol=1e-5)


def test_a_few_heavy_rows_do_not_mislead_it():
    rng = np.random.default_rng(0)
    points = MemoryPoints.of(rng.normal(size=(50_000, 8)), rng.lognormal(sigma=3, size=50_000))
    start, end = (fit(points, 8, k=10, max_iter=count) for count in (0, 50))
    assert start.cost < 1.002 * end.cost


def test_copies_of_one_identity_reach_the_driver_as_one_row():
    ids = np.arange(1000, dtype=np.uint64) % 4
    points = MemoryPoints([Block(ids[:, None].astype(float), np.ones(1000), ids)])
    found = kmeans_parallel(points, 4, StoppingRule(2, range(3, 4)), generator(0), 1000)
    assert found.sample.weights.tolist() == [250] * 4


def test_far_rows_that_the_sample_misses_keep_their_centers():
    far = 1000 * np.eye(4)
    rows = np.concatenate([np.random.default_rng(0).normal(size=(50_000, 4)), far])
    centers = fit(MemoryPoints.of(rows), 4, k=6, max_iter=0).model.centers
    assert all((centers == row).all(axis=1).any() for row in far)


@pytest.mark.parametrize("seed", range(5))
def test_the_model_does_not_depend_on_the_blocks(seed):
    rng = np.random.default_rng(seed)
    whole = MemoryPoints.of(rng.standard_t(2, size=(24_000, 2)).round(1))
    indices = np.array_split(rng.permutation(24_000), 3)
    parts = MemoryPoints([whole.blocks[0].take(index) for index in indices])
    one, other = (fit(points, 2, k=12, seed=seed, max_iter=0) for points in (whole, parts))
    np.testing.assert_allclose(other.model.centers, one.model.centers, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    ("rows", "ks", "dims", "sampled"),
    [
        (10**9, [50], 16, 100_000),
        (10**9, [256], 128, 65_536),
        (80_000, [50], 16, 10_000),
        (79_000, [50], 16, 0),
        (10**9, [10_000], 2, 0),
        (10**9, [50], 50_000, 0),
        (10**9, range(10, 101, 10), 16, 200_000),
        (10**9, range(2, 201), 16, 0),
    ],
)
def test_the_driver_takes_only_a_sample_that_it_can_afford_and_use(rows, ks, dims, sampled):
    assert refinement_effort(rows, ks, dims)[0] == sampled
