"""The two passes of an evaluation. The second needs the clusters' means, which the first finds."""

from dataclasses import dataclass

import numpy as np

from kmeans_parallel.core.data.matrices import Array
from kmeans_parallel.core.data.points import Block, merge
from kmeans_parallel.core.data.profile import Moments, Profile
from kmeans_parallel.core.evaluation.agreement import Confusion
from kmeans_parallel.core.evaluation.geometry import margins
from kmeans_parallel.core.evaluation.indices import NonEmptyClusters, silhouettes
from kmeans_parallel.core.evaluation.sample import Sampler, profile_weighted_rows
from kmeans_parallel.core.lloyd.sums import ClusterSums, sum_by_cluster
from kmeans_parallel.core.nearest.codebook import Codebook


@dataclass(frozen=True)
class FirstPass:
    profile: Profile
    sums: ClusterSums
    farthest: Array  # (k,) the largest squared distance in each cluster
    errors: Moments  # of the squared distances, weighted by w²
    margins: Array  # the weight of the rows whose margin is up to each step, from the one before
    confusion: Confusion | None

    def __add__(self, other: "FirstPass") -> "FirstPass":
        return FirstPass(
            self.profile + other.profile,
            self.sums + other.sums,
            np.maximum(self.farthest, other.farthest),
            self.errors + other.errors,
            self.margins + other.margins,
            merge(self.confusion, other.confusion),
        )

    @property
    def standard_error(self) -> float | None:
        """Of the weighted mean squared distance."""
        rows, weight, errors = self.profile.rows, self.sums.weights.sum(), self.errors
        if rows < 2:
            return None
        squares = errors.squares + errors.weights * (errors.means - self.sums.cost / weight) ** 2
        return float(np.sqrt(squares[0] * rows / (rows - 1)) / weight)


def first_pass(block: Block, codebook: Codebook, steps: Array, hashes: Array | None) -> FirstPass:
    labels = _labels(block, codebook)
    sums, squared = sum_by_cluster(codebook, block.rows, block.weights, labels)
    farthest = np.zeros(codebook.k)
    np.maximum.at(farthest, labels, np.where(block.weights > 0, squared, 0))
    reached = np.searchsorted(steps, margins(codebook, block.rows, labels))
    return FirstPass(
        profile_weighted_rows(block),
        sums,
        farthest,
        Moments.of(squared[:, None], block.weights**2),
        np.bincount(reached, block.weights, len(steps) + 1)[:-1],
        None if hashes is None else Confusion.of(block, labels, codebook.k, hashes),
    )


def second_pass(
    block: Block, codebook: Codebook, groups: NonEmptyClusters, sampler: Sampler
) -> tuple[Array, Array, list[Block]]:
    return *silhouettes(block, _labels(block, codebook), groups), sampler(block)


def _labels(block: Block, codebook: Codebook) -> Array:
    if known := block.cache.get("evaluation", codebook.key):
        return known["labels"]
    labels = codebook.labels(block.rows)
    block.cache.put("evaluation", codebook.key, {"labels": labels})
    return labels
