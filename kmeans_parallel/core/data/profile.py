"""Summary statistics of the input: its size, its moments, and the rows that cannot be used."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from kmeans_parallel.core.data.matrices import (
    Array,
    Rows,
    broadcast_by_row,
    slices,
    stored_values,
    with_values,
)
from kmeans_parallel.core.data.points import Block, merge
from kmeans_parallel.errors import KMeansError, plural

TILE_VALUES = 2**16
NO_DIRECTION = "{} gives a zero vector, which has no direction for cosine distance,"


@dataclass(frozen=True)
class Moments:
    """Each column's weighted mean and spread, over the values that are not missing (NaN)."""

    weights: Array  # (d,)
    means: Array  # (d,)
    squares: Array  # (d,) Σ w·(x − mean)²

    def __add__(self, other: "Moments") -> "Moments":
        # Chan, Golub and LeVeque's update, which does not cancel far from the origin.
        weights = self.weights + other.weights
        share = other.weights / np.where(weights > 0, weights, 1)
        gap = other.means - self.means
        squares = self.squares + other.squares + gap**2 * self.weights * share
        return Moments(weights, self.means + gap * share, squares)

    @classmethod
    def of(cls, rows: Rows, weights: Array) -> "Moments":
        if sparse.issparse(rows):
            return cls._of_sparse(rows, weights)
        step = max(TILE_VALUES // rows.shape[1], 64)
        first, *rest = (cls._of_dense(rows[s], weights[s]) for s in slices(len(weights), step))
        return sum(rest, first)

    @classmethod
    def _of_dense(cls, rows: Array, weights: Array) -> "Moments":
        # Measuring from a row makes a constant column's spread exactly zero.
        anchor = rows[weights.argmax()].astype(np.float64)
        offsets = rows - anchor
        totals = np.full(len(anchor), weights.sum())
        sums = weights @ offsets
        if np.isnan(sums).any():
            anchor = np.nan_to_num(np.fmin.reduce(rows, axis=0).astype(np.float64))
            totals = weights @ ~np.isnan(rows)
            offsets = np.nan_to_num(rows - anchor)
            sums = weights @ offsets
        steps = sums / np.where(totals > 0, totals, 1)
        squares = weights @ np.square(offsets, out=offsets) - sums * steps
        return cls(totals, anchor + steps, np.maximum(squares, 0))

    @classmethod
    def _of_sparse(cls, rows: Rows, weights: Array) -> "Moments":
        def by_column(values: Array) -> Array:
            return weights @ with_values(rows, values)

        missing = np.isnan(stored_values(rows))
        values = np.where(missing, 0, stored_values(rows))
        totals = weights.sum() - by_column(missing.astype(np.float64))
        means = by_column(values) / np.where(totals > 0, totals, 1)
        gaps = np.where(missing, 0, values - means[rows.indices])
        weighty = broadcast_by_row(rows, weights) > 0
        entries = np.bincount(rows.indices[weighty], minlength=rows.shape[1])
        zeros = np.where(entries < np.count_nonzero(weights), totals - by_column(1.0 - missing), 0)
        return cls(totals, means, by_column(gaps**2) + zeros * means**2)


@dataclass(frozen=True)
class Profile:
    rows: int = 0  # that can be used
    skipped: int = 0  # that cannot
    bad_rows: Counter[str] = field(default_factory=Counter)  # their count for each reason
    weight: float = 0.0
    values: int = 0  # stored in the usable rows
    moments: Moments | None = None
    sparse: bool = False  # some rows are wide and sparse, so centering would fill them in
    checksum: int = 0  # of the rows, in any order

    @classmethod
    def of(cls, block: Block, measured: Rows | None) -> "Profile":
        """Profiles a block, with the moments of `measured`: its rows, or a transform of them."""
        return cls(
            rows=len(block),
            weight=float(block.weights.sum()),
            values=stored_values(block.rows).size,
            moments=Moments.of(measured, block.weights)
            if len(block) and measured is not None
            else None,
            sparse=sparse.issparse(block.rows),
        )

    def __add__(self, other: "Profile") -> "Profile":
        return Profile(
            self.rows + other.rows,
            self.skipped + other.skipped,
            self.bad_rows + other.bad_rows,
            self.weight + other.weight,
            self.values + other.values,
            merge(self.moments, other.moments),
            self.sparse or other.sparse,
            (self.checksum + other.checksum) % 2**64,
        )

    @property
    def scatter(self) -> float:
        """Σ w·‖x − mean‖²"""
        assert self.moments
        return float(self.moments.squares.sum())

    @property
    def means(self) -> Array:
        assert self.moments
        return self.moments.means

    @property
    def variances(self) -> Array:
        """With missing values taken as their column's mean."""
        assert self.moments
        return self.moments.squares / self.weight


def bad_rows_error(bad_rows: Counter[str], at_least: bool = False) -> KMeansError:
    found = [
        f"{reason} in {'at least ' * at_least}{plural(count, 'row')}"
        for reason, count in bad_rows.most_common()
    ]
    more = f"; and {len(found) - 5} more columns" if len(found) > 5 else ""
    return KMeansError(
        f"Bad rows: {'; '.join(found[:5])}{more}. Skip them with --bad-rows skip (badRows), or "
        "fit with --fill mean or --fill 0 (fill) to replace missing values."
    )
