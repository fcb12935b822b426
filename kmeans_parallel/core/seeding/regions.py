"""Finding the regions that rows are sorted by, from a sample."""

from functools import partial

import numpy as np

from kmeans_parallel.core import heuristics
from kmeans_parallel.core.data.matrices import unique_rows
from kmeans_parallel.core.data.points import Block, MemoryPoints, Points
from kmeans_parallel.core.data.sampling import new_salt, sample_by_weight
from kmeans_parallel.core.lloyd.iterations import LloydSettings, Run, lloyd
from kmeans_parallel.core.nearest.codebook import Codebook
from kmeans_parallel.core.nearest.shortlists import Regions
from kmeans_parallel.core.progress import report_progress


def find_regions(points: Points, weight: float, count: int, rng: np.random.Generator) -> Regions:
    """A few of Lloyd's iterations from random rows. Duplicate rows can give fewer regions."""
    quota = weight / (heuristics.SAMPLE_PER_REGION * count)
    parts = points.fold(partial(_sample_block, quota=quota, salt=new_salt(rng)))
    sample = Block.join(parts).in_order()
    start = unique_rows(sample.rows[rng.permutation(len(sample))[: 4 * count]])[:count]
    settings = LloydSettings(heuristics.REGION_ITERATIONS, 0)
    [result] = lloyd(MemoryPoints([sample]), [Run(start.astype(np.float64))], settings)
    report_progress("sorting the rows into %d regions", len(start))
    return Regions(Codebook(result.run.centers))


def _sample_block(block: Block, quota: float, salt: int) -> list[Block]:
    return [sample_by_weight(block, quota, salt)]
