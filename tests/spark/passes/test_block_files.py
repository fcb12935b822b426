import tracemalloc
from functools import partial

import numpy as np
import pyarrow as pa

from kmeans_parallel.core.data.points import BLOCK_ROWS, merge_all
from kmeans_parallel.core.data.preparation import Preparation
from kmeans_parallel.core.lloyd.sums import block_cost
from kmeans_parallel.core.nearest.codebook import Codebook
from kmeans_parallel.spark.input.reader import ID, BatchSchema, BlockReader
from kmeans_parallel.spark.input.unpacking import FeatureColumns
from kmeans_parallel.spark.passes.block_files import PartitionFiles


def test_a_workers_memory_does_not_grow_with_its_partition(tmp_path, monkeypatch):
    monkeypatch.setenv("SPARK_LOCAL_DIRS", str(tmp_path))
    schema = BatchSchema(FeatureColumns(("x",), "array", 1), None, False, Preparation())
    starts = np.arange(BLOCK_ROWS + 1, dtype=np.int32)
    work = partial(block_cost, codebook=Codebook(np.array([[0.0], [9.0]])))

    def batch():
        ones = pa.ListArray.from_arrays(starts, np.ones(BLOCK_ROWS))
        return pa.record_batch([ones, np.arange(BLOCK_ROWS)], names=["x", ID])

    def peak(blocks):
        files = PartitionFiles("fit", 0)
        tracemalloc.start()
        reader = BlockReader(schema, (batch() for _ in range(blocks)))
        files.write(reader, lambda: reader.profile)
        cost = merge_all(map(work, files.open_sorted(lambda rows: np.arange(len(rows)) % 7)[1]))
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert cost == blocks * BLOCK_ROWS
        return most

    assert peak(40) < 1.1 * peak(8)  # with fewer, no region fills a block
