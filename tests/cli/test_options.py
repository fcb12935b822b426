"""The flags do what the estimator's params do."""

import numpy as np
import pytest

from kmeans_parallel import KMeans, KMeansModel, load_quantizer


@pytest.fixture
def rows(shell):
    rng = np.random.default_rng(0)
    x0, x1, x2, w = rng.lognormal(size=(4, 400))
    x1[::50] = np.nan
    shell.put(id=np.arange(400), x0=x0, x1=x1, x2=x2, w=w)
    return np.stack([x0, x1], axis=1)


@pytest.mark.parametrize(
    ("flags", "params"),
    [
        (
            "--fill mean --log x0 --standardize --weight-col w --id-col id --restarts 2 --seed 7 "
            "--sample 0.8 --holdout 0.1 --rounds 2 --oversampling 3 --no-local-search --tol 0.1",
            {"fill": "mean", "logCols": ["x0"], "standardize": True, "weightCol": "w"}
            | {"idCol": "id", "restarts": 2, "seed": 7, "sample": 0.8, "holdout": 0.1}
            | {"initSteps": 2, "oversampling": 3, "localSearch": False, "tol": 0.1},
        ),
        (
            "--bad-rows skip --distance-measure cosine --init k-means++",
            {"badRows": "skip", "distanceMeasure": "cosine", "initMode": "k-means++"},
        ),
        (
            "--fill -1e-3 --initial-centers '-1,0;1,1;5,0' --max-iter 1 --distributed "
            "--partitions 1",
            {"fill": -1e-3, "initialCenters": [[-1, 0], [1, 1], [5, 0]], "maxIter": 1}
            | {"distributed": True, "partitions": 1},
        ),
    ],
    ids=["prepared", "cosine", "started"],
)
def test_a_fit_gives_the_estimators_model(spark, shell, rows, flags, params):
    result = shell.run(f"fit --features x* --exclude x2 --k 3 {flags}")
    estimator = KMeans(featuresCols=["x*"], excludeCols=["x2"], k=3, **params)
    model = estimator.fit(spark.read.parquet(str(shell.lake)))
    published = KMeansModel.load(str(shell.model))

    np.testing.assert_allclose(published.clusterCenters(), model.clusterCenters(), rtol=1e-9)
    assert result["cost"] == pytest.approx(model.summary.trainingCost)
    assert {name: published.getOrDefault(name) for name in params} == params


def test_predict_gives_the_quantizers_scores(shell, rows):
    shell.run("fit --features x0,x1 --k 3 --fill mean --log x* --standardize")
    shell.run(
        "predict --keep id --nearest 2 --nearest-col cells --outlier-col odd "
        "--outlier-quantile 0.9 --outlier-scope overall"
    )
    model, found = load_quantizer(shell.model), shell.labelled()

    assert list(found) == ["id", "prediction", "distance", "cells", "odd"]
    assert found["cells"] == model.nearest(rows, 2)[0].tolist()
    assert found["distance"] == pytest.approx(model.distances(rows))
    assert found["odd"] == pytest.approx(model.outlier_scores(rows, 0.9, "overall"))
    assert np.mean(np.array(found["odd"]) > 1) == pytest.approx(0.1, abs=0.01)


def test_the_only_array_column_is_the_default_and_never_an_id(shell):
    shell.put(id=[0, 1000], label=[5, 6], embedding=[[0.0, 0.0], [2.0, 0.0]])
    result = shell.run("fit --k 1")
    assert (result["features"], result["cost"]) == (["embedding"], 2)
