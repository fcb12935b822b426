"""Up to three k that are worth a look, each with its reasons."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from kmeans_parallel.core.data.matrices import Array
from kmeans_parallel.core.data.points import Block
from kmeans_parallel.core.evaluation.projection import Projection, project
from kmeans_parallel.core.evaluation.stability import STABLE
from kmeans_parallel.core.evaluation.trials import Trial
from kmeans_parallel.core.json_types import OMITTED
from kmeans_parallel.core.model.training import FitResult

SLIVER = 0.05  # of an even share: a smaller cluster is outliers, and not a segment


@dataclass(frozen=True)
class Choice:
    k: int
    reasons: Sequence[str]
    projection: Projection = field(repr=False, compare=False, metadata=OMITTED)
    sizes: Array = field(repr=False, compare=False, metadata=OMITTED)

    @classmethod
    def of(cls, fitted: FitResult, reasons: Sequence[str], sample: Block) -> "Choice":
        projection = project(sample.rows, fitted.model, fitted.stats.weights)
        return cls(fitted.model.k, reasons, projection, fitted.stats.sizes)


def shortlist(trials: Sequence[Trial]) -> dict[int, list[str]]:
    """Each criterion names one of the sound k. Those that most of them name come first."""
    sound = list(trials)
    conditions: list[Callable[[Trial], bool]] = [
        lambda each: each.k > 1,
        lambda each: not each.repeats,
        lambda each: each.min_cluster_share * each.k >= SLIVER,
        lambda each: (each.stability or 0) >= STABLE,
    ]
    for holds in conditions:
        sound = list(filter(holds, sound)) or sound
    reasons: dict[int, list[str]] = defaultdict(list)
    bends = _bends(trials)
    if bends.get((top := max(sound, key=lambda each: bends.get(each.k, 0))).k, 0) > 1:
        reasons[top.k].append("the cost's elbow is here")
    if (top := max(sound, key=lambda each: each.silhouette or 0)).silhouette is not None:
        reasons[top.k].append(f"it has the best silhouette, {top.silhouette:.2f}")
    # Of two that are about as stable, the finer says more.
    top = max(sound, key=lambda each: (round((each.stability or 0) * 20), each.k))
    if top.stability is not None:
        reasons[top.k].append(f"it is among the most stable, at {top.stability:.2f}")
    smallest = {each.k: each.min_cluster_share for each in sound}
    return {
        k: [*reasons[k], f"its smallest cluster has {smallest[k]:.1%} of the rows"]
        for k in sorted(reasons or [top.k], key=lambda k: -len(reasons[k]))
    }


def _bends(trials: Sequence[Trial]) -> dict[int, float]:
    """For each k, how much faster the cost falls up to it than after it, on logarithmic scales."""
    costs = {each.k: each.cost for each in trials if each.cost > 0}
    ks = sorted(costs)
    falls = -np.diff(np.log([costs[k] for k in ks])) / np.diff(np.log(ks))
    before, after = falls[:-1], np.maximum(falls[1:], 1e-9)
    bends: list[float] = (before / after).tolist()
    return dict(zip(ks[1:-1], bends, strict=True))
