"""evaluate, sweep and --report on Spark: through the command line, and from Python."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.ml.evaluation import ClusteringEvaluator
from pyspark.ml.linalg import Vectors
from pytest import approx

from kmeans_parallel import KMeans, KMeansError, html_report, load_quantizer
from kmeans_parallel.cli.main import main
from kmeans_parallel.spark import measuring

TRUTH = np.arange(800) % 4
ROWS = 12.0 * np.eye(4)[TRUTH, :3] + np.random.default_rng(0).normal(size=(800, 3))


@pytest.fixture
def run(spark, tmp_path, capsys):
    """Runs a command on a lake of four clusters. Gives its JSON, or its status and its text."""
    kinds = [None if row < 8 else f"kind {each}" for row, each in enumerate(TRUTH)]
    (tmp_path / "lake").mkdir()
    table = pa.table({**{f"x{j}": ROWS[:, j] for j in range(3)}, "kind": kinds})
    pq.write_table(table, tmp_path / "lake" / "rows.parquet")
    (tmp_path / "shared.toml").write_text('features = "x*"\nk = 4\n')

    def run(command, *flags, text=False):
        paths = {"--input": "lake", "--model": "model", "--config": "shared.toml"}
        common = [f"{flag}={tmp_path / name}" for flag, name in paths.items()]
        status = main([command, *common, *map(str, flags), *["--json"] * (not text)])
        printed = capsys.readouterr().out
        return (status, printed) if text else json.loads(printed, parse_constant=pytest.fail)

    return run


@pytest.mark.spark35
def test_fit_judges_its_holdout_and_evaluate_any_rows(run, tmp_path, viewfs_root):
    report = f"viewfs://lake/data/{tmp_path.name}.html"
    fitted = run("fit", "--holdout", 0.25, "--standardize", "--distributed", "--report", report)
    held_out = fitted["evaluation"]
    assert fitted["rows"] + held_out["rows"] == 800
    assert (held_out["verdict"]["kind"], held_out["verdict"]["cross_fitted"]) == ("natural", False)
    assert "Cost by round" in (viewfs_root / f"{tmp_path.name}.html").read_text()

    found = run("evaluate", "--labels", "kind", "--report", report)
    assert (found["rows"], found["cost"]) == (800, approx(fitted["cost"] + held_out["cost"]))
    assert (found["classification_error"], found["rows_unlabelled"]) == (0, 8)
    assert sorted(found["matching"]) == [f"kind {each}" for each in range(4)]
    assert found["verdict"]["cross_fitted"]
    assert "kind 3" in (viewfs_root / f"{tmp_path.name}.html").read_text()
    assert "clusters are natural" in run("evaluate", "--unseen", text=True)[1]


def test_sweep_publishes_as_fit_does(run, tmp_path):
    first = run("fit", "--seed", 3)
    before = load_quantizer(tmp_path / "model").centers
    status, printed = run("sweep", "--k", "2..7", "--report", tmp_path / "r.html", text=True)
    assert status == 0 and "Take k=4" in printed and "Published" in printed
    assert load_quantizer(tmp_path / "model").centers == approx(before)
    assert all(part in (tmp_path / "r.html").read_text() for part in ("Choosing k", "Drift"))
    record = json.loads(max((tmp_path / "model").glob("versions/*/run.json")).read_text())
    assert (record["previous_version"], record["settings"]["k"]) == (first["version"], 4)


def test_an_undecided_sweep_publishes_nothing(run, tmp_path):
    found = run("sweep", "--k", "2..4")
    assert (found["outcome"], found["exit_status"]) == ("undecided", 3)
    assert (found["rows"], found["k"], found["converged"]) == (800, 4, True)
    assert "Nothing was published" in run("sweep", "--k", "2..4", text=True)[1]
    assert not list(tmp_path.glob("model/versions/*"))


@pytest.mark.parametrize("path", ["shared.toml", "lake", "lake/r.html", "model/r.html"])
def test_a_report_harms_no_other_file(run, tmp_path, path):
    before = {each: each.is_file() and each.read_bytes() for each in tmp_path.rglob("*")}
    assert run("fit", "--report", tmp_path / path)["outcome"] == "refused"
    assert {each: each.is_file() and each.read_bytes() for each in tmp_path.rglob("*")} == before


def test_a_report_that_cannot_be_written_does_not_lose_the_model(run, tmp_path):
    found = run("fit", "--report", tmp_path / "shared.toml" / "r.html")
    assert (found["outcome"], found["report"]) == ("accepted", None)
    assert "Cannot write" in found["report_error"]
    assert load_quantizer(tmp_path / "model").k == 4


@pytest.mark.parametrize("scaling", [[], ["--standardize"], ["--standardize", "--log", "*"]])
def test_the_choice_on_credit_cards_is_left_to_the_user(
    run, public_data, tmp_path, capsys, scaling
):
    cards = public_data / "cc_general.parquet"
    text = [each.name for each in pq.read_schema(cards) if "string" in str(each.type)]
    flags = ["--input", cards, "--model", tmp_path / "m", "--exclude", *text, "--fill", "mean"]
    assert main(["sweep", *map(str, flags), "--k", "2..8", *scaling]) == 3
    assert "from the shortlist" in capsys.readouterr().out


@pytest.fixture(scope="module")
def frame(spark):
    weights = np.random.default_rng(1).random(800).tolist()
    rows = zip(map(Vectors.dense, ROWS), weights, TRUTH.tolist(), strict=True)
    return spark.createDataFrame(list(rows), ["features", "w", "truth"]).coalesce(2)


@pytest.mark.spark35
def test_the_silhouette_is_clustering_evaluators(frame):
    model = KMeans(k=6, weightCol="w", distributed=True).fit(frame)
    expected = ClusteringEvaluator(weightCol="w").evaluate(model.transform(frame))
    assert model.evaluate(frame).silhouette == approx(expected)
    assert model.summary.holdout is None


@pytest.mark.spark35
def test_sweep_holdout_and_labels_of_any_type_from_python(frame, monkeypatch):
    sweep = KMeans(holdout=0.25).sweep(frame, range(2, 7))
    model = sweep.model
    assert (model.getK(), list(sweep.models)) == (4, [2, 3, 4, 5, 6])
    assert model.summary.holdout.rows + sum(model.summary.clusterSizes) == 800
    assert "Take k=4" in html_report(model.summary.holdout, sweep)

    def evaluate(label):
        return model.evaluate(frame.selectExpr("features", f"{label} as label"), "label")

    for label in "map('a', truth)", "struct(truth, 1)", "unhex(hex(truth + 200))":
        assert evaluate(label).agreement.classification_error == 0
    with pytest.raises(KMeansError, match="null in every row"):
        evaluate("cast(null as int)")
    monkeypatch.setattr(measuring, "MAX_CLASSES", 100)
    with pytest.raises(KMeansError, match="too many for classes"):
        evaluate("w")
