"""Whether the rows thin out between neighbouring centers.

Take the tube that runs from one center to the other and has their shared border for its cross
section. It is equally wide all along, so counts in equal slices of it compare densities. In one
Gaussian, a uniform cube or any other log-concave cloud, the middle slice is never the emptiest.
"""

from dataclasses import dataclass

import numpy as np

from kmeans_parallel.core.data.matrices import Array, Rows, squared_norms, take
from kmeans_parallel.core.data.points import Block
from kmeans_parallel.core.evaluation.geometry import nearest_centers
from kmeans_parallel.core.nearest.codebook import Codebook

PARTNERS = 4  # nearest centers with which each is compared
NEIGHBOURS = 48  # nearest centers that are taken to bound a cluster
SLICE = 0.25  # a slice's thickness, as a share of the distance between the two centers
MIN_ROWS = 6  # in the slices that are compared; fewer show nothing
NARROW = 0.25  # of the cluster's median margin


@dataclass(frozen=True)
class Borders:
    pairs: Array  # (p, 2) the clusters that are compared
    slices: Array  # (p, 2, 2, 2) by cluster of the pair; at its center, at the border; weight, rows
    weights: Array  # (k,) of each cluster
    narrow: float  # the weight of the rows whose margin is narrow

    def __add__(self, other: "Borders") -> "Borders":
        return Borders(
            self.pairs,
            self.slices + other.slices,
            self.weights + other.weights,
            self.narrow + other.narrow,
        )

    @property
    def valleys(self) -> Array:
        """(p,) density at the border over that at the thinner center, up to 1; NaN if unknown."""
        border, center = self.slices[:, :, 1].sum(axis=1), self.slices[:, :, 0].min(axis=1)
        known = border[:, 1] + center[:, 1] >= MIN_ROWS
        denser = np.maximum(border[:, 0], center[:, 0])
        divisor = np.where(known, denser, np.nan)
        return border[:, 0] / divisor

    @property
    def cluster_valleys(self) -> Array:
        """(k,) each cluster's worst valley. One that shows none counts as 1."""
        worst = np.full(len(self.weights), np.nan)
        np.fmax.at(worst, self.pairs.ravel(), np.repeat(self.valleys, 2))
        return np.nan_to_num(worst, nan=1)

    @property
    def valley(self) -> float:
        return float(np.average(self.cluster_valleys, weights=self.weights))

    @property
    def crowding(self) -> float:
        return self.narrow / float(self.weights.sum())


@dataclass(frozen=True)
class Adjacency:
    """Which clusters lie next to which."""

    neighbours: Array  # (k, up to NEIGHBOURS) each center's nearest others
    pairs: Array  # (p, 2)

    @classmethod
    def of(cls, codebook: Codebook) -> "Adjacency":
        neighbours, _ = nearest_centers(codebook, NEIGHBOURS)
        partners = neighbours[:, :PARTNERS]
        clusters = np.repeat(np.arange(codebook.k), partners.shape[1])
        return cls(
            neighbours, np.unique(np.sort(np.column_stack([clusters, partners.ravel()])), axis=0)
        )


def measure_borders(block: Block, codebook: Codebook, adjacency: Adjacency) -> Borders:
    """The rows must have weights above zero."""
    labels, centers, ends = codebook.nearest(block.rows).labels, codebook.centers, adjacency.pairs
    slices, narrow = np.zeros((ends.size, 2, 2)), 0.0
    groups = zip(_grouped(labels, codebook.k), _grouped(ends.ravel(), codebook.k), strict=True)
    for cluster, (members, sides) in enumerate(groups):
        if not len(members):
            continue
        rows, weights = take(block.rows, members), block.weights[members]
        neighbours = _Bisectors.around(centers[cluster], centers[adjacency.neighbours[cluster]])
        margins = neighbours.margins(rows)
        narrow += _narrow_weight(margins.min(axis=1), weights)
        amounts = np.column_stack([weights, np.ones(len(weights))])
        for side in sides:
            border = _Bisectors.around(centers[cluster], centers[ends.flat[side ^ 1]][None])
            slices[side] = _slices(border, rows, neighbours, margins) @ amounts
    weights = np.bincount(labels, block.weights, codebook.k)
    return Borders(ends, slices.reshape(-1, 2, 2, 2), weights, narrow)


@dataclass(frozen=True)
class _Bisectors:
    """The planes halfway from one center to some others."""

    normals: Array  # (m, d) of unit length, pointing away from the center
    gaps: Array  # (m,)
    levels: Array  # (m,) x·normal on each plane

    @classmethod
    def around(cls, center: Array, others: Array) -> "_Bisectors":
        axes = others - center
        gaps = np.sqrt(squared_norms(axes))
        normals = axes / np.where(gaps > 0, gaps, 1)[:, None]
        return cls(normals, gaps, np.where(gaps > 0, normals @ center + gaps / 2, np.inf))

    def margins(self, rows: Rows) -> Array:
        return self.levels - rows @ self.normals.T


def _slices(border: _Bisectors, rows: Rows, neighbours: _Bisectors, margins: Array) -> Array:
    """(2, n) which rows lie in the tube's slice at the center, and in its half at the border."""
    depths, gap = border.margins(rows)[:, 0], border.gaps[0]
    within = np.abs([depths - gap / 2, depths]) < SLICE / 2 * gap
    near = np.flatnonzero(within.any(axis=0))
    # A row is in the tube if its projection on the border is inside every other bisector.
    moved = margins[near] - np.outer(depths[near], neighbours.normals @ border.normals[0])
    within[:, near] &= moved.min(axis=1) > -1e-4 * gap
    return within


def _narrow_weight(margins: Array, weights: Array) -> float:
    order = np.argsort(margins)
    running = weights[order].cumsum()
    median = margins[order[running.searchsorted(running[-1] / 2)]]
    return float(weights[margins < NARROW * median].sum())


def _grouped(labels: Array, k: int) -> list[Array]:
    """The positions that hold each label."""
    return np.split(np.argsort(labels, kind="stable"), np.bincount(labels, None, k).cumsum()[:-1])
