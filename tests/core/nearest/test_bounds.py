from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from kmeans_parallel.core.data.points import MemoryPoints
from kmeans_parallel.core.nearest.bounds import CenterUpdate, relabel
from kmeans_parallel.core.nearest.codebook import Codebook


def follow(rows, books):
    """The labels after each move, and the bounds that it leaves."""
    [block] = MemoryPoints.of(rows).blocks
    for before, after in pairwise(books):
        _, labels = relabel(block, CenterUpdate.between("run", before, after))
        yield after, labels, block.cache.get("run", after.key)


@given(
    st.integers(0, 2**32),
    st.sampled_from([2, 12]),
    st.sampled_from([(0, 1), (1e4, 1), (0, 1e-30), (0, 1e25)]),
    st.sampled_from([np.asarray, np.float32, sparse.csr_array]),
)
def test_labels_and_bounds_hold_while_a_few_centers_leap(seed, dims, placing, form):
    rng, (offset, scale) = np.random.default_rng(seed), placing
    centers = 3 * rng.normal(size=(400, dims))
    around = centers[rng.integers(400, size=3000)] + rng.normal(size=(3000, dims))
    rows = form(around * scale + offset)
    books = []
    for _ in range(4):
        books.append(Codebook(centers * scale + offset))
        strides = rng.choice([0, 1e-3, 2], (400, 1), p=[0.5, 0.48, 0.02])
        centers = centers + strides * rng.normal(size=centers.shape)

    for book, labels, bounds in follow(rows, books):
        exact = cdist(sparse.csr_array(rows).toarray(), book.centers)
        assert (labels == exact.argmin(axis=1)).all()
        nearest, second = np.partition(exact, 1, axis=1)[:, :2].T
        assert not (bounds["upper"] < nearest).any()
        assert not (bounds["lower"] > second).any()


def test_one_center_that_leaps_does_not_have_every_row_measured_again():
    rng, measured = np.random.default_rng(0), []
    centers = 3 * rng.normal(size=(400, 12))
    rows = centers[rng.integers(400, size=4000)] + rng.normal(size=(4000, 12))

    class Counting(Codebook):
        def nearest(self, rows):
            measured.append(len(rows))
            return super().nearest(rows)

    moved = np.vstack([-centers[:1], centers[1:]])
    list(follow(rows, [Codebook(centers), Counting(moved)]))
    assert 0 < sum(measured) < 40  # its own rows, of which it has about ten
