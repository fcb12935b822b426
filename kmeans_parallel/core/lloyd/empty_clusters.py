"""Relocating the centers of empty clusters."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from kmeans_parallel.core.data.matrices import Array, dense, round_off
from kmeans_parallel.core.data.points import Block, Points
from kmeans_parallel.core.nearest.bounds import CenterUpdate, relabel


def farthest_rows(points: Points, update: CenterUpdate, count: int) -> Array:
    """The `count` rows that cost the most, fewer if the others cost nothing.

    Each comes from another cluster, so no two are equal.
    """
    work = partial(_farthest_in_block, update=update, count=count)
    return dense(points.fold(work, 8 * count * update.after.dims).kept.rows)


@dataclass(frozen=True)
class _FarthestRows:
    kept: Block
    labels: Array
    costs: Array
    count: int

    def __add__(self, other: "_FarthestRows") -> "_FarthestRows":
        return _FarthestRows(
            Block.join([self.kept, other.kept]),
            np.concatenate([self.labels, other.labels]),
            np.concatenate([self.costs, other.costs]),
            self.count,
        ).filtered()

    def filtered(self) -> "_FarthestRows":
        highest = np.zeros(self.labels.max(initial=0) + 1)
        np.maximum.at(highest, self.labels, self.costs)
        worst = np.flatnonzero((self.costs == highest[self.labels]) & (self.costs > 0))
        worst = worst[np.lexsort((self.kept.ids[worst], -self.costs[worst]))]
        _, firsts = np.unique(self.labels[worst], return_index=True)
        index = worst[np.sort(firsts)[: self.count]]
        return _FarthestRows(
            self.kept.take(index), self.labels[index], self.costs[index], self.count
        )


def _farthest_in_block(block: Block, update: CenterUpdate, count: int) -> _FarthestRows:
    _, labels = relabel(block, update)
    costs = round_off(block.weights * update.after.squared_distances(block.rows, labels))
    return _FarthestRows(block, labels, costs, count).filtered()
