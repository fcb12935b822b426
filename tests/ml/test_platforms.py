"""The caller's session, its settings and caches, and executors that lack the package."""

import sys
import sysconfig
from pathlib import Path
from urllib.parse import urlparse

import pytest
from pyspark.errors import PythonException

from kmeans_parallel import KMeans, KMeansError, KMeansModel

pytestmark = pytest.mark.spark35


@pytest.mark.parametrize("ansi", ["true", "false"])
def test_either_ansi_mode_works_and_no_setting_changes(spark, frame_of, setting, ansi, tmp_path):
    def settings():
        return dict(spark.sql("SET").collect()), spark.sparkContext.getConf().getAll()

    setting("spark.sql.ansi.enabled", ansi)
    before = settings()
    frame = frame_of(features=[None, [0, None], [1, 1], *[[2**62, 2]] * 20], id=range(23))
    params = {"seed": -(2**63), "sample": 0.999, "idCol": "id", "fill": 0, "standardize": True}
    KMeans(**params).fit(frame).save(str(tmp_path / "model"))
    model = KMeansModel.load(str(tmp_path / "model"))

    for each in model, model.toMLlib():
        labels = [row.prediction for row in each.transform(frame).collect()]
        assert labels in ([0] * 3 + [1] * 20, [1] * 3 + [0] * 20)
    assert settings() == before


def test_a_cached_input_is_read_from_its_cache_and_stays_cached(spark, frame_of, distributed):
    def persisted():
        return set(spark.sparkContext._jsc.getPersistentRDDs())

    frame = frame_of(features=[0, 2, 10, 12])
    estimator = KMeans(distributed=distributed, initialCenters=[[0], [10]])
    estimator.fit(frame)  # a fit before the cache() must not leave a plan that ignores it
    files = [Path(urlparse(uri).path) for uri in frame.select("*").inputFiles()]
    frame.cache().count()
    before = persisted()
    for file in files:
        file.unlink()

    assert estimator.fit(frame).summary.trainingCost == 4
    assert persisted() == before
    assert len(frame.collect()) == 4
    frame.unpersist()


def test_executors_without_the_package_get_one_message(spark, blobs, tmp_path, monkeypatch):
    model = KMeans().fit(blobs)
    # With -S, Python has the libraries but does not follow the editable install to the checkout.
    python = tmp_path / "python"
    libraries = sysconfig.get_path("purelib")
    python.write_text(
        f'#!/bin/sh\ncd /\nPYTHONPATH="{libraries}" exec "{sys.executable}" -S "$@"\n'
    )
    python.chmod(0o755)
    monkeypatch.setattr(spark.sparkContext, "pythonExec", str(python))

    message = "The executors' Python cannot import kmeans_parallel. Install kmeans-parallel on"
    with pytest.raises(KMeansError, match=f"^{message}[^\n]*$"):
        KMeans(distributed=True).fit(blobs)
    with pytest.raises(PythonException, match=message):
        model.transform(blobs).collect()
