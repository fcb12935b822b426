from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from kmeans_parallel.core.data.points import Block, MemoryPoints, merge_all
from kmeans_parallel.core.data.sampling import Sample, generator, new_salt, uniforms
from kmeans_parallel.core.seeding.candidates import Candidates
from kmeans_parallel.core.seeding.classic import kmeans_plus_plus, random_rows
from kmeans_parallel.core.seeding.greedy import greedy_kmeans_plus_plus
from kmeans_parallel.core.seeding.parallel import Oversampling, StoppingRule, kmeans_parallel

ONE_ROUND, FIVE_ROUNDS = range(1, 2), range(5, 6)


def split(points, parts, rng):
    [whole] = points.blocks
    indices = np.array_split(rng.permutation(len(whole)), parts)
    return MemoryPoints([whole.take(index) for index in indices])


def assert_frequencies(counts, probabilities, trials):
    for count, probability in zip(counts, probabilities, strict=True):
        assert stats.binomtest(int(count), trials, probability).pvalue > 1e-4


def test_a_round_keeps_rows_with_the_papers_probabilities():
    # The weight at 0 makes it the first candidate, so row x has probability min(1, ℓ·w·x²/φ).
    values, weights = np.array([0, 1, 2, 3, 4, 20.0]), np.array([1e12, 8, 1, 3, 0, 0.25])
    points = split(MemoryPoints.of(values[:, None], weights), 3, generator(0))
    trials, counts = 1000, Counter()
    for rng in map(generator, range(trials)):
        first = Candidates.sample(points, 1, rng)
        counts.update(first.sample_more(points, Oversampling(2.0), rng).rows().ravel().tolist())
    masses = weights * values**2
    probabilities = np.minimum(1, 2 * masses / masses.sum())
    assert_frequencies([counts[value] for value in values], probabilities, trials)


def test_each_row_is_kept_with_its_own_probability_across_merges():
    masses = np.array([8, 4, 27, 0, 100, 11.0])
    blocks = [Block(masses[[i], None], np.ones(1), np.uint64([i])) for i in range(6)]
    trials, counts, rng = 1500, np.zeros(6), generator(0)
    for _ in range(trials):
        salt = new_salt(rng)
        drawn = merge_all(Sample.of(b, b.rows[:, 0], Oversampling(2.0), salt) for b in blocks)
        counts[drawn.kept.ids] += 1
    assert_frequencies(counts, np.minimum(1, 2 * masses / masses.sum()), trials)


def test_consecutive_ids_get_uniform_unrelated_numbers():
    ids = np.arange(50000, dtype=np.uint64)
    first, second = uniforms(ids, 1), uniforms(ids, 2)
    assert stats.kstest(first, "uniform").pvalue > 1e-3
    assert np.abs(np.corrcoef([first[1:], first[:-1], second[1:]]) - np.eye(3)).max() < 0.02


@pytest.mark.parametrize("on_driver", [False, True])
def test_plain_kmeans_plus_plus_draws_by_squared_distance(on_driver):
    rows, weights = np.array([0] + [1] * 10 + [2.0])[:, None], np.array([1e12] + [1.0] * 11)
    points, trials, ones = MemoryPoints.of(rows, weights), 1000, 0
    for rng in map(generator, range(trials)):
        centers = (
            greedy_kmeans_plus_plus(rows, weights, 2, 1, rng)
            if on_driver
            else kmeans_plus_plus(points, 2, rng)
        )
        ones += centers[1, 0] == 1
    assert_frequencies([ones], [10 / 14], trials)


@given(st.integers(0, 2**32), st.integers(2, 7))
def test_candidates_do_not_depend_on_the_blocks(seed, parts):
    rng = np.random.default_rng(seed)
    points = MemoryPoints.of(rng.normal(size=(800, 3)).round(1), rng.uniform(size=800))
    whole = kmeans_parallel(points, 16, StoppingRule(8, FIVE_ROUNDS), generator(seed))
    parted = kmeans_parallel(
        split(points, parts, rng), 16, StoppingRule(8, FIVE_ROUNDS), generator(seed)
    )
    np.testing.assert_allclose(parted.means, whole.means, atol=1e-12)
    np.testing.assert_array_equal(parted.weights, whole.weights)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_candidates_carry_all_the_weight_and_its_mean(layout):
    rng = np.random.default_rng(0)
    rows, weights = rng.poisson(0.3, size=(500, 20)).astype(float), rng.uniform(size=500)
    found = kmeans_parallel(
        MemoryPoints.of(layout(rows), weights), 10, StoppingRule(5, FIVE_ROUNDS), rng
    )
    assert found.weights.sum() == pytest.approx(weights.sum())
    np.testing.assert_allclose(found.weights @ found.means, weights @ rows, rtol=1e-6)
    assert len(found.round_costs) == 6
    assert (np.diff(found.round_costs) < 0).all()


def test_rounds_go_on_until_there_are_k_candidates():
    points = MemoryPoints.of(np.random.default_rng(0).normal(size=(500, 2)))
    assert (
        len(kmeans_parallel(points, 2.0, StoppingRule(30, ONE_ROUND), generator(0)).weights) >= 30
    )


def test_optional_rounds_stop_only_when_they_find_little():
    rng = np.random.default_rng(0)
    for dims, rounds in (1, 5), (50, 3):
        points = MemoryPoints.of(rng.uniform(size=(5000, dims)))
        assert (
            len(kmeans_parallel(points, 40, StoppingRule(20, range(3, 6)), rng).round_costs)
            == rounds + 1
        )


@pytest.mark.parametrize("method", [random_rows, kmeans_plus_plus])
@pytest.mark.parametrize("k", [5, 8])
def test_seedings_choose_distinct_rows(method, k):
    points = MemoryPoints.of(np.array([0] * 200 + [1, 2, 3, 4.0] * 2)[:, None])
    assert sorted(method(points, k, generator(k)).ravel()) == [0, 1, 2, 3, 4]
