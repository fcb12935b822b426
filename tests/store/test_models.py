"""Saved models score arrays with no Spark, and those of format version 1 stay readable."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from kmeans_parallel import KMeansError, KMeansModel, load_quantizer
from kmeans_parallel.core.model.quantizer import Quantizer
from kmeans_parallel.core.nearest.codebook import Codebook
from kmeans_parallel.spark.filesystem import HadoopFiles
from kmeans_parallel.store.versions import VersionStore

# Never write this store again: it stands for those that users have. Its rows were (a, b) =
# (0, 0), (0, 2), (99, 10), (99, 12), fitted with k=1 and then with k=2, both times with
# --fill mean --log a --standardize.
STORE = Path(__file__).with_name("store_v1")
ROWS = np.array([[0, 0], [0, 2], [99, 10], [99, 12]])
B_DEVIATION = 26**0.5


@pytest.fixture(scope="module")
def model():
    quantizer = load_quantizer(STORE)
    return quantizer.reordered(quantizer.centers[:, 0].argsort())


def test_scoring_imports_no_spark():
    script = (
        "import sys, kmeans_parallel\n"
        f"model = kmeans_parallel.load_quantizer({str(STORE)!r})\n"
        "print(model.decode(model.encode([[90, 9]])).round().tolist(), 'pyspark' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed == "[[99.0, 11.0]] False\n"


def test_format_version_1_keeps_its_centers_preparation_and_statistics(model):
    np.testing.assert_allclose(model.centers, [[0, 1], [99, 11]], atol=1e-12)
    assert (model.features, model.shape) == (("a", "b"), "columns")
    assert model.preparation.fill == pytest.approx([9, 6])
    assert model.distances(ROWS) == pytest.approx([1 / B_DEVIATION] * 4)
    assert model.outlier_scores([[0, 4]]) == pytest.approx([3], rel=0.01)
    assert model.stats.sizes.tolist() == model.stats.weights.tolist() == [2, 2]
    assert model.stats.costs == pytest.approx([2 / 26] * 2)


@pytest.mark.spark35
def test_format_version_1_keeps_its_history_and_params(spark):
    first, second = VersionStore(HadoopFiles(spark), str(STORE)).history()
    assert [(each.record["k"], each.current) for each in (first, second)] == [(1, 0), (2, 1)]
    pinned = KMeansModel.load(str(STORE), first.name)
    np.testing.assert_allclose(pinned.clusterCenters(), [[9, 6]])
    assert (pinned.getFeaturesCols(), pinned.getLogCols()) == (["a", "b"], ["a"])


@pytest.mark.parametrize("left_out", [(), ("log",)], ids=["published", "held back"])
def test_saving_over_versions_is_refused(spark, tmp_path, left_out):
    store = str(shutil.copytree(STORE, tmp_path / "store", ignore=lambda *_: left_out))
    with pytest.raises(KMeansError, match="would damage them"):
        KMeansModel.load(str(STORE)).write().overwrite().save(store)
    assert len(VersionStore(HadoopFiles(spark), store).history()) == 2


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    folder = shutil.copytree(max((STORE / "versions").iterdir()), tmp_path / "model")
    record = folder / "metadata" / "part-00000"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format_version": 99}))
    with pytest.raises(KMeansError, match=r"format version 99.*Upgrade"):
        load_quantizer(folder)


@pytest.mark.parametrize(
    "rows",
    [
        ROWS.tolist(),
        ROWS.astype(np.float16),
        sparse.coo_matrix(ROWS),
        pd.DataFrame({"id": list("wxyz"), "b": ROWS[:, 1], "a": ROWS[:, 0]}),
        pd.DataFrame({"B": ROWS[:, 1], "A": ROWS[:, 0]}),
        pd.DataFrame(ROWS),
        pd.DataFrame({"b": [0, 2, pd.NA, 12], "a": ROWS[:, 0]}).astype("Int64"),
        pa.table({"b": ROWS[:, 1], "a": ROWS[:, 0]}),
        np.rec.fromarrays([ROWS[:, 1], ROWS[:, 0]], names="b,a"),
    ],
    ids=[
        "lists",
        "float16",
        "sparse",
        "pandas",
        "pandas in capitals",
        "pandas with no names",
        "NA",
        "Arrow",
        "records",
    ],
)
def test_rows_become_compact_codes(model, rows):
    codes = model.encode(rows)
    assert (codes.tolist(), codes.dtype) == ([0, 0, 1, 1], np.uint8)


def test_a_list_column_is_found_by_the_models_name():
    model = Quantizer(Codebook(np.array([[0.0, 0], [9, 9]])), features=("embedding",))
    columns = {"id": [1, 2], "embedding": [[8, 8], [1, 0]]}
    for rows in pd.DataFrame(columns), pa.table(columns), pd.Series(columns["embedding"]):
        assert model.predict(rows).tolist() == [1, 0]
    with pytest.raises(KMeansError, match="1 of the rows have a NaN"):
        model.predict(pd.DataFrame({"embedding": [[8, 8], None]}))


def test_no_rows_give_no_codes(model):
    assert model.decode(model.encode(ROWS[:0])).shape == (0, 2)


def test_wrong_rows_and_codes_are_refused(model):
    with pytest.raises(KMeansError, match="3 dimensions, but the model has 2"):
        model.predict([[1, 2, 3]])
    with pytest.raises(KMeansError, match=r"shape \(n, 2\)"):
        model.predict([1, 2])
    with pytest.raises(KMeansError, match="No column matches 'a'"):
        model.predict(pd.DataFrame({"b": [1], "c": [2]}))
    with pytest.raises(KMeansError, match="from 0 to 1"):
        model.decode([-1])
