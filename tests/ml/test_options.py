"""What the estimator offers beyond MLlib's."""

import doctest
import inspect
import re
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import Row
from pyspark.sql import functions as F

from kmeans_parallel import KMeans, KMeansError
from kmeans_parallel.cli.arguments import fields_of
from kmeans_parallel.ml.params import MLlibOptions
from kmeans_parallel.options.declaration import param_name
from kmeans_parallel.options.fitting import FitOptions
from kmeans_parallel.options.scoring import ScoreOptions


@pytest.fixture(scope="module")
def model(blobs):
    return KMeans(k=3, featuresCols=["x*"]).fit(blobs)


@pytest.fixture(scope="module")
def gaps(model, points):
    """(rows, k): from each point to each center."""
    return np.linalg.norm(points[:, None] - model.clusterCenters(), axis=2)


def column(frame, name):
    return np.array([row[0] for row in frame.select(name).collect()])


def test_every_option_is_a_keyword_a_param_with_accessors_and_a_flag():
    declared = [*fields(FitOptions), *fields(ScoreOptions)]
    names = {param_name(each) for each in [*declared, *fields(MLlibOptions)]}
    estimator = KMeans()
    assert set(inspect.signature(KMeans).parameters) - {"misspelt"} == names
    assert {param.name for param in estimator.params} == names
    for name in names:  # each line of the class must tie the three to one name
        param, title = getattr(estimator, name), name[0].upper() + name[1:]
        accessors = getattr(estimator, f"get{title}"), getattr(estimator, f"set{title}")
        assert param.name == name and {each.__doc__ for each in accessors} == {param.doc}
    assert {each.name for each in declared} <= {*fields_of("fit"), *fields_of("predict")}
    defaults = {param.name: value for param, value in estimator.extractParamMap().items()}
    assert FitOptions.from_params(defaults) == FitOptions(k=2)
    assert ScoreOptions.from_params(defaults) == ScoreOptions()


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        ({"maxIters": 3}, TypeError, "Did you mean 'maxIter'"),
        ({"k": 2.5}, KMeansError, "k must be a whole number"),
        ({"k": 10**6}, KMeansError, "from 1 to 262,144"),
        ({"distanceMeasure": "manhattan"}, KMeansError, "one of euclidean, cosine"),
        ({"initialCenters": [[1], [1, 2]]}, KMeansError, "all of one length"),
    ],
)
def test_a_wrong_param_is_refused_at_once(params, error, message):
    with pytest.raises(error, match=message):
        KMeans(**params)


def test_the_docstrings_example_runs(spark):
    [example] = doctest.DocTestFinder(recurse=False).find(KMeans, extraglobs={"spark": spark})
    assert doctest.DocTestRunner().run(example) == (0, 4)


def test_a_type_checker_sees_the_keywords_and_accessors(tmp_path):
    mypy = pytest.importorskip("mypy.api")
    lines = [
        "from kmeans_parallel import KMeans, Quantizer",
        "k: int = KMeans(k=3).setMaxIter(2).setParams(tol=0.1).getK()",
        "KMeans(maxIters=3)",
        "KMeans().setParams(maxIters=3)",
        "KMeans().setMaxIters(3)",
        "KMeans().setK('3')",
        "name: str = KMeans().getK()",
        "from kmeans_parallel import Quantiser",
    ]
    (script := tmp_path / "script.py").write_text("\n".join(lines))
    printed, _, _ = mypy.run([str(script)])
    assert re.findall(r"script.py:(\d+): error", printed) == list("345678"), printed


def test_a_glob_never_takes_the_weights_or_the_id(blobs):
    estimator = KMeans(excludeCols=["features", "array"], weightCol="w", idCol="row")
    assert estimator.fit(blobs).getFeaturesCols() == ["x0", "x1", "x2"]


def test_one_row_with_labels_is_matched_by_them(model, points):
    row = pd.Series(points[0], ["x0", "x1", "x2"])[::-1]
    for labelled in row, row.to_dict(), Row(**row.to_dict()):
        assert model.predict(labelled) == model.predict(points[0]) != model.predict(row.to_numpy())


def test_what_the_fit_has_fixed_cannot_change_on_its_model(model, blobs):
    changes = [
        lambda: model.setDistanceMeasure("cosine"),
        lambda: model.set(model.standardize, True),
        lambda: model.clear(model.k),
        lambda: model.transform(blobs, {model.fill: 0}),
    ]
    for change in changes:
        with pytest.raises(KMeansError, match="cannot change now"):
            change()
    assert model.copy({model.k: 3}).setDistanceMeasure("euclidean").getK() == 3


@pytest.mark.spark35
def test_a_filter_on_scores_stays_above_the_join_that_removes_bad_rows(frame_of):
    frame, good = frame_of(id=[0, 1, 2], features=[0, np.nan, 9]), frame_of(id=[0, 2])
    model = KMeans(initialCenters=[[0], [9]]).fit(frame.join(good, "id"))
    scored = model.transform(frame.join(good, "id"))
    assert [row.id for row in scored.where("prediction = 0").collect()] == [0]
    assert model.transform(frame).where("id != 1 and prediction = 1").count() == 1


def test_the_cost_of_any_rows(model, blobs, gaps):
    squared, weights = gaps.min(axis=1) ** 2, column(blobs, "w")
    assert model.computeCost(blobs.where("row < 9")) == pytest.approx(squared[:9].sum())
    assert model.copy().setWeightCol("w").computeCost(blobs) == pytest.approx(weights @ squared)


@pytest.mark.spark35
def test_kept_columns_distances_and_nearest_clusters(model, blobs, gaps):
    scored = model.copy().setParams(keepCols=["row"], distanceCol="d", nearest=2).transform(blobs)
    assert scored.columns == ["row", "prediction", "d", "nearest"]
    np.testing.assert_allclose(column(scored, "d"), gaps.min(axis=1))
    np.testing.assert_array_equal(column(scored, "nearest"), gaps.argsort(axis=1)[:, :2])


def test_more_nearest_clusters_than_there_are(model, blobs):
    with pytest.raises(KMeansError, match="4 nearest clusters of a model that has 3"):
        model.copy().setNearest(4).transform(blobs)


def test_outlier_scores_go_by_the_cluster_or_by_all_rows(frame_of):
    spread = np.linspace(-1, 1, 1000)
    frame = frame_of(features=np.concatenate([spread, 100 + 10 * spread]))
    model = KMeans(outlierCol="odd", outlierQuantile=0.9).fit(frame)
    probes = frame_of(features=[1.8, 101.8])
    assert column(model.transform(probes), "odd") == pytest.approx([2, 0.2], rel=0.01)
    overall = model.setOutlierScope("overall").transform(probes)
    assert column(overall, "odd") == pytest.approx([1.8 / 8] * 2, rel=0.01)


@pytest.mark.spark35
def test_preparations_apply_again_in_scoring_and_centers_keep_their_units(frame_of, distributed):
    frame = frame_of(a=[0, 99, None], b=[-1.0, 1, 3], constant=[0.1] * 3)
    steps = {"fill": "mean", "logCols": ["a"], "standardize": True}
    model = KMeans(k=1, featuresCols=["*"], distributed=distributed, **steps).fit(frame)

    np.testing.assert_allclose(model.clusterCenters(), [[9, 1, 0.1]])  # ln(1+9) is halfway
    assert model.summary.trainingCost == pytest.approx(6)  # 3 rows, 2 unit variances
    shuffled = frame_of(constant=[0.1] * 2, B=[1, 3], a=[None, 99])
    distances = column(model.setDistanceCol("d").transform(shuffled), "d")
    assert distances == pytest.approx([0, 3**0.5])


def test_restarts_keep_the_lowest_cost(blobs):
    summary = KMeans(k=5, initMode="random", restarts=4).fit(blobs).summary
    assert len(set(summary.restartCosts)) == 4
    assert summary.trainingCost == min(summary.restartCosts) == summary.costHistory[-1]


def test_a_sample_and_a_holdout_leave_rows_out_of_the_fit(spark):
    frame = spark.range(10_000).withColumnRenamed("id", "features")
    summary = KMeans(sample=0.2, holdout=0.5).fit(frame).summary
    assert sum(summary.clusterSizes) == pytest.approx(1000, rel=0.1)
    assert summary.predictions.count() == 10_000


def test_an_id_column_gives_one_model_under_any_row_order(blobs):
    estimator = KMeans(k=7, idCol="row", sample=0.9, oversampling=1, localSearch=False)
    shuffled = blobs.repartition(2).sortWithinPartitions(F.desc("x1"))
    one, other = (estimator.fit(frame).clusterCenters() for frame in (blobs, shuffled))
    np.testing.assert_allclose(one, other, rtol=1e-9)


def test_seeding_uses_weights(frame_of):
    frame = frame_of(features=np.arange(200), w=np.isin(np.arange(200), [3, 4]) * 1.0)
    for init in "k-means||", "k-means++", "random":
        model = KMeans(weightCol="w", initMode=init, maxIter=0).fit(frame)
        assert sorted(np.ravel(model.clusterCenters())) == [3, 4], init


def test_seeding_uses_cosine(frame_of):
    frame = frame_of(features=[[1, 0], [1e3, 0], [1e6, 0], [0, 1e-3]])
    model = KMeans(distanceMeasure="cosine", maxIter=0).fit(frame)
    assert sorted(map(list, model.clusterCenters())) == [[0, 1], [1, 0]]
