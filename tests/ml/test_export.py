"""Models cross to and from MLlib's own classes and score the same there."""

import json

import numpy as np
import pytest
from chispa import assert_column_equality
from pyspark.ml import PipelineModel, clustering
from pyspark.ml.linalg import Vectors

from kmeans_parallel import KMeans, KMeansError, KMeansModel

AWKWARD = ["in come (k$)", "it's `odd`", "é"]
ALL_STEPS = {"fill": "mean", "standardize": True}


@pytest.fixture(scope="module")
def cloud(frame_of):
    """No gaps between clusters, so a slightly wrong preparation moves some rows."""
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(400, 3)) * [1e-5, 1, 300] + [2e-5, -1, 100]
    holed = np.where(rng.random(rows.shape) < 0.05, rng.choice([np.nan, np.inf], rows.shape), rows)
    return frame_of(
        features=[Vectors.dense(row) for row in rows],
        whole=(rows * 10).astype(np.int32),
        holed=[None, [None, 1.0, None], *holed[2:].tolist()],
        s=[{"a": a, "b": b} for _, a, b in rows],
        **{"t.c": rows[:, 1]},
        **dict(zip(AWKWARD, holed.T, strict=True)),
    )


def assert_scores_alike(model, exported, frame):
    both = exported.transform(model.copy().setPredictionCol("ours").transform(frame))
    assert_column_equality(both.select("ours", "prediction"), "ours", "prediction")


@pytest.mark.parametrize(
    ("params", "kind"),
    [
        pytest.param({}, clustering.KMeansModel, marks=pytest.mark.spark35),
        ({"distanceMeasure": "cosine"}, clustering.KMeansModel),
        ({"standardize": True}, PipelineModel),
        ({"featuresCol": "whole"}, PipelineModel),
        ({"featuresCol": "holed", "logCols": ["holed"], **ALL_STEPS}, PipelineModel),
        pytest.param(
            {"featuresCols": AWKWARD, "logCols": ["é"], "distanceMeasure": "cosine", **ALL_STEPS},
            PipelineModel,
            marks=pytest.mark.spark35,
        ),
    ],
    ids=["vector", "cosine", "standardized", "integers", "array", "columns"],
)
def test_an_export_saves_loads_and_scores_with_mllib_alone(cloud, params, kind, tmp_path):
    model = KMeans(k=8, maxIter=2, **params).fit(cloud)
    exported = model.toMLlib()
    exported.save(str(tmp_path / "native"))

    records = [json.loads(path.read_text()) for path in tmp_path.rglob("metadata/part-*")]
    assert {record["class"].startswith("org.apache.spark.ml.") for record in records} == {True}
    assert isinstance(exported, kind)
    assert_scores_alike(model, kind.load(str(tmp_path / "native")), cloud)


def test_a_dot_in_a_name_needs_the_schema(cloud):
    model = KMeans(k=4, featuresCols=["s.b", "t.c"]).fit(cloud)
    with pytest.raises(KMeansError, match=r"toMLlib\(frame.schema\)"):
        model.toMLlib()
    assert_scores_alike(model, model.toMLlib(cloud.schema), cloud)


def test_a_missing_value_with_no_fill_stops_the_export_too(cloud):
    exported = KMeans(k=1, featuresCol="holed", badRows="skip").fit(cloud).toMLlib()
    with pytest.raises(Exception, match="null, NaN or infinite"):
        exported.transform(cloud).collect()


def test_steps_that_mllib_lacks_for_vectors_are_refused_with_a_way_out(blobs):
    steps = {"logCols": ["features"], "distanceMeasure": "cosine", **ALL_STEPS}
    model = KMeans(k=3, **steps).fit(blobs)
    with pytest.raises(KMeansError, match=r"fill .* log .* cosine.*vector_to_array"):
        model.toMLlib()
    assert_scores_alike(model, model.setFeaturesCol("array").toMLlib(blobs.schema), blobs)


@pytest.mark.parametrize(
    "measure", ["euclidean", pytest.param("cosine", marks=pytest.mark.spark35)]
)
def test_an_import_scores_as_mllib_did(cloud, measure, tmp_path):
    native = clustering.KMeans(k=5, maxIter=1, initMode="random", distanceMeasure=measure).fit(
        cloud
    )
    KMeansModel.fromMLlib(native).save(str(tmp_path / "imported"))
    model = KMeansModel.load(str(tmp_path / "imported"))

    assert (model.getK(), model.getDistanceMeasure()) == (5, measure)
    np.testing.assert_allclose(model.clusterCenters(), native.clusterCenters())
    assert_scores_alike(model, native, cloud)
    with pytest.raises(KMeansError, match="no training distances"):
        model.setOutlierCol("odd").transform(cloud)


def test_only_mllibs_kmeans_model_is_imported():
    with pytest.raises(KMeansError, match="not a PipelineModel"):
        KMeansModel.fromMLlib(PipelineModel([]))
