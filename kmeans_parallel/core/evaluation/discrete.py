"""Features with few values. The steps between those are gaps, but say nothing of clusters."""

from dataclasses import replace

import numpy as np

from kmeans_parallel.core.data.matrices import Array, dense
from kmeans_parallel.core.data.points import Block
from kmeans_parallel.core.data.preparation import Preparation
from kmeans_parallel.core.data.sampling import generator
from kmeans_parallel.core.model.quantizer import Quantizer

ROWS_TO_LOOK_AT = 4096
MAX_DENSE_VALUES = 2**25
MAX_FLAGS = 256
REPEATED_SHARE = 0.8  # of the variance between the clusters


def dithered(sample: Block, preparation: Preparation) -> Block:
    """Adds noise of half a step to each feature, which fills in a grid and leaves wider gaps.

    A feature that is not rounded has steps, and so noise, too small to matter.
    """
    if preparation.cosine or not len(sample) or np.prod(sample.rows.shape) > MAX_DENSE_VALUES:
        return sample
    rows = preparation.undo(dense(sample.rows).astype(np.float64))
    fill = np.full(rows.shape[1], np.nan) if preparation.fill is None else preparation.fill
    steps = np.array(list(map(_step, rows[:ROWS_TO_LOOK_AT].T, fill)))
    noise = generator(0).standard_normal(rows.shape, np.float32) * (steps / 2)
    return replace(sample, rows=preparation.apply(rows + noise))


def _step(values: Array, fill: float) -> float:
    """The usual distance between neighbouring values."""
    levels, counts = np.unique(values[~np.isclose(values, fill, 1e-9, 0)], return_counts=True)
    if len(levels) < 2:
        return 0.0
    gaps, weights = np.diff(levels), np.minimum(counts[:-1], counts[1:])
    order = np.argsort(gaps)
    running = weights[order].cumsum()
    return float(gaps[order[running.searchsorted(running[-1] / 2)]])


def repeated_features(sample: Block, model: Quantizer, weights: Array) -> list[str]:
    """The one flag, code or set of one-hot columns that the clusters follow, if there is one."""
    shares, centers = weights / weights.sum(), model.codebook.centers
    between = shares @ (centers - shares @ centers) ** 2
    telling = np.argsort(-between, kind="stable")[:MAX_FLAGS]
    telling = np.sort(telling[between[telling] > 0.02 * between.max()])
    columns = dense(sample.rows[:ROWS_TO_LOOK_AT][:, telling])
    if model.preparation.cosine:  # a flag's 1 has been scaled, by another factor in each row
        columns = np.sign(columns) * (columns == 0).any(axis=0) + columns * (columns != 0).all(
            axis=0
        )
    has_few = np.array([len(np.unique(each)) <= max(model.k, 2) for each in columns.T], bool)
    features = telling[has_few]
    if not between[features].sum() > REPEATED_SHARE * between.sum():
        return []
    # Many flags that vary freely can make real clusters. Those of one category cannot.
    patterns = len(np.unique(columns[:, has_few], axis=0))
    is_one_category = patterns <= max(len(features) + 1, model.k)
    return [model.dimension_names[j] for j in features] if is_one_category else []
