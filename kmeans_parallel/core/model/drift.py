"""Comparing a refitted model with the one before it, on the present rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from kmeans_parallel.core.data.matrices import Array, Rows, squared_norms, take, unit_length
from kmeans_parallel.core.data.names import fold_name
from kmeans_parallel.core.data.points import Block, Points
from kmeans_parallel.core.data.preparation import Preparation
from kmeans_parallel.core.lloyd.sums import ClusterSums, sum_by_cluster
from kmeans_parallel.core.model.matching import match_centers, stable_order
from kmeans_parallel.core.model.quantizer import Quantizer
from kmeans_parallel.core.model.stats import ClusterStats
from kmeans_parallel.core.model.training import TrainingSet
from kmeans_parallel.core.nearest.codebook import Codebook


@dataclass(frozen=True)
class Drift:
    """Lists go by the previous model's ids, with None for a cluster that has no match."""

    previous_version: str
    moved_share: float | None  # of the rows that both models can score; None if there are none
    id_mapping: Sequence[int | None]
    center_shifts: Sequence[float | None]  # in the new model's units
    previous_sizes: Sequence[int]
    sizes: Sequence[int | None]
    previous_distortion: float
    distortion: float
    distortion_in_previous_units: float | None
    previous_centers_cost: float  # of these rows, in the new model's units


@dataclass(frozen=True)
class PreviousModel:
    """An earlier model with the same features, perhaps in another order."""

    version: str
    model: Quantizer
    order: Array  # where it has each of the present features

    @classmethod
    def of(cls, version: str, model: Quantizer, data: TrainingSet) -> "PreviousModel | None":
        """None if the model has other features."""
        place = {fold_name(name): position for position, name in enumerate(model.features)}
        order = [place.get(fold_name(name), -1) for name in data.features]
        if model.dims != data.dims or sorted(order) != list(range(len(model.features))):
            return None
        return cls(version, model, np.array(order) if len(order) > 1 else np.arange(data.dims))

    def centers_under(self, preparation: Preparation, raw: Points) -> Array:
        """This model's centers among rows that have gone through another preparation."""
        own = self.model.preparation
        centers = preparation.apply(self.model.centers[:, self.order])
        is_linear = not own.cosine and own.log is None and preparation.log is None
        if is_linear or own.is_same(preparation, self.order):
            return centers
        # A center cannot be converted across a log or a lost length, so its rows are averaged.
        work = partial(self._sum_by_own_labels, other=Quantizer(Codebook(centers), preparation))
        sums = raw.fold(work, centers.nbytes)
        means = centers + sums.to_means() if sums else centers
        return unit_length(means) if preparation.cosine else means

    def compare(self, raw: Points, new: Quantizer, keep_ids: bool) -> tuple[Quantizer, Drift]:
        """Returns the new model, with this one's cluster ids if `keep_ids`, and its drift."""
        centers = self.centers_under(new.preparation, raw)
        old_ids, new_ids = match_centers(centers, new.codebook.centers)
        renumbering = stable_order(old_ids, new_ids, new.k) if keep_ids else np.arange(new.k)
        new, mapping = new.reordered(renumbering), np.full(self.model.k, -1)
        mapping[old_ids] = np.argsort(renumbering)[new_ids]
        # Any points near the new clusters will do to measure them from, in the old units.
        anchors = Codebook(self.model.preparation.apply(new.centers[:, np.argsort(self.order)]))
        work = partial(
            self._compare_block,
            new=new,
            mapping=mapping,
            centers=Codebook(centers),
            anchors=anchors,
        )
        compared, moved, cost, sums = raw.fold(work, new.codebook.centers.nbytes)

        def by_old_id(values: Array) -> list[Any]:
            return np.where(mapping >= 0, values.astype(object), np.array(None)).tolist()

        assert self.model.stats and new.stats
        distortion: float | None = new.stats.distortion
        if not self.model.preparation.is_same(new.preparation, self.order):
            distortion = self._least_distortion(anchors, sums)
        return new, Drift(
            previous_version=self.version,
            moved_share=moved / compared if compared else None,
            id_mapping=by_old_id(mapping),
            center_shifts=by_old_id(
                np.sqrt(squared_norms(centers - new.codebook.centers[mapping]))
            ),
            previous_sizes=self.model.stats.sizes.tolist(),
            sizes=by_old_id(new.stats.sizes[mapping]),
            previous_distortion=self.model.stats.distortion,
            distortion=new.stats.distortion,
            distortion_in_previous_units=distortion,
            previous_centers_cost=new.preparation.cost(cost),
        )

    def _least_distortion(self, anchors: Codebook, sums: ClusterSums | None) -> float | None:
        """The distortion of some clusters in this model's units, about their best centers."""
        if not (sums and sums.weights.any()):
            return None
        units, means = self.model.preparation, anchors.centers + sums.to_means()
        best = sums.shifted((unit_length(means) if units.cosine else means) - anchors.centers)
        return max(ClusterStats.of(best, units).distortion, 0.0)

    def _usable_by_both(self, block: Block, other: Quantizer) -> tuple[Rows, Rows, Array]:
        """The rows that both models can score, as each prepares them, and their weights."""
        theirs, usable = other.prepare(block.rows)
        own, again = self.model.prepare(take(block.rows, usable)[:, np.argsort(self.order)])
        return own, take(theirs, again), block.weights[usable[again]]

    def _sum_by_own_labels(self, block: Block, other: Quantizer) -> ClusterSums | None:
        own, theirs, weights = self._usable_by_both(block, other)
        if not len(weights):
            return None
        labels = self.model.codebook.labels(own)
        return sum_by_cluster(other.codebook, theirs, weights, labels)[0]

    def _compare_block(
        self, block: Block, new: Quantizer, mapping: Array, centers: Codebook, anchors: Codebook
    ) -> tuple[int, int, float, ClusterSums | None]:
        rows, usable = new.prepare(block.rows)
        before, squared = centers.assign(rows)
        cost, sums = float(block.weights[usable] @ squared), None
        if self.model.preparation.is_same(new.preparation, self.order):
            now = new.codebook.labels(rows)
        else:  # the labels that users saw came from the old model's own preparation
            own, rows, weights = self._usable_by_both(block, new)
            before, now = self.model.codebook.labels(own), new.codebook.labels(rows)
            sums = sum_by_cluster(anchors, own, weights, now)[0] if len(now) else None
        return len(now), int((mapping[before] != now).sum()), cost, sums
