"""We read a table's live rows or refuse, however the table is reached."""

import pyarrow as pa
import pytest

from kmeans_parallel.errors import KMeansError
from kmeans_parallel.lake.input.opening import open_source
from kmeans_parallel.options.jobs import InputOptions

FIT = "fit --features x --k 1"
ROWS = pa.table({"x": range(6), "day": [1, 1, 1, 2, 2, 2]})


def test_a_delta_table_is_refused_by_any_path(spark, shell, request):
    deltalake, root = pytest.importorskip("deltalake"), shell.lake / "events"
    deltalake.write_deltalake(root, ROWS, partition_by=["day"])
    deltalake.DeltaTable(root).delete("x >= 4")
    shell.put("lake/other/a.parquet", x=[1])
    (shell.folder / "link").symlink_to(root / "day=2")
    file = next(root.glob("day=2/*"))
    for path in (
        root,
        file.parent,
        file,
        shell.lake,
        root / "*",
        f"{shell.lake}/*/*/*",
        shell.folder / "link",
    ):
        message = shell.refusal(FIT, "--input", path)
        assert f"{root} is a table in the Delta Lake format" in message
        assert ("io.delta:delta-spark_" if path == root else "--table") in message
    with pytest.raises(KMeansError, match="Delta Lake"):
        open_source(spark, InputOptions(table=f"parquet.`{root}`"))
    assert shell.run(FIT, "--input", shell.lake / "other")["rows"] == 1


def test_a_delta_table_that_is_one_partition_of_a_lake(shell):
    pytest.importorskip("deltalake").write_deltalake(shell.lake / "region=eu", ROWS)
    shell.put("lake/region=us/a.parquet", x=[1])
    assert "Delta Lake" in shell.refusal(FIT)
    assert shell.run(FIT, "--where", "region = 'us'")["rows"] == 1


def test_an_iceberg_table_is_refused(shell):
    catalogs = pytest.importorskip("pyiceberg.catalog.sql")
    catalog = catalogs.SqlCatalog("c", uri="sqlite:///:memory:", warehouse=shell.lake.as_uri())
    catalog.create_namespace("db")
    table = catalog.create_table("db.events", ROWS.schema)
    table.append(ROWS)
    table.delete("x >= 4")
    for path in shell.lake, table.location(), f"{table.location()}/data":
        assert "Iceberg format" in shell.refusal(FIT, "--input", path)


@pytest.mark.parametrize(
    ("marker", "name"),
    [
        (".hoodie/hoodie.properties", "Hudi"),
        ("snapshot/snapshot-1", "Paimon"),
        ("delta_0000002_0000002_0000/bucket_0", "Hive ACID"),
    ],
)
def test_other_formats_are_known_by_their_folders(shell, marker, name):
    shell.put(x=[0])
    shell.plant(f"lake/{marker}")
    assert name in shell.refusal(FIT)


def test_a_folder_that_is_only_called_metadata_marks_no_table(shell):
    shell.put(x=[0])
    shell.plant("metadata/notes.json")
    assert shell.run(FIT)["rows"] == 1


@pytest.mark.spark35
def test_a_streaming_sink_gives_its_committed_files(spark, shell):
    source = shell.put("source/a.parquet", **ROWS.to_pydict()).parent
    writer = spark.readStream.schema("x long, day long").parquet(str(source)).writeStream
    writer = writer.partitionBy("day").option("checkpointLocation", str(shell.folder / "state"))
    writer.trigger(availableNow=True).start(str(shell.lake / "sink")).awaitTermination()
    sink = shell.lake / "sink"
    shell.put("lake/sink/day=2/uncommitted.parquet", x=[99])

    for rows, *flags in (
        (6, sink),
        (6, sink, "--where", "day >= 1"),
        (3, sink / "day=2"),
        (6, f"{sink}/*/*.parquet"),
        (12, sink, source),
    ):
        assert shell.run(FIT, "--input", *flags)["rows"] == rows
    shell.run("predict --input", sink, "--where", "day >= 1")
    assert sorted(shell.labelled()["x"]) == list(range(6))
    assert "Structured Streaming" in shell.refusal(FIT)
