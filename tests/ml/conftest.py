import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.ml.linalg import Vector, Vectors, VectorUDT
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_type
from pyspark.sql.types import StructType


def _column(values):
    """The values in Arrow, and their Spark type."""
    if isinstance(values, list) and any(isinstance(value, Vector) for value in values):
        udt = VectorUDT()
        parts = [None if value is None else udt.serialize(value) for value in values]
        return pa.array(parts, to_arrow_type(udt.sqlType())), udt
    array = pa.array(list(values) if getattr(values, "ndim", 1) == 2 else values)
    return array, from_arrow_type(array.type)


@pytest.fixture(scope="session")
def frame_of(spark, tmp_path_factory):
    """Columns as a DataFrame over Parquet, with no Spark job. `files` gives each file's rows."""

    def make(files=None, **columns):
        arrays, schema = {}, StructType()
        for name, values in columns.items():
            arrays[name], kind = _column(values)
            schema.add(name, kind)
        table, folder, start = pa.table(arrays), tmp_path_factory.mktemp("frame"), 0
        for number, rows in enumerate(files or [len(table)]):
            pq.write_table(table.slice(start, rows), folder / f"{number:03}.parquet")
            start += rows
        return spark.read.schema(schema).parquet(str(folder))

    return make


@pytest.fixture(scope="session")
def points():
    """(120, 3): three far-apart blobs in three directions, their rows taking turns."""
    centers = np.array([[30.0, 2, 1], [3, 40, -5], [-2, 4, 50]])
    return np.tile(centers, (40, 1)) + np.random.default_rng(0).normal(size=(120, 3))


@pytest.fixture(scope="session")
def blobs(frame_of, points):
    """`points` in each form that features take, with a row number and weights."""
    return frame_of(
        row=np.arange(120),
        w=np.arange(120) % 7 + 0.5,
        features=[Vectors.dense(point) for point in points],
        array=points,
        **{f"x{position}": values for position, values in enumerate(points.T)},
    )


@pytest.fixture(params=[False, True], ids=["driver", "executors"])
def distributed(request):
    return request.param


@pytest.fixture
def setting(spark):
    """Changes a setting of the session until the test ends."""
    changed = []

    def change(name, value):
        changed.append(name)
        spark.conf.set(name, value)

    yield change
    for name in changed:
        spark.conf.unset(name)
