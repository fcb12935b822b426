"""Files as lakes have them must just work."""

from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kmeans_parallel import load_quantizer


def mean_found(shell, *flags):
    shell.run("fit --k 1", *flags)
    return load_quantizer(shell.model).centers[0].tolist()


@pytest.mark.spark35
def test_every_kind_of_number(shell):
    shell.put(
        "lake/month=7/a.parquet",
        tiny=np.int8([-128, 0]),
        byte=np.uint8([255, 1]),
        word=np.uint32([2**32 - 1, 1]),
        huge=np.uint64([2**64 - 1, 2**63]),
        money=[Decimal("1.25"), Decimal("2.25")],
        flag=[True, False],
        s=[{"a": 1, "inner": {"b": 5.0}}, {"a": 3, "inner": {"b": 7.0}}],
    )
    expected = [-64, 128, 2**31, 1.5 * 2**63, 1.75, 0.5, 2, 6, 7]
    assert mean_found(shell, "--features", "*,month") == expected
    shell.run("predict")
    assert shell.labelled()["distance"] == pytest.approx([2**62] * 2)


@pytest.mark.spark35
def test_awkward_names_in_any_letter_case(shell):
    names = ["Annual Income (k$)", "a.b", "x[0]", "back`tick", "Größe é", "one, two", "star*"]
    shell.put(x0=[9, 9], **{name: [n, n + 2] for n, name in enumerate(names)})
    typed = ["annual income (K$),A.B,X[0]", "BACK`TICK,größe e\u0301", "One, Two", "star*"]
    assert mean_found(shell, "--features", *typed) == [1, 2, 3, 4, 5, 6, 7]
    shell.run("predict --prediction-col", "the `cluster`.id")
    assert list(shell.labelled()) == ["x0", *names, "the `cluster`.id", "distance"]


def test_reordered_columns_empty_files_and_markers(shell):
    shell.put("lake/day=1/a.parquet", x=[0.0], y=[10.0], constant=[3])
    shell.put("lake/day=2/a.parquet", constant=[3], y=[30.0], x=[2.0])
    shell.put("lake/day=3/a.parquet", x=pa.array([], pa.float64()))
    (shell.lake / "day=4").mkdir()
    for name in "_SUCCESS", "day=1/._SUCCESS.crc", "day=2/empty.parquet":
        (shell.lake / name).touch()
    assert mean_found(shell, "--features", "x,y,constant", "--standardize") == [1, 20, 3]

    other = shell.put("other/a.parquet", constant=[3], Y=[60], x=[4])
    shell.run("predict --features * --input", other)
    assert shell.labelled()["distance"] == [5]


@pytest.mark.spark35
def test_an_unrelated_column_that_spark_cannot_read(shell):
    file = shell.put(id=[1, 2], x=[0, 2], seen=pa.array([1, 2], pa.time64("ns")))
    assert mean_found(shell, "--features", "x") == [1]
    assert shell.run("evaluate")["cost"] == 2
    message = shell.refusal("predict")
    assert "'seen'" in message and file.name in message and "--keep" in message
    shell.run("predict --keep id")
    assert shell.labelled() == {"id": [1, 2], "prediction": [0, 0], "distance": [1, 1]}


@pytest.mark.spark35
def test_predict_leaves_the_other_columns_alone(shell):
    file = shell.put(
        x=[0, 2],
        big=[2**63 - 1, None],
        money=[Decimal("12345678901234567890.12"), None],
        day=[date(1, 1, 1), date(9999, 12, 31)],
        instant=[datetime(1, 1, 2, tzinfo=UTC), datetime(9999, 12, 30, tzinfo=UTC)],
        local=[datetime(2027, 3, 28, 2, 30), None],
        nested=[{"raw": b"\xff", "texts": ["é", None]}, None],
    )
    shell.run("fit --features x --k 1")
    shell.run("predict")
    assert pq.read_table(shell.output).drop(["prediction", "distance"]) == pq.read_table(file)
