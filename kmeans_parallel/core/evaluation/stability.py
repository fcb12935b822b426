"""Whether other seeds, on other halves of the rows, give the same clusters.

After Hennig, "Cluster-wise assessment of cluster stability" (2007).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from kmeans_parallel.core.data.matrices import Array
from kmeans_parallel.core.data.points import Block, MemoryPoints
from kmeans_parallel.core.data.preparation import Preparation
from kmeans_parallel.core.data.sampling import generator
from kmeans_parallel.core.evaluation.agreement import Confusion
from kmeans_parallel.core.heuristics import multiplications
from kmeans_parallel.core.model.quantizer import Quantizer
from kmeans_parallel.core.model.training import TrainingSet, train
from kmeans_parallel.core.progress import listening, report_progress
from kmeans_parallel.options.fitting import FitOptions

STABLE = 0.75  # Hennig's bound for a cluster that is worth reading
SPLITS = 3  # each gives two halves
MAX_ROWS, MIN_ROWS_PER_CLUSTER = 8000, 10
MAX_PASS, MAX_VALUES = 5e8, 2**24  # multiplications in a pass over a half, and its values


@dataclass(frozen=True)
class Stability:
    overall: float  # the mean adjusted Rand index
    clusters: Array  # (k,) each one's mean Jaccard index with its best match


def measure_stability(sample: Block, models: Sequence[Quantizer]) -> list[Stability | None]:
    """Refits each model's k to halves of a shuffled sample. None where that is too dear."""
    ks, dims = [model.k for model in models], models[0].dims
    count = min(len(sample), max(MAX_ROWS, 40 * max(ks)), 2 * MAX_VALUES // dims)
    wanted = [
        k
        for k in ks
        if k > 1
        and count >= MIN_ROWS_PER_CLUSTER * k
        and multiplications(count // 2, k, dims) <= MAX_PASS
    ]
    if not wanted:
        return [None] * len(models)
    report_progress("measuring stability on %d rows", count)
    sample, units = sample.take(np.arange(count)), Preparation(cosine=models[0].preparation.cosine)
    refits: dict[int, list[Array]] = {k: [] for k in wanted}
    for split in range(SPLITS):
        for side, half in enumerate(np.array_split(generator(split).permutation(count), 2)):
            data = TrainingSet(MemoryPoints([sample.take(half)]), len(half), dims, units)
            options = FitOptions(
                k=max(wanted),
                seed=2 * split + side + 1,
                rounds=2,
                max_iter=20,
                tol=1e-4,
                local_search=False,
                restarts=2,
            )
            with listening(muted=True):
                for k, fitted in zip(wanted, train(data, options, wanted), strict=True):
                    refits[k].append(fitted.model.codebook.labels(sample.rows))
    return [_compare(sample, m, refits[m.k]) if m.k in refits else None for m in models]


def _compare(sample: Block, model: Quantizer, refits: Sequence[Array]) -> Stability:
    own, weights, k = model.codebook.labels(sample.rows), sample.weights, model.k
    overall, clusters = [], []
    for labels in refits:
        table = sparse.csr_array((weights, (own, labels)), (k, k))
        overall.append(Confusion(table, float(weights @ weights), 0).adjusted_rand_index())
        both = table.tocoo()
        either = table.sum(axis=1)[both.row] + table.sum(axis=0)[both.col] - both.data
        best = np.zeros(k)
        np.maximum.at(best, both.row, both.data / either)
        clusters.append(best)
    return Stability(float(np.mean(overall)), np.mean(clusters, axis=0))
