"""Each feature's mean and median in each cluster, in its own units and with no preparation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from kmeans_parallel.core.data.matrices import Array, dense, stored_values, with_values
from kmeans_parallel.core.data.points import Block, Points
from kmeans_parallel.core.data.preparation import PreparedPoints
from kmeans_parallel.core.data.sampling import generator, new_salt, uniforms
from kmeans_parallel.core.model.quantizer import Quantizer

MIN_SAMPLED_ROWS = 100  # of a cluster, for its medians to be worth giving


@dataclass(frozen=True)
class FeatureSummary:
    """(k + 1, d) arrays, whose last row is of all the rows. Missing values are left out."""

    means: Array
    medians: Array  # NaN if the budget allows too few rows


def summarize_features(
    points: Points, model: Quantizer, sizes: Array, budget: int
) -> FeatureSummary:
    """One pass. Medians are exact up to `budget` values, and beyond it those of a sample."""
    quota = budget / model.dims
    each = quota if sizes.sum() <= quota else quota / model.k
    shares = np.minimum(each / np.maximum(sizes, 1), 1)
    shares[(shares < 1) & (each < MIN_SAMPLED_ROWS)] = 0
    raw = points.raw if isinstance(points, PreparedPoints) else points
    work: Callable[[Block], Any] = partial(
        _summarize, model=replace(model, stats=None), shares=shares
    )
    sums, weights, drawn = raw.fold(work, 2 * model.codebook.centers.nbytes)
    sums, weights = (np.vstack([x, x.sum(axis=0)]) for x in (sums, weights))
    medians = np.full(sums.shape, np.nan)
    if len(sample := Block.join(drawn)):
        assert sample.classes is not None
        rows, order = dense(sample.rows), np.argsort(sample.classes, kind="stable")
        members = np.split(order, np.bincount(sample.classes, minlength=model.k).cumsum()[:-1])
        medians[:-1] = [_medians(rows[each], sample.weights[each]) for each in members]
        if shares.all():
            medians[-1] = _medians(rows, sample.weights / shares[sample.classes])
    return FeatureSummary(sums / np.where(weights > 0, weights, np.nan), medians)


def _summarize(
    block: Block, model: Quantizer, shares: Array
) -> tuple[Array, Array, list[Block]] | None:
    known = block.cache.get("evaluation", model.codebook.key)
    if model.preparation.cosine or not known:
        prepared, usable = model.prepare(block.rows)
        if not len(block := block.take(usable)):
            return None
        known = known or {"labels": model.codebook.labels(prepared)}
    labels, rows = known["labels"], block.rows
    members = sparse.csr_array(
        (block.weights, (labels, np.arange(len(block)))), (model.k, len(block))
    )
    missing = np.isnan(stored_values(rows))
    weights = np.repeat(members.sum(axis=1)[:, None], model.dims, axis=1)
    if missing.any():
        weights -= dense(members @ with_values(rows, missing.astype(np.float64)))
        rows = with_values(rows, np.nan_to_num(stored_values(rows)))
    chosen = (uniforms(block.ids, new_salt(generator(0, -2))) < shares[labels]) & (
        block.weights > 0
    )
    drawn = replace(block, classes=labels).take(np.flatnonzero(chosen))
    return dense(members @ rows), weights, [drawn]


def _medians(rows: Array, weights: Array) -> Array:
    medians = np.full(rows.shape[1], np.nan)
    if len(rows) and weights.min() == weights.max() and not np.isnan(rows).any():
        return np.median(rows, axis=0)
    for feature, values in enumerate(rows.T):
        order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
        if len(order):
            running = weights[order].cumsum()
            middle = running.searchsorted(running[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
            medians[feature] = values[order[middle]].mean()
    return medians
