import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import calinski_harabasz_score

from kmeans_parallel.core.data.points import MemoryPoints
from kmeans_parallel.core.data.preparation import Preparation
from kmeans_parallel.core.evaluation.sweep import choose_k
from kmeans_parallel.core.model.training import TrainingSet, train
from kmeans_parallel.errors import KMeansError
from kmeans_parallel.options.fitting import FitOptions
from kmeans_parallel.options.sweep import SweepOptions

TRUE_K = {
    "s1": 15,
    "s2": 15,
    "s4": 15,
    "a1": 20,
    "a3": 50,
    "unbalance": 8,
    "d31": 31,
    "birch1": 100,
}


@pytest.fixture
def sweep(fit):
    def sweep(rows, ks, **options):
        points, *fits = fit(rows, *ks, **options)
        return choose_k(points, ks, fits)[0]

    return sweep


@pytest.mark.parametrize(("name", "k"), TRUE_K.items())
def test_it_picks_the_true_k(sweep, public_rows, name, k):
    ks = [2, k // 2, *range(k - 2, k + 3), k * 3 // 2]
    assert sweep(public_rows(f"sipu/{name}"), ks).recommended_k == k


@pytest.mark.slow
@pytest.mark.parametrize(("name", "k"), TRUE_K.items())
def test_it_picks_the_true_k_from_a_wide_range(sweep, public_rows, name, k):
    assert sweep(public_rows(f"sipu/{name}"), range(2, max(41, k + 21))).recommended_k == k


def test_a_small_cluster_that_stands_apart_counts(sweep, mixture):
    rows, truth = mixture(8000, 16, 6, 3)
    found = sweep(rows[(truth > 0) | (np.arange(8000) < 200)], range(3, 9))
    assert max(found.trials, key=lambda trial: trial.calinski_harabasz).k == 5
    assert found.recommended_k == 6


def test_natural_cells_win_over_a_peak_that_only_compresses(sweep, mixture):
    found = sweep(mixture(9000, 16, 30, 1.4)[0], [2, 10, 20, 30, 40])
    assert max(found.trials, key=lambda trial: trial.calinski_harabasz).k == 2
    assert found.recommended_k == 30


@pytest.mark.parametrize(("ks", "best"), [(range(2, 7), 6), (range(7, 10), 7)])
def test_a_best_k_at_the_edge_is_left_to_the_user(sweep, mixture, ks, best):
    found = sweep(mixture(2000, 8, 6, 5)[0], ks)
    assert (found.recommended_k, found.best_k) == (None, best)
    assert "edge of the range" in found.advice


def blobs(centers, spreads, seed=0):
    rng = np.random.default_rng(seed)
    return np.vstack(
        [rng.normal(c, s, (1000, len(c))) for c, s in zip(centers, spreads, strict=True)]
    )


@pytest.mark.parametrize("ks", [range(1, 9), range(2, 9)])
def test_two_clusters_are_found(sweep, ks):
    assert sweep(blobs([[0, 0], [30, 0]], [1, 1]), ks).recommended_k == 2


@pytest.mark.parametrize("seed", range(5))
def test_a_wide_cluster_is_not_cut_up(sweep, seed):
    rows = blobs([[0, 0], [15, 0], [0, 30]], [1, 1, 4], seed)
    assert sweep(rows, range(2, 13), seed=seed).recommended_k == 3


@pytest.mark.parametrize(
    ("rows", "k"),
    [
        (blobs([[0]] * 3, [3] * 3).round(), None),
        (np.random.default_rng(0).poisson(1, (3000, 2)) * 1.0, None),
        (blobs([[0], [20], [40]], [2] * 3).round(), 3),
        (blobs([[0], [20], [40]], [2] * 3).round() * 0.05, 3),
    ],
)
def test_the_steps_of_a_grid_are_not_gaps(sweep, rows, k):
    assert sweep(rows, range(2, 41)).recommended_k == k


@pytest.mark.parametrize("values", [2, 3, 6])
def test_a_one_hot_column_is_named_and_not_published(sweep, values):
    rng = np.random.default_rng(0)
    rows = np.c_[rng.random((3000, 3)), np.eye(values)[rng.integers(values, size=3000)]]
    found = sweep(rows, range(2, 10))
    assert found.recommended_k is None and "only repeat the values of '[3]', '[4]'" in found.advice


def test_many_flags_can_make_real_clusters(sweep):
    rng = np.random.default_rng(0)
    chances = rng.choice([0.1, 0.9], (4, 30))[rng.integers(4, size=2000)]
    assert sweep((rng.random((2000, 30)) < chances) * 1.0, range(2, 9)).recommended_k == 4


def test_noise_gets_a_shortlist_with_reasons(sweep):
    found = sweep(np.random.default_rng(0).random((3000, 2)), range(1, 8))
    assert (found.recommended_k, found.best_k, found.shortlist[0].k) == (None, 4, 4)
    assert "No k in the range gives separated clusters" in found.advice
    assert "silhouette" in str(found.shortlist[0].reasons) and len(found.shortlist) <= 3


@pytest.mark.parametrize("seed", range(3))
def test_five_heads_the_mall_customers_shortlist(sweep, public_data, seed):
    rows = pd.read_parquet(public_data / "mall_customers.parquet").iloc[:, 3:].to_numpy(float)
    assert sweep(rows, range(2, 11), seed=seed).shortlist[0].k == 5


def test_the_range_may_pass_the_number_of_distinct_rows(sweep):
    found = sweep(np.tile([[0.0], [1], [50], [51]], (50, 1)), range(2, 9))
    assert ([trial.k for trial in found.trials], found.recommended_k) == ([2, 3, 4], 2)


@pytest.mark.parametrize("cosine", [False, True])
def test_the_index_is_scikit_learns(mixture, cosine):
    preparation, ks = Preparation(cosine=cosine), [3, 4, 5]
    rows = preparation.apply(mixture(1000, 5, 4, 2)[0])
    points = MemoryPoints.of(rows)
    fits = train(TrainingSet(points, 1000, 5, preparation), FitOptions(k=5, tol=0), ks)
    expected = [calinski_harabasz_score(rows, each.model.predict(rows)) for each in fits]
    trials = choose_k(points, ks, fits)[0].trials
    assert [trial.calinski_harabasz for trial in trials] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("given", "ks"),
    [
        ("2..5", (2, 3, 4, 5)),
        ("30, 10,20", (10, 20, 30)),
        ("10..45:10", (10, 20, 30, 40)),
        ("2..3,8", (2, 3, 8)),
        (np.arange(2, 4), (2, 3)),
    ],
)
def test_ways_to_write_a_range(given, ks):
    assert SweepOptions(k=given).k == ks


@pytest.mark.parametrize(
    "given", ["5..2", "0..4", "2..9:0", "2..999999999", "2-9", "", 7, [2, 2.5]]
)
def test_a_bad_range_is_refused_with_an_example(given):
    with pytest.raises(KMeansError, match=r"such as 2\.\.40"):
        SweepOptions(k=given)


def test_progress_counts_the_fits_and_does_not_mix_their_costs(sweep, mixture, caplog):
    with caplog.at_level("INFO", "kmeans_parallel"):
        sweep(mixture(2000, 8, 6, 5)[0], range(2, 9))
    iterations = [line for line in caplog.messages if line.startswith("iteration")]
    assert iterations[-1].endswith("7 of 7 fits have converged")
