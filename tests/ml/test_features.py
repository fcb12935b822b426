"""Vectors, arrays and plain columns, whole or with bad rows."""

from datetime import date
from decimal import Decimal

import numpy as np
import pytest
from chispa import assert_df_equality
from pyspark.errors import PythonException
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F
from scipy import sparse

from kmeans_parallel import KMeans, KMeansError
from kmeans_parallel.core.progress import Stopwatch
from kmeans_parallel.options.fitting import FitOptions
from kmeans_parallel.spark.dataset import DatasetReader
from kmeans_parallel.spark.frames import Input

NAN, INF = float("nan"), float("inf")


def as_sparse(row):
    return Vectors.sparse(len(row), {at: value for at, value in enumerate(row) if value})


def padded(*values):
    """Wide enough to stay sparse."""
    return as_sparse([*values, *[0] * 200])


def predictions(model, frame):
    return [row[0] for row in model.transform(frame).select("prediction").collect()]


FORMS = {
    "dense": lambda rows: [Vectors.dense(row) for row in rows],
    "sparse": lambda rows: [as_sparse(row) for row in rows],
    "mixed": lambda rows: [(as_sparse, Vectors.dense)[n % 2](row) for n, row in enumerate(rows)],
    "floats": lambda rows: rows.astype(np.float32),
    "integers": lambda rows: rows.astype(np.int64),
}


@pytest.mark.spark35
@pytest.mark.parametrize(
    ("form", "dims"), [*((form, 4) for form in FORMS), ("sparse", 300), ("mixed", 300)]
)
def test_every_form_of_a_row_gives_the_same_model(frame_of, form, dims):
    rows = np.zeros((4, dims))
    rows[:, [0, 1, -1]] = [[2, 0, 0], [4, 0, 0], [0, 20, 9], [0, 20, 11]]
    frame = frame_of(features=FORMS[form](rows))
    model = KMeans(initialCenters=rows[[0, 2]], distanceCol="distance").fit(frame)

    np.testing.assert_array_equal(model.clusterCenters(), (rows[::2] + rows[1::2]) / 2)
    scores = model.transform(frame).select("prediction", "distance").collect()
    assert scores == [(0, 1), (0, 1), (1, 1), (1, 1)]


def is_sparse(block):
    return [sparse.issparse(block.rows)]


@pytest.mark.parametrize(
    "steps", [{}, {"standardize": True, "distance_measure": "cosine"}], ids=str
)
def test_wide_sparse_rows_stay_sparse(frame_of, steps):
    rows = [Vectors.sparse(50_000, {n % 2: 10 + n % 3, 2 + n: 0.01}) for n in range(60)]
    options = FitOptions(k=2, fill=0, log=["features"], **steps)
    with DatasetReader(Input(frame_of(features=rows)), options).open_to_fit(Stopwatch()) as data:
        assert data.prepared.points.fold(is_sparse) == [True]


def test_wide_sparse_rows_cluster(frame_of, distributed):
    rows = [Vectors.sparse(50_000, {n % 2: 10, 2 + n: 1}) for n in range(60)]
    frame = frame_of(features=rows)
    model = KMeans(distributed=distributed, initSteps=2).fit(frame)
    assert model.summary.trainingCost == pytest.approx(58)
    assert predictions(model, frame) in ([0, 1] * 30, [1, 0] * 30)


BAD_THIRD_ROW = {
    "nan": [0, 1, NAN, 10, 11],
    "null": [0, 1, None, 10, 11],
    "infinity": [0, 1, -INF, 10, 11],
    "null array": [[0], [1], None, [10], [11]],
    "null in an array": [[0], [1], [None], [10], [11]],
    "null vector": [Vectors.dense(0), Vectors.dense(1), None, as_sparse([10]), as_sparse([11])],
    "null wide vector": [padded(0), padded(1), None, padded(10), padded(11)],
    "nan in a wide vector": [padded(0), padded(1), padded(NAN), padded(10), padded(11)],
}


@pytest.mark.parametrize(
    "kind",
    [pytest.param(k, marks=[pytest.mark.spark35] * k.startswith("null")) for k in BAD_THIRD_ROW],
)
def test_a_bad_row_is_skipped_but_never_dropped(frame_of, kind):
    frame = frame_of(features=BAD_THIRD_ROW[kind])
    model = KMeans(badRows="skip", nearest=2, outlierCol="odd", distanceCol="far").fit(frame)
    assert sorted(center[0] for center in model.clusterCenters()) == [0.5, 10.5]
    assert model.summary.skippedRows == 1
    rows = model.transform(frame).drop("features").collect()
    assert [row.far for row in rows] == [0.5, 0.5, None, 0.5, 0.5]
    assert rows[2] == (None, None, None, None)


@pytest.mark.parametrize("kind", ["infinity", "null array", "null wide vector"])
def test_a_bad_row_is_filled(frame_of, kind):
    frame = frame_of(features=BAD_THIRD_ROW[kind])
    model = KMeans(fill=12).fit(frame)
    assert model.summary.skippedRows == 0
    assert model.predict(np.full(model.numFeatures, 12)) == predictions(model, frame)[2]


@pytest.mark.spark35
@pytest.mark.parametrize("kind", ["null array", "null wide vector"])
def test_a_batch_of_nothing_but_bad_rows_is_scored(frame_of, kind):
    frame = frame_of(features=BAD_THIRD_ROW[kind])
    model = KMeans(badRows="skip", distanceCol="far").fit(frame)
    for nearest in 0, 2:
        assert predictions(model.setNearest(nearest), frame.where("features is null")) == [None]


def test_a_bad_row_stops_fitting_and_scoring_by_default(frame_of):
    frame = frame_of(features=BAD_THIRD_ROW["nan"])
    with pytest.raises(KMeansError, match=r"'features' is null, NaN or infinite in 1 row\b"):
        KMeans().fit(frame)
    with pytest.raises(PythonException, match=r"in at least 1 row\b.*badRows"):
        KMeans().fit(frame_of(features=[0, 1])).transform(frame).collect()


def test_rows_with_no_direction_or_a_bad_weight_are_skipped(frame_of, distributed):
    frame = frame_of(features=[[2, 0], [0, 0], [0, 3], [1, 1], [1, 1]], w=[1, 1, 1, -1, None])
    params = {"distanceMeasure": "cosine", "weightCol": "w", "initialCenters": [[9, 1], [1, 9]]}
    model = KMeans(badRows="skip", distributed=distributed, **params).fit(frame)
    assert (model.summary.skippedRows, model.summary.clusterSizes) == (3, [1, 1])
    assert predictions(model, frame)[:3] == [0, None, 1]


@pytest.mark.spark35
def test_scoring_leaves_the_other_columns_alone(frame_of):
    frame = frame_of(
        features=[Vectors.dense(0), as_sparse([1])],
        big=[2**63 - 1, None],
        nan=[NAN, None],
        money=[Decimal("12345678901234567890.12"), None],
        day=[date(1999, 1, 1), None],
        raw=[b"\xff", None],
        nested=[{"list": [1, None]}, None],
        **{"a.b `c`": ["é", None]},
    ).select("*", F.create_map(F.lit(1), "big").alias("map", metadata={"note": "kept"}))
    scored = KMeans(distanceCol="distance").fit(frame).transform(frame)
    assert_df_equality(scored.drop("prediction", "distance"), frame, allow_nan_equality=True)


def test_a_join_that_repeats_a_name_can_be_scored(blobs):
    joined = blobs.select("row", "w", "array").join(blobs.select("row", "w"), "row")
    scored = KMeans(k=3, featuresCol="array").fit(joined).transform(joined)
    assert scored.columns == ["row", "w", "array", "w", "prediction"]
    assert [row["count"] for row in scored.groupBy("prediction").count().collect()] == [40] * 3
