"""Bad input gets one short message with the cause and the way out, and changes no file."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from kmeans_parallel import load_quantizer

NAN, INF = float("nan"), float("inf")
FIT = "fit --features x --k 2"


@pytest.mark.parametrize(
    "x",
    [
        pytest.param([0, NAN, NAN], marks=pytest.mark.spark35),
        [0, None, None],
        [0, INF, -INF],
        [[0], None, None],
        [[0, 0], [None, None], [1, NAN]],
    ],
    ids=["nan", "null", "infinity", "null array", "null in an array"],
)
def test_missing_values(shell, x):
    shell.put(x=x)
    message = shell.refusal(FIT)
    assert "column 'x' is null, NaN or infinite in 2 rows" in message
    assert "--bad-rows skip" in message and "--fill" in message


@pytest.mark.parametrize("where", ["--no-distributed", "--distributed"])
def test_a_skipped_row_is_reported_and_keeps_its_place(shell, where):
    shell.put(x=[0, 1, NAN, 10, 11])
    assert shell.run(f"{FIT} --bad-rows skip", where)["rows_skipped"] == 1
    assert sorted(load_quantizer(shell.model).centers.ravel()) == [0.5, 10.5]
    assert shell.run("predict")["rows_skipped"] == 1
    assert [each is None for each in shell.labelled()["prediction"]] == [0, 0, 1, 0, 0]
    assert "'x' is null, NaN or infinite in 1 row." in shell.refusal("predict --bad-rows error")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--distance-measure cosine", "'x' gives a zero vector"),
        ("--distance-measure cosine --distributed", "'x' gives a zero vector"),
        ("--weight-col w", "weight column 'w' is negative"),
    ],
)
def test_a_zero_vector_or_a_negative_weight(shell, flags, cause):
    shell.put(x=[[0, 0], [1, 0], [0, 1]], w=[1, -1, 1])
    message = shell.refusal(f"{FIT} {flags}")
    assert cause in message and "in 1 row." in message and "--bad-rows skip" in message


@pytest.mark.parametrize("where", ["--no-distributed", "--distributed"])
def test_too_few_distinct_rows(shell, where):
    shell.put(x=[0, 0, 1, 1])
    assert "only 2 distinct rows" in shell.refusal("fit --features x --k 3", where)


@pytest.mark.spark35
def test_rows_of_other_lengths(shell):
    shell.put(x=[[0, 0], [1, 1]], long=[[0, 0, 0], [1, 1, 1]], ragged=[[0, 0], [1] * 5], one=[1, 2])
    shell.run(FIT)
    shell.run("predict")
    assert "length 5, but others have length 2" in shell.refusal("fit --features ragged --k 2")
    assert "length 3, but the model has length 2" in shell.refusal("predict --features long")
    assert "1 dimensions, but the model has 2" in shell.refusal("predict --features one")


@pytest.mark.parametrize("x", [np.arange(3), [[0], [1], [2]]], ids=["column", "array"])
def test_an_input_with_no_rows(shell, x):
    empty = shell.put("empty/a.parquet", x=pa.array(x)[:0]).parent
    shell.put("lake/day=1/a.parquet", x=x, y=[1, 2, 3])
    assert str(empty) in shell.refusal(FIT, "--input", empty)
    for where in "y > 5", "day = 2":
        assert where in shell.refusal(FIT, "--where", where)


def test_a_path_that_is_missing_or_not_parquet(shell):
    assert f"{shell.lake} does not exist" in shell.refusal(FIT)
    shell.lake.mkdir()
    assert f"no data files in {shell.lake}" in shell.refusal(FIT)
    (shell.lake / "rows.csv").write_text("x\n1\n2\n3\n4\n5\n6\n7\n")
    assert "rows.csv is not a Parquet file" in shell.refusal(FIT)


def test_a_truncated_file_among_good_ones(shell):
    _, cut, _ = (shell.put(f"lake/{name}.parquet", x=[0, 1]) for name in "abc")
    cut.write_bytes(cut.read_bytes()[:-20])
    assert f"{cut} is truncated" in shell.refusal(FIT)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--features incme", "Did you mean 'income'?"),
        ("--features income --weight-col wieght", "Did you mean 'weight'?"),
        ("--features income --log icome", "Did you mean 'income'?"),
        ("--features income --max-iters 3", "Did you mean '--max-iter'?"),
        ("--features name", "These columns can be used: 'id', 'income', 'weight', 'u', 'v'."),
        ("", "These columns can be used: 'id', 'income', 'weight', 'u', 'v'."),
        ("--features u,v", "'u' holds a whole vector"),
        ("--features income --weight-col name", "'name' is string, not a number"),
        ("--features income --initial-centers '1,2;3,4'", "of length 2, but k is 2 and the rows"),
    ],
)
def test_a_wrong_name_or_type(shell, flags, expected):
    shell.put(id=[1], name=["a"], income=[1.0], weight=[1], u=[[1]], v=[[1]])
    assert expected in shell.refusal(f"fit --k 2 {flags}")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("predict --prediction-col ''", "--prediction-col must be a column's name"),
        (f"{FIT} --oversampling 1e-9", "--oversampling must be a number of at least 0.01"),
    ],
)
def test_an_option_that_cannot_work(shell, line, expected):
    assert expected in shell.refusal(line)


def test_features_are_matched_by_name_unless_they_were_renamed(shell):
    shell.put(x0=[0, 9], x1=[5, 5], x2=[9, 0], y0=[1, 1])
    shell.run("fit --features x* --k 2")
    other = "--input", shell.put("other/a.parquet", x1=[5], x2=[9], x3=[0])
    for features in "x*", "x1,x2,x3":
        assert "feature 'x0' is missing" in shell.refusal("predict --features", features, *other)
    assert "feature 'x0' is missing" in shell.refusal("predict --features y0,x1,x2")
    assert "No column matches 'x0'" in shell.refusal("predict", *other)
    shell.run("predict --features x3,x1,x2", *other)
    assert shell.labelled()["distance"] == [0]


def test_columns_of_our_names_and_outputs_that_are_not_ours(shell):
    shell.put(x=[0, 1], Prediction=[7, 7], distance=[8, 8])
    shell.run(FIT)
    assert "'prediction'. Give ours another name with --prediction-col" in shell.refusal("predict")
    assert "--distance-col" in shell.refusal("predict --prediction-col p")

    renamed = "predict --prediction-col p --distance-col d"
    theirs = shell.put("theirs/a.parquet", y=[1]).parent
    for output in shell.folder, shell.lake, shell.lake / "inside", theirs:
        assert str(output) in shell.refusal(renamed, "--output", output)
    assert str(theirs) in shell.refusal(FIT, "--model", theirs)
    shell.run(renamed)
    assert list(shell.labelled()) == ["x", "Prediction", "distance", "p", "d"]


def test_a_problem_past_the_limit_is_refused_before_its_rows_are_read(shell):
    shell.put(x=[[0.0] * 4096, [0.0]])  # reading it would meet the short row
    assert "GiB of memory" in shell.refusal("fit --k 100000")


def test_a_column_whose_type_changed_between_files(shell):
    shell.put("lake/old.parquet", x=["0", "1"])
    shell.put("lake/new.parquet", x=[10.5, 11.5])
    message = shell.refusal(FIT)
    assert "old.parquet" in message and "new.parquet" in message


def test_another_process_fits_the_same_model_and_refuses_with_no_traceback(shell):
    shell.put(x=np.random.default_rng(0).random(300), ragged=[[0]] * 299 + [[0, 0]])
    shell.put("lake/b.parquet", x=np.zeros(10**6), ragged=[[0]] * 10**6)  # its task is cancelled
    fit, there = "fit --features x --k 9 --init random", shell.folder / "there"
    shell.run(fit)
    # Both in one process, since a JVM takes long to start.
    script = (
        "from kmeans_parallel.cli.main import main\n"
        f"main({shell.argv(fit, '--model', there)})\n"
        f"raise SystemExit(main({shell.argv('fit --features ragged --k 2 --distributed')}))"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert process.returncode == 2
    assert process.stderr.splitlines()[-1].startswith("kmeans-parallel: Column 'ragged' has a row")
    assert not any(sign in process.stderr for sign in ("Traceback", "Exception", "\tat "))
    here, other = (load_quantizer(path).centers for path in (shell.model, there))
    np.testing.assert_allclose(here, other, rtol=1e-9)
