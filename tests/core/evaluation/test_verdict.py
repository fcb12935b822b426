import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_iris

from kmeans_parallel.core.data.points import MemoryPoints
from kmeans_parallel.core.evaluation.figures import EvaluationContext, evaluate

NOISES = {
    "cube": np.random.Generator.random,
    "gaussian": np.random.Generator.standard_normal,
    "lognormal": np.random.Generator.lognormal,
}


@pytest.fixture
def verdict(fit):
    def verdict(rows, k, unseen=False, **options):
        points, fitted = fit(rows, k, **options)
        return evaluate(points, fitted.model, EvaluationContext(unseen)).verdict

    return verdict


@pytest.mark.parametrize(("name", "k"), [("s1", 15), ("a3", 50), ("unbalance", 8)])
def test_separated_benchmarks_are_natural(verdict, public_rows, name, k):
    rows = public_rows(f"sipu/{name}")
    assert {verdict(rows, k, seed=seed).kind for seed in range(3)} == {"natural"}
    assert verdict(rows[::2], k).kind == "natural"


def test_s4_ranks_below_s1(verdict, public_rows):
    s1, s4 = (verdict(public_rows(f"sipu/{name}"), 15) for name in ("s1", "s4"))
    assert (s1.kind, s4.kind) == ("natural", "overlapping")
    assert s4.valley > s1.valley and s4.crowding > s1.crowding
    assert s4.crowded and not s1.crowded


@pytest.mark.parametrize(("count", "seed"), [(600, 0), (5000, 1), (25_000, 2)])
def test_a_separated_mixture_in_100_dimensions_is_natural(verdict, mixture, count, seed):
    assert verdict(mixture(count, 100, 20, 1, seed)[0], 20).kind == "natural"


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("dims", [2, 100])
@pytest.mark.parametrize("k", [2, 10, 50])
def test_one_cloud_is_only_compressed(verdict, noise, dims, k):
    for seed, count in enumerate([1100, 4000]):
        rows = NOISES[noise](np.random.default_rng(seed), size=(count, dims))
        kind = verdict(rows, k, seed=seed, local_search=False, max_iter=15).kind
        # A lognormal's tail may take every center but one.
        assert kind == "compression" or (kind, noise) == ("withheld", "lognormal")


@pytest.mark.parametrize("copies", [1, 10])
def test_training_rows_and_their_copies_do_not_flatter_noise(verdict, copies):
    rows = np.tile(np.random.default_rng(0).normal(size=(200, 1000)), (copies, 1))
    assert verdict(rows, 5, unseen=True, init="random").kind == "natural"
    assert verdict(rows, 5, init="random").kind == "compression"


def test_cross_fitting_does_not_flatter_rows_that_have_drifted(fit):
    rows = np.random.default_rng(0).normal(size=(4000, 1)) + 10 * (np.arange(4000)[:, None] % 2)
    points, fitted = fit(rows, 2)
    assert evaluate(points, fitted.model).verdict.kind == "natural"
    assert evaluate(MemoryPoints.of(rows + 4), fitted.model).verdict.kind == "compression"


def test_valley_and_crowding_of_two_gaussians_are_those_of_their_density(verdict):
    rows = np.random.default_rng(0).normal(size=(20_000, 1)) + 2 * np.tile([[-1], [1]], (10_000, 1))
    found = verdict(rows, 2, unseen=True)
    # Slices are 1 wide and the median margin is 2. Of each Gaussian, 6.06% is within ½ of the
    # border and 38.3% within ½ of its center.
    assert found.valley == pytest.approx(2 * 0.0606 / 0.383, abs=0.02)
    assert found.crowding == pytest.approx(0.0606, abs=0.005)


def test_the_two_halves_of_a_split_cluster_are_named(fit, mixture):
    rows, truth = mixture(6000, 10, 12, 5)
    points, fitted = fit(rows, 13)
    [border] = evaluate(points, fitted.model).verdict.crowded
    assert len(set(truth[np.isin(fitted.model.predict(rows), border.clusters)])) == 1


def test_sparse_rows_get_the_verdict_of_their_dense_form(fit, mixture):
    rows = mixture(2000, 30, 5, 2)[0]
    rows[rows < 2] = 0
    points, fitted = fit(rows, 5)
    expected = evaluate(points, fitted.model).verdict
    found = evaluate(MemoryPoints.of(sparse.csr_array(rows)), fitted.model).verdict
    assert (found.kind, found.valley) == (expected.kind, pytest.approx(expected.valley))


def test_it_is_withheld_when_one_cluster_holds_nearly_everything(verdict, public_rows):
    found = verdict(public_rows("kddcup99_10pct"), 5)
    assert (found.kind, found.valley) == ("withheld", None)
    assert "% of the rows" in found.text


def test_it_is_withheld_when_the_rows_are_too_few(verdict, mixture):
    assert "at least 200 rows" in verdict(mixture(150, 5, 10, 9)[0], 10).text


def test_each_cluster_of_iris_is_spoken_of(fit):
    points, fitted = fit(rows := load_iris().data, 3)
    [setosa] = set(fitted.model.predict(rows[:50]).tolist())
    others = sorted({0, 1, 2} - {setosa})
    found = evaluate(points, fitted.model).verdict
    assert found.apart == [setosa]
    assert (
        "Cluster {} stands apart; clusters {} and {} overlap.".format(setosa, *others) in found.text
    )


def test_stability_tells_segments_that_recur_from_arbitrary_ones(fit):
    rng = np.random.default_rng(0)
    ball, long = rng.normal(size=(4000, 10)), rng.normal(size=(4000, 10)) * [5, *[1] * 9]
    arbitrary, stable = (evaluate(p, f.model).verdict for p, f in (fit(ball, 2), fit(long, 2)))
    assert (arbitrary.kind, stable.kind) == ("compression", "compression")
    assert arbitrary.stability < 0.3 and "only a compression" in arbitrary.text
    assert stable.stability > 0.85 and "stable segments, with no gaps" in stable.text

    points, fitted = fit(np.vstack([ball, ball[:1000] + 30]), 3)
    by_size = sorted(evaluate(points, fitted.model).clusters, key=lambda each: each.size)
    assert [each.stability > 0.75 for each in by_size] == [True, False, False]
