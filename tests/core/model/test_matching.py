import numpy as np
import pytest

from kmeans_parallel.core.model.matching import MAX_PAIRS, match_centers, stable_order


@pytest.mark.parametrize(("old_k", "new_k"), [(2500, 2500), (2500, 2400), (2400, 2500)])
def test_ids_follow_their_centers_beyond_the_dense_solver(old_k, new_k):
    assert old_k * new_k > MAX_PAIRS
    rng = np.random.default_rng(0)
    centers, source = rng.normal(size=(2500, 8)), rng.permutation(new_k)
    new = rng.normal(centers[source], 0.01)
    old_ids, new_ids = match_centers(centers[:old_k], new)
    assert len(old_ids) == 2400 + 100 * (old_k == new_k)
    np.testing.assert_array_equal(source[new_ids], old_ids)
    order = stable_order(old_ids, new_ids, new_k)
    assert sorted(order) == list(range(new_k))
    np.testing.assert_array_equal(source[order][:2400], np.arange(2400))


def test_a_center_that_moves_far_takes_the_one_id_that_is_left():
    old = np.arange(2100.0)[:, None]
    new = np.append(old[1:], [[1e6]], axis=0)
    order = stable_order(*match_centers(old, new), 2100)
    np.testing.assert_array_equal(new[order].ravel(), [1e6, *range(1, 2100)])
