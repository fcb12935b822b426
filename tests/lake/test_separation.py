"""We delete or replace only what we wrote, and write nothing where it spoils something else."""

import json
from pathlib import Path

import pytest

from kmeans_parallel import KMeans, KMeansError, KMeansModel
from kmeans_parallel.cli.main import main

FIT = "fit --features x --k 2"


@pytest.fixture
def shell(shell, monkeypatch):
    shell.put("lake/day=1/a.parquet", x=[0, 1, 10, 11])
    shell.run(FIT)
    (shell.folder / "current").symlink_to("lake")
    return shell


def at(shell, line):
    return line.replace("~", f"{shell.folder}/")


def test_a_fit_leaves_other_peoples_checkpoints(shell):
    names = "run1/epoch9.pt", "last.ckpt", f"{'a' * 24}/notes.txt"
    theirs = [shell.plant(f"model/checkpoints/{name}") for name in names]
    shell.run(FIT, "--distributed", "--max-iter", 1, "--rounds", 1)
    assert {each for each in shell.model.glob("checkpoints/**/*") if each.is_file()} == set(theirs)


@pytest.mark.parametrize(
    "line",
    [
        f"{FIT} --model ~lake/model",
        f"{FIT} --input ~lake/day=1 --model ~lake/model",
        f"{FIT} --input ~lake/day=1/a.parquet --model ~lake/model",
        f"{FIT} --input ~lake/* --model ~lake/model",
        f"{FIT} --input ~{{lake,more}} --model ~more/model",
        f"{FIT} --outcome-file ~lake/out.json",
        f"{FIT} --outcome-file ~current/out.json",
        f"{FIT} --outcome-file ~model/out.json",
        f"{FIT} --outcome-file ~same --report ~same",
        f"{FIT} --report ~model/report.html",
        f"{FIT} --model ~model/versions/inner",
        "evaluate --report ~lake/day=1/report.html",
        "predict --input ~current --output ~lake/labelled",
        "predict --output ~current/labelled",
        "predict --output ~",
        "predict --output ~model/labelled",
        "predict --outcome-file ~labelled/out.json",
    ],
)
def test_paths_that_overlap_are_refused(shell, line):
    assert "overlaps the" in shell.refusal(at(shell, line))


def test_a_mistake_in_the_flags_is_not_reported_into_the_lake(shell):
    assert (
        "--misspelt"
        in shell.outcome(at(shell, f"{FIT} --misspelt --outcome-file ~lake/o"))["error"]
    )
    assert not (shell.lake / "o").exists()


def test_a_tables_folder_counts_as_input(spark, shell, request):
    spark.sql(
        f"create table apart (x long, day int) using parquet "
        f"partitioned by (day) location '{shell.lake}'"
    )
    request.addfinalizer(lambda: spark.sql("drop table apart"))
    spark.catalog.recoverPartitions("apart")
    flags = "--table", "apart", "--model", str(shell.model), "--output", str(shell.lake / "out")
    assert main(["predict", *flags]) == 2
    assert not (shell.lake / "out").exists()


def test_a_mount_is_followed(shell, viewfs_root):
    (viewfs_root / shell.folder.name).symlink_to(shell.lake)
    output = f"viewfs://lake/data/{shell.folder.name}/labelled"
    assert "overlaps the input" in shell.refusal("predict --output", output)


@pytest.mark.parametrize(
    "flags",
    [
        "--outcome-file ~model/reports/out.json --report ~model/reports/report.html",
        "--outcome-file ~lake/_out.json",
        "--outcome-file ~runs/2027-01-04T02:00:00.json",
        "--input ~lake/*/*.parquet --model ~lake-model",
    ],
)
def test_paths_that_are_apart_are_written_again_and_again(shell, flags):
    for _ in range(2):
        result = shell.run(at(shell, f"{FIT} {flags}"))
    if flags.startswith("--outcome-file"):
        assert json.loads(Path(at(shell, flags.split()[1])).read_text()) == result


def test_an_output_that_became_a_delta_table_is_refused(shell):
    deltalake = pytest.importorskip("deltalake")
    shell.run("predict")
    by_day = deltalake.Schema([deltalake.Field("day", "integer")])
    deltalake.convert_to_deltalake(shell.output, partition_by=by_day, partition_strategy="hive")
    assert "Delta Lake" in shell.refusal("predict")
    assert "Delta Lake" in shell.refusal("predict --output", shell.output / "inside")


@pytest.mark.spark35
@pytest.mark.parametrize("what", ["model", "estimator"])
def test_a_save_replaces_nothing_but_an_earlier_save(shell, what):
    saved = KMeansModel.load(str(shell.model)) if what == "model" else KMeans()
    [version] = (shell.model / "versions").iterdir()
    for _ in range(2):
        saved.write().overwrite().save(str(shell.folder / "saved"))
    shell.plant("saved/data/notes.txt")
    shell.plant("theirs/data/part-00000.parquet")
    before = shell._files()
    for path in (
        version,
        version / "data",
        shell.model / "new",
        shell.folder,
        "lake",
        "saved",
        "theirs",
    ):
        with pytest.raises(KMeansError, match="another path"):
            saved.write().overwrite().save(str(shell.folder / path))
    assert shell._files() == before
