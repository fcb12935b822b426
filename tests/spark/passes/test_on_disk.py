"""The Spark engine, on the shared local session. tests/cluster has it on separate executors."""

import os
import shutil
import stat
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

from kmeans_parallel import KMeans
from kmeans_parallel.core.lloyd.sums import block_cost
from kmeans_parallel.core.model.training import train
from kmeans_parallel.core.nearest.codebook import Codebook
from kmeans_parallel.core.progress import Stopwatch
from kmeans_parallel.errors import KMeansError
from kmeans_parallel.options.fitting import FitOptions
from kmeans_parallel.spark.dataset import DatasetReader
from kmeans_parallel.spark.frames import Input
from kmeans_parallel.spark.passes import on_disk, placement
from kmeans_parallel.spark.passes.block_files import PREFIX

# Noise, so that every draw matters, and enough of it for the driver to refine on a sample.
ROWS = np.random.default_rng(0).normal(size=(8400, 2))
OPTIONS = {"k": 5, "features": ["x", "y"], "rounds": 2, "max_iter": 2, "distributed": True}


def write_lake(folder, rows=ROWS):
    for day, part in enumerate(np.array_split(rows, 7)):
        (folder / f"day={day}").mkdir(parents=True, exist_ok=True)
        pq.write_table(
            pa.table({"x": part[:, 0], "y": part[:, 1]}), folder / f"day={day}/a.parquet"
        )
    return str(folder)


def opened(frame, **options):
    return DatasetReader(Input(frame), FitOptions(**OPTIONS | options)).open_to_fit(Stopwatch())


def centers_of(data):
    return train(data.prepared, FitOptions(**OPTIONS))[0].model.centers


@pytest.fixture(scope="module")
def frame(spark, tmp_path_factory):
    # A session of its own, in which every file is a partition.
    session = spark.newSession()
    session.conf.set("spark.sql.files.openCostInBytes", 2**27)
    return session.read.parquet(write_lake(tmp_path_factory.mktemp("lake")))


@pytest.fixture(scope="module")
def in_memory(frame):
    with opened(frame, distributed=False) as data:
        assert not data.distributed
        return centers_of(data)


@pytest.fixture(scope="module")
def homes(spark):
    """Lists the folders that hold a fit's blocks."""
    ask = spark.sparkContext.parallelize([0], 1).map(lambda _: os.environ["SPARK_LOCAL_DIRS"])
    disk = Path(ask.first())
    return lambda: list(disk.glob(f"{PREFIX}*"))


@pytest.mark.parametrize("partitions", [1, pytest.param(2, marks=pytest.mark.spark35), 7])
def test_any_partitioning_gives_the_model_of_the_driver(frame, in_memory, partitions):
    with opened(frame, partitions=partitions) as data:
        assert len(data.raw.partition_rows) == partitions
        np.testing.assert_allclose(centers_of(data), in_memory, rtol=1e-9)


def test_a_moved_lake_draws_the_same(spark, in_memory, viewfs_root):
    write_lake(viewfs_root / "moved" / "much deeper")
    moved = spark.read.parquet("viewfs://lake/data/moved/much deeper")
    with opened(moved, distributed=False) as data:
        np.testing.assert_allclose(centers_of(data), in_memory, rtol=1e-9)


def test_rows_keep_their_identity_through_a_transform(frame, in_memory):
    labelled = KMeans(featuresCols=["x"], maxIter=0).fit(frame).transform(frame)
    with opened(labelled, distributed=False) as data:
        np.testing.assert_allclose(centers_of(data), in_memory, rtol=1e-9)


@pytest.mark.spark35
def test_large_results_merge_on_the_executors(spark, frame, homes):
    context, count = spark.sparkContext, len
    with opened(frame, partitions=7) as data:
        context.setJobGroup("merging", "")
        assert data.raw.fold(count, on_disk.DRIVER_BYTES // 2) == len(ROWS)
        context.setLocalProperty("spark.jobGroup.id", None)
        context._jsc.sc().listenerBus().waitUntilEmpty()
        tracker = context.statusTracker()
        [job] = tracker.getJobIdsForGroup("merging")
        stages = sorted(tracker.getJobInfo(job).stageIds)
        assert [tracker.getStageInfo(stage).numTasks for stage in stages] == [7, 3]

        shutil.rmtree(*homes())
        assert data.raw.fold(count, on_disk.DRIVER_BYTES // 2) == len(ROWS)


@pytest.mark.spark35
def test_large_work_is_broadcast_and_then_destroyed(spark, frame, homes):
    centers = np.full((on_disk.BROADCAST_BYTES // 8, 2), 99.0)
    centers[0] = 0
    work = partial(block_cost, codebook=Codebook(centers))
    with opened(frame, partitions=2) as data:
        shutil.rmtree(*homes())  # so that the recovery needs the broadcast too
        for _ in range(2):
            assert data.raw.fold(work) == pytest.approx(np.square(ROWS).sum())
    assert not os.listdir(spark.sparkContext._temp_dir)


def test_lopsided_partitions_are_evened_out(frame, in_memory, homes, monkeypatch):
    monkeypatch.setattr(
        placement, "pass_work", lambda rows, k, dims: 1e9 * rows
    )  # as if k were huge
    with opened(frame.coalesce(1), partitions=2) as data:
        assert data.raw.partition_rows == [4200, 4200]
        shutil.rmtree(*homes())  # of which there is one: the first reading's is gone
        np.testing.assert_allclose(centers_of(data), in_memory, rtol=1e-9)


def test_a_pass_is_one_spark_job(spark, frame):
    scheduler = spark.sparkContext._jsc.sc().dagScheduler()
    with opened(frame) as data:
        before = scheduler.numTotalJobs()
        assert [data.raw.fold(len) for _ in range(3)] == [len(ROWS)] * 3
        assert scheduler.numTotalJobs() == before + 3


def test_blocks_are_private_and_gone_after_success(spark, frame, homes):
    persisted = spark.sparkContext._jsc.getPersistentRDDs().size()
    with opened(frame):
        assert [stat.S_IMODE(home.stat().st_mode) for home in homes()] == [0o700]
    assert not homes()
    assert spark.sparkContext._jsc.getPersistentRDDs().size() == persisted


def test_blocks_are_gone_after_a_failed_pass(frame, homes):
    with pytest.raises(Exception, match="TypeError"), opened(frame) as data:
        data.raw.fold(abs)
    assert not homes()


def test_blocks_are_gone_after_a_failed_read(frame, homes):
    failing = F.when(F.col("day") == 6, F.raise_error("unreadable")).otherwise(F.col("x"))
    with pytest.raises(Exception, match="unreadable"), opened(frame.withColumn("x", failing)):
        pass
    assert not homes()


@pytest.mark.spark35
@pytest.mark.parametrize("changed", [-ROWS, ROWS[:, ::-1]], ids=["negated", "columns swapped"])
def test_an_input_that_changes_between_reads_is_refused(spark, homes, tmp_path, changed):
    def write(rows):
        table = pa.table({"x": rows[:, 0], "y": rows[:, 1]})
        pq.write_table(table, tmp_path / "a.parquet", compression="none")  # of one size

    write(ROWS)
    refusal = pytest.raises(KMeansError, match="gave other rows when it was read again")
    with refusal, opened(spark.read.parquet(str(tmp_path))) as data:
        write(changed)
        shutil.rmtree(*homes())
        data.raw.fold(len)
    assert not homes()
