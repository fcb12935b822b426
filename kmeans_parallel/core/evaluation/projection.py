"""A two-dimensional projection of some rows and the centers."""

from dataclasses import dataclass

import numpy as np

from kmeans_parallel.core.data.matrices import Array, Rows, dense
from kmeans_parallel.core.model.quantizer import Quantizer

MAX_ROWS = 5000
MAX_CENTERS = 128  # that choose the plane


@dataclass(frozen=True)
class Projection:
    points: Array  # (n, 2)
    labels: Array  # (n,)
    centers: Array  # (k, 2)


def project(shuffled: Rows, model: Quantizer, weights: Array) -> Projection:
    """On the plane in which the heaviest centers differ most; two features stay as they are."""
    rows, centers = shuffled[:MAX_ROWS], model.codebook.centers
    labels = model.codebook.nearest(rows).labels
    if model.dims == 1:  # the points are strewn upwards, so that their density shows
        heights = np.linspace(-1, 1, len(labels))[:, None]
        flat = np.hstack([model.centers, np.zeros_like(centers)])
        return Projection(np.hstack([model.preparation.undo(dense(rows)), heights]), labels, flat)
    if model.dims == 2:
        return Projection(model.preparation.undo(dense(rows)), labels, model.centers)
    shares, heaviest = weights / weights.sum(), np.argsort(-weights, kind="stable")[:MAX_CENTERS]
    origin = shares @ centers
    # A few faint rows give the plane the directions that two centers, or one, cannot.
    anchors = [(centers[heaviest] - origin) * np.sqrt(shares[heaviest, None])]
    anchors.append(1e-3 * (dense(rows[:32]) - origin))
    plane = np.linalg.svd(np.concatenate(anchors), full_matrices=False)[2][:2].T
    return Projection(rows @ plane - origin @ plane, labels, (centers - origin) @ plane)
