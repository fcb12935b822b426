"""How well the clusters agree with known classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from kmeans_parallel.core.data.matrices import Array
from kmeans_parallel.core.data.points import Block
from kmeans_parallel.core.model.matching import max_weight_matching


@dataclass(frozen=True)
class Agreement:
    classification_error: float  # under the best one-to-one matching of clusters to classes
    adjusted_rand_index: float
    classes: int
    rows_unlabelled: int  # left out of these figures
    confusion: Sequence[Mapping[str, float]]  # for each cluster, the weight of each class in it
    matching: Sequence[str | None]  # for each cluster, its class


@dataclass(frozen=True)
class Confusion:
    table: sparse.csr_array  # (k, classes) Σ w
    squares: float  # Σ w², which is the pairs of a row with itself
    unlabelled: int

    @classmethod
    def of(cls, block: Block, labels: Array, k: int, hashes: Array) -> "Confusion":
        """`hashes` are the classes', in order. A row with any other has no class."""
        assert block.classes is not None
        places = np.minimum(np.searchsorted(hashes, block.classes), len(hashes) - 1)
        known = hashes[places] == block.classes
        weights = block.weights[known]
        table = sparse.csr_array((weights, (labels[known], places[known])), (k, len(hashes)))
        return cls(table, float(weights @ weights), len(block) - len(weights))

    def __add__(self, other: "Confusion") -> "Confusion":
        return Confusion(
            self.table + other.table,
            self.squares + other.squares,
            self.unlabelled + other.unlabelled,
        )

    def agreement(self, names: Sequence[str]) -> Agreement | None:
        """None if no row that has a class has any weight."""
        table = self.table.copy()
        table.eliminate_zeros()
        if not table.nnz:
            return None
        confusion: list[dict[str, float]] = [{} for _ in range(table.shape[0])]
        entries = table.tocoo()
        for entry in np.argsort(-entries.data, kind="stable"):
            confusion[entries.row[entry]][names[entries.col[entry]]] = float(entries.data[entry])
        matching: list[str | None] = [None] * len(confusion)
        right = 0.0
        for cluster, place in zip(*max_weight_matching(table), strict=True):
            matching[cluster], right = names[place], right + confusion[cluster][names[place]]
        return Agreement(
            max(1 - right / float(table.sum()), 0.0),
            self.adjusted_rand_index(),
            len(np.unique(table.indices)),
            self.unlabelled,
            confusion,
            matching,
        )

    def adjusted_rand_index(self) -> float:
        table = self.table
        parts = table.data, table.sum(axis=1), table.sum(axis=0), table.sum()
        both, clusters, classes, pairs = (float(np.square(p).sum()) - self.squares for p in parts)
        chance, best = clusters * (classes / pairs) if pairs else 0, (clusters + classes) / 2
        return (both - chance) / (best - chance) if best > chance else 1.0
