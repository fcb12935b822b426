from datetime import date
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from py4j.protocol import Py4JJavaError
from pyspark.ml.linalg import Vectors, VectorUDT

from kmeans_parallel.errors import KMeansError
from kmeans_parallel.lake.input.opening import explain_read_failure, open_source
from kmeans_parallel.options.jobs import InputOptions
from kmeans_parallel.spark.input.identity import IDENTITY


def put(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def read(spark, *inputs, where=None):
    source = open_source(spark, InputOptions(input=list(map(str, inputs)), where=where))
    assert source.frame.columns  # which reads the footers
    return source


def values(source, column="x"):
    return sorted((row[column] for row in source.frame.collect()), key=str)


@pytest.fixture
def lake(tmp_path):
    root = tmp_path / "lake é 100%"
    for day in (1, 2, 3):
        put(root / f"day=2027-01-0{day}/a.parquet", x=[day, 10 * day])
    (root / "_SUCCESS").touch()
    put(root / "_temporary/a.parquet", x=[99])
    return root


def test_overlapping_paths_and_globs_read_each_file_once(spark, lake):
    one_day = lake / "day=2027-01-01"
    source = read(spark, one_day, one_day / "a.parquet", f"{lake}/*/a.parquet", f"file:{one_day}/")
    assert values(source) == [1, 10, 2, 20, 3, 30]
    assert source.frame.select("_metadata.row_index").count() == 6


def test_one_partition_keeps_its_column(spark, lake):
    source = read(spark, lake / "day=2027-01-02", where="x > 2")
    assert [row.asDict() for row in source.frame.drop(IDENTITY).collect()] == [
        {"x": 20, "day": date(2027, 1, 2)}
    ]
    assert source.partitions.names == ["day"]
    assert source.frame.select("_metadata.row_index").first()[0] == 1


def test_brackets_in_a_name_are_not_a_glob(spark, tmp_path):
    put(tmp_path / "a[1]/k=1/f.parquet", x=[1])
    put(tmp_path / "a1/k=1/f.parquet", x=[2])
    assert values(read(spark, tmp_path / "a[1]", where="k = 1")) == [1]


def test_a_partition_filter_opens_no_other_partitions_files(spark, lake):
    (lake / "day=2027-01-01/a.parquet").write_bytes(b"not Parquet")
    source = read(spark, lake, where="DAY >= '2027-01-03'")
    assert (values(source), source.row_where) == ([3, 30], None)


@pytest.mark.parametrize("where", ["length > 5", "rand(1) < 2 and path = 'a'"])
def test_a_filter_on_rows_is_never_applied_to_files(spark, tmp_path, where):
    put(tmp_path / "path=a/f.parquet", x=[1], length=[6])
    source = read(spark, tmp_path, where=where)
    assert (values(source), source.row_where) == ([1], where)


def test_files_that_arrive_later_are_not_read(spark, lake):
    source = read(spark, lake)
    put(lake / "day=2027-01-01/late.parquet", x=[7])
    put(lake / "day=2027-01-04/late.parquet", x=[8])
    assert (source.frame.count(), len(source.files)) == (6, 3)


def test_several_tables_are_joined_by_column_name(spark, tmp_path):
    put(tmp_path / "a/day=1/f.parquet", x=[1], y=[0.5])
    put(tmp_path / "a/day=2/f.parquet", z=["new"], x=[2])
    put(tmp_path / "b/day=1/f.parquet", y=[1.5], x=[3])
    source = read(spark, tmp_path / "a", tmp_path / "b")
    rows = source.frame.select("x", "y", "z", "day").collect()
    assert sorted(map(tuple, rows)) == [(1, 0.5, None, 1), (2, None, "new", 2), (3, 1.5, None, 1)]


@pytest.mark.parametrize("paths", [("f", "2027/01/f"), ("day=1/f", "day=1/batch/f")])
def test_nested_folders_are_read(spark, tmp_path, paths):
    for number, path in enumerate(paths):
        put(tmp_path / path, x=[number])
    assert values(read(spark, tmp_path)) == [0, 1]


@pytest.mark.parametrize("stray", ["stray", "extra/stray", "hour=1/stray", "copy/day=1/stray"])
def test_a_file_outside_the_partitioning_is_named(spark, lake, stray):
    put(lake / stray, x=[0])
    with pytest.raises(KMeansError, match=f"not partitioned as one table.*{stray}"):
        read(spark, lake)


@pytest.mark.parametrize(
    ("path", "where", "message"),
    [
        ("missing", None, "missing does not exist"),
        ("day=2030*", None, r"day=2030\* does not exist"),
        ("empty", None, "no data files in .*empty"),
        ("", "day > '2030-01-01'", "no rows in .* where day > '2030-01-01'"),
        ("", "dya = 1", "'dya = 1' cannot be used.*`day`"),
        ("", "x >", "'x >' cannot be used"),
    ],
)
def test_a_wrong_path_or_filter_is_named_in_one_line(spark, lake, path, where, message):
    (lake / "empty").mkdir()
    with pytest.raises(KMeansError, match=message) as refusal:
        read(spark, lake / path, where=where)
    assert "\n" not in str(refusal.value)


def test_a_truncated_file_is_named(spark, lake):
    broken = lake / "day=2027-01-02/a.parquet"
    broken.write_bytes(broken.read_bytes()[:-20])
    with pytest.raises(KMeansError, match=f"{broken} is truncated"):
        read(spark, lake)


def test_empty_files_are_passed_over(spark, lake):
    (lake / "day=2027-01-01/nothing.parquet").touch()
    put(lake / "day=2027-01-02/no rows.parquet", x=pa.array([], pa.string()))
    assert values(read(spark, lake)) == [1, 10, 2, 20, 3, 30]


def test_columns_that_cannot_be_read_are_left_out_and_explained(spark, tmp_path):
    nanos = pa.array([1], pa.time64("ns"))
    put(tmp_path / "old.parquet", x=[1], mixed=["1"], seen=nanos, s=[{"a": 1}])
    put(tmp_path / "new.parquet", x=[2], mixed=[0.5], s=[{"a": 2, "b": 3}])
    vectors = spark.createDataFrame([(3, Vectors.dense(1.0))], ["x", "v"])
    vectors.coalesce(1).write.parquet(str(tmp_path / "vectors"))
    source = read(spark, tmp_path)
    assert values(source) == [1, 2, 3]
    assert sorted(source.frame.drop(IDENTITY).columns) == ["s", "v", "x"]
    assert source.frame.schema["v"].dataType == VectorUDT()
    assert source.frame.schema["s"].dataType.names == ["a", "b"]
    assert all(each in source.schema.unreadable["seen"] for each in ("time64[ns]", "old.parquet"))
    assert all(each in source.schema.unreadable["mixed"] for each in ("double", "old.", "new."))
    with pytest.raises(KMeansError, match="cannot read column 'seen'"):
        read(spark, tmp_path, where="seen is null")


def test_a_file_that_fails_during_the_scan_is_named(spark, lake):
    source = read(spark, lake)
    gone = lake / "day=2027-01-02/a.parquet"
    gone.unlink()
    with pytest.raises(Exception, match=r"a\.parquet") as failure:
        source.frame.collect()
    assert f"Cannot read file:{gone}: " in str(explain_read_failure(failure.value))
    assert explain_read_failure(ValueError("out of memory")) is None


def test_a_catalog_table(spark):
    name = f"events_{uuid4().hex}"
    spark.range(4).selectExpr("id as x", "id % 2 as day").write.partitionBy("day").saveAsTable(name)
    source = open_source(spark, InputOptions(table=name, where="day = 1"))
    assert (values(source), source.partitions.names) == ([1, 3], ["day"])
    assert {file.partition for file in source.files} == {"day=1"}
    with pytest.raises(KMeansError, match="Cannot read table no_such_table"):
        open_source(spark, InputOptions(table="no_such_table"))


def test_files_of_other_writers_give_pyarrows_rows_or_a_reason(spark, public_data):
    paths = sorted((public_data / "parquet-testing").glob("*.parquet"))
    assert paths
    for path in paths:
        expected = pq.read_table(path)
        try:
            source = read(spark, path)
        except KMeansError as refusal:
            assert "Spark cannot read column" in str(refusal), path.name
            continue
        assert {*source.frame.drop(IDENTITY).columns, *source.schema.unreadable} == set(
            expected.column_names
        )
        # Spark gives timestamps in the session's zone.
        names = [
            name for name, kind in source.frame.drop(IDENTITY).dtypes if "timestamp" not in kind
        ]
        try:
            found = [row.asDict(recursive=True) for row in source.frame.select(names).collect()]
        except Py4JJavaError as failure:
            assert f"{path.name}: Spark's fast reader" in str(explain_read_failure(failure))
        else:
            wanted = expected.select(names)
            table = pa.Table.from_pylist(found, wanted.schema)
            np.testing.assert_equal(table.to_pylist(), wanted.to_pylist(), path.name)


@pytest.mark.spark35
@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("year = 2027 and day = 2 and x > 0", [2]),
        ("year + day = 2028", [1]),
        ("user = 'me' and year > 2026", [1, 2]),
    ],
)
def test_each_term_of_a_filter_prunes_what_it_can(spark, tmp_path, where, expected):
    for day in 1, 2:
        put(tmp_path / f"year=2027/day={day}/a.parquet", x=[day], user=["me"])
    (unlisted := tmp_path / "year=1999/day=1").mkdir(parents=True)
    (unlisted / "a.parquet").write_bytes(b"not Parquet")
    assert values(read(spark, tmp_path, where=where)) == expected


def test_pruning_keeps_the_type_that_all_the_folders_give(spark, tmp_path):
    for name in "01", "x":
        put(tmp_path / f"code={name}/a.parquet", x=[1])
    assert values(read(spark, tmp_path, where="code = '01'"), "code") == ["01"]


def test_a_file_that_is_named_like_a_partition_is_not_pruned(spark, tmp_path):
    for day in "ab":
        put(tmp_path / f"day={day}.parquet", x=[day], day=[day])
    assert values(read(spark, tmp_path, where="day <= 'b'")) == ["a", "b"]
