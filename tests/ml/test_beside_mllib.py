"""Code written for MLlib's KMeans gives the same answers with ours."""

import inspect

import numpy as np
import pytest
from chispa import assert_column_equality, assert_df_equality
from pyspark.ml import Pipeline, PipelineModel, clustering
from pyspark.ml.evaluation import ClusteringEvaluator
from pyspark.ml.feature import OneHotEncoder, VectorAssembler
from pyspark.ml.linalg import Vectors
from pyspark.ml.tuning import CrossValidator, CrossValidatorModel, ParamGridBuilder

from kmeans_parallel import KMeans, KMeansError, KMeansModel


@pytest.fixture(scope="module")
def theirs(blobs):
    return clustering.KMeans(k=3, seed=1).fit(blobs)


@pytest.fixture(scope="module")
def ours(blobs):
    return KMeans(k=3, seed=1).fit(blobs)


def sorted_centers(model):
    return np.array(sorted(map(tuple, model.clusterCenters())))


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


@pytest.mark.spark35
def test_every_public_name_of_mllibs_is_there(theirs, ours):
    assert public(clustering.KMeans()) <= public(KMeans())
    assert public(theirs) - {"call"} <= public(ours)  # `call` reaches into the JVM
    assert public(theirs.summary) <= public(ours.summary)
    assert set(inspect.signature(clustering.KMeans).parameters) <= public(KMeans())


@pytest.mark.spark35
def test_defaults_differ_only_where_the_migration_page_says(spark):
    mine = KMeans()
    different = {
        param.name
        for param, value in clustering.KMeans().extractParamMap().items()
        if not mine.hasDefault(param.name) or mine.getOrDefault(param.name) != value
    }
    assert different == {"initSteps", "maxIter", "tol", "seed"}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("K", 7.0),
        ("InitMode", "random"),
        ("InitSteps", np.int64(3)),
        ("DistanceMeasure", "cosine"),
        ("MaxIter", 4),
        ("FeaturesCol", "f"),
        ("PredictionCol", "p"),
        ("Seed", -(2**63)),
        ("Tol", 1),
        ("WeightCol", "w"),
        ("Solver", "block"),
        ("MaxBlockSizeInMB", 2),
    ],
)
def test_setters_chain_and_getters_agree(spark, name, value):
    mine, native = (
        getattr(getattr(kind(), f"set{name}")(value), f"get{name}")()
        for kind in (KMeans, clustering.KMeans)
    )
    assert (mine, type(mine)) == (native, type(native))


@pytest.mark.spark35
def test_the_summary_agrees(theirs, ours):
    mine, native = ours.summary, theirs.summary
    np.testing.assert_allclose(sorted_centers(ours), sorted_centers(theirs))
    assert mine.trainingCost == pytest.approx(native.trainingCost)
    for name in "k", "clusterSizes", "featuresCol", "predictionCol":
        assert getattr(mine, name) == getattr(native, name)
    assert mine.predictions.dtypes == native.predictions.dtypes
    assert mine.cluster.dtypes == native.cluster.dtypes
    assert 1 <= mine.numIter <= native.numIter


def test_predict_agrees_with_transform(ours, blobs):
    rows = ours.transform(blobs).collect()
    assert [ours.predict(row.features) for row in rows] == [row.prediction for row in rows]
    assert ours.predict(Vectors.sparse(3, {0: 30})) == rows[0].prediction
    assert type(ours.predict([30, 0, 0])) is int


@pytest.mark.parametrize(
    "params",
    [
        {"weightCol": "w"},
        {"distanceMeasure": "cosine", "weightCol": "w"},
    ],
    ids=str,
)
def test_weights_and_cosine_give_mllibs_model(blobs, params):
    # MLlib's cost is that of the centers before their last move, so it has to come to rest.
    params = {"k": 3, "seed": 1, "tol": 1e-9, **params}
    mine, native = (kind(**params).fit(blobs) for kind in (KMeans, clustering.KMeans))
    np.testing.assert_allclose(sorted_centers(mine), sorted_centers(native))
    assert mine.summary.trainingCost == pytest.approx(native.summary.trainingCost)
    assert mine.summary.clusterSizes == native.summary.clusterSizes


def test_the_clustering_evaluator_gives_the_same_silhouette(theirs, ours, blobs):
    mine, native = (ClusteringEvaluator().evaluate(m.transform(blobs)) for m in (ours, theirs))
    assert mine == pytest.approx(native)


@pytest.mark.spark35
def test_later_stages_learn_the_number_of_clusters(theirs, ours, blobs):
    encoder = OneHotEncoder(inputCol="prediction", outputCol="hot")
    first_row = blobs.where("row = 0")
    mine, native = (encoder.fit(m.transform(first_row)).categorySizes for m in (ours, theirs))
    assert mine == native == [3]


def test_params_given_at_the_call_change_only_that_call(blobs):
    estimator = KMeans(k=2)
    model = estimator.fit(blobs, {estimator.k: 3})
    assert (estimator.getK(), model.getK(), model.uid) == (2, 3, estimator.uid)
    assert model.transform(blobs, {estimator.predictionCol: "p"}).columns[-1] == "p"
    assert model.transform(blobs).columns[-1] == "prediction"


def test_cross_validation_in_threads_finds_k_and_saves(blobs, tmp_path):
    estimator = KMeans()
    validator = CrossValidator(
        estimator=estimator,
        estimatorParamMaps=ParamGridBuilder().addGrid(estimator.k, [2, 3]).build(),
        evaluator=ClusteringEvaluator(),
        numFolds=2,
        parallelism=2,
        seed=0,
    )
    validated = validator.fit(blobs)
    validated.save(str(tmp_path / "validated"))
    loaded = CrossValidatorModel.load(str(tmp_path / "validated"))

    assert loaded.bestModel.getK() == 3
    assert loaded.avgMetrics == validated.avgMetrics
    assert [list(each.values()) for each in loaded.getEstimatorParamMaps()] == [[2], [3]]


@pytest.mark.spark35
def test_a_pipeline_saves_and_loads_before_and_after_its_fit(blobs):
    assembler = VectorAssembler(inputCols=["x0", "x1", "x2"], outputCol="assembled")
    estimator = KMeans(k=3, featuresCol="assembled", distanceCol="distance", standardize=True)
    Pipeline(stages=[assembler, estimator]).save("viewfs://lake/data/pipeline")
    pipeline = Pipeline.load("viewfs://lake/data/pipeline")
    fitted = pipeline.fit(blobs)
    fitted.save("viewfs://lake/data/fitted")
    loaded = PipelineModel.load("viewfs://lake/data/fitted")

    assert pipeline.getStages()[1].extractParamMap() == estimator.extractParamMap()
    assert loaded.stages[1].uid == estimator.uid
    assert_df_equality(loaded.transform(blobs), fitted.transform(blobs))


@pytest.mark.spark35
def test_a_model_saves_alone_and_is_replaced_only_on_request(ours, blobs, tmp_path):
    path = str(tmp_path / "a model [1]")
    ours.copy().setPredictionCol("old").save(path)
    with pytest.raises(KMeansError, match="already exists"):
        ours.save(path)
    ours.copy().setPredictionCol("again").write().overwrite().save(path)
    loaded = KMeansModel.load(path)

    assert_column_equality(loaded.transform(ours.transform(blobs)), "prediction", "again")
    assert (loaded.uid, loaded.getSeed(), loaded.hasSummary) == (ours.uid, 1, False)
    with pytest.raises(RuntimeError, match="No training summary"):
        loaded.summary  # noqa: B018


def test_a_model_saved_by_mllib_points_to_the_import(theirs, tmp_path):
    theirs.save(str(tmp_path / "native"))
    with pytest.raises(KMeansError, match="fromMLlib"):
        KMeansModel.load(str(tmp_path / "native"))
