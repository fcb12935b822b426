"""A holdout and a sample are the same rows however the frame is cached or split."""

from pathlib import Path
from urllib.parse import urlparse

import numpy as np
import pytest

from kmeans_parallel import KMeans

VALUES = np.random.default_rng(0).normal(size=600)


def shares(frame, **params):
    """With k=1, a cost is a fingerprint of the rows."""
    summary = KMeans(k=1, featuresCols=["x"], holdout=0.3, sample=0.8, **params).fit(frame).summary
    return [*summary.clusterSizes, summary.trainingCost, summary.holdout.rows, summary.holdout.cost]


@pytest.mark.spark35
def test_a_cache_or_a_repartition_of_files_changes_neither(frame_of, distributed):
    frame = frame_of(files=[300, 300], x=VALUES)
    expected = pytest.approx(shares(frame))
    assert shares(frame.repartition(3), distributed=distributed) == expected
    assert shares(frame.cache(), distributed=distributed) == expected
    frame.unpersist()


@pytest.mark.spark35
def test_nor_do_the_splits_of_a_frame_with_no_files(spark, distributed):
    def rows(parts):
        return spark.range(600, numPartitions=parts).selectExpr("sin(id) as x")

    expected = pytest.approx(shares(rows(1)))
    assert shares(rows(5), distributed=distributed) == expected
    assert shares(rows(2).orderBy("x").localCheckpoint(), distributed=distributed) == expected


@pytest.mark.parametrize("cached_first", [False, True])
def test_the_holdout_is_what_the_fit_left_out_whatever_the_cache_does(frame_of, cached_first):
    frame = frame_of(files=[300, 300], x=VALUES)
    model = KMeans(k=2, featuresCols=["x"], holdout=0.3).fit(
        frame.cache() if cached_first else frame
    )
    (frame.unpersist() if cached_first else frame.cache()).count()
    summary = model.summary
    assert summary.trainingCost + summary.holdout.cost == pytest.approx(model.computeCost(frame))
    frame.unpersist()


def test_a_cache_that_outlives_its_files_still_gives_a_holdout(frame_of):
    frame = frame_of(x=VALUES)
    [file] = frame.select("*").inputFiles()
    frame.cache().count()
    Path(urlparse(file).path).unlink()
    assert shares(frame)[2] == pytest.approx(180, rel=0.2)
    frame.unpersist()


def test_copies_of_a_row_fall_on_both_sides(spark):
    size, _, held_out, _ = shares(spark.range(3000).selectExpr("id % 2 as x"))
    assert [size, held_out] == pytest.approx([1680, 900], rel=0.1)
