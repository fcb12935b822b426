"""Other people's files, as they are."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kmeans_parallel import load_quantizer


def test_credit_cards_with_all_three_preparations(shell, public_data):
    cards = "--input", public_data / "cc_general.parquet"
    assert "'MINIMUM_PAYMENTS' is null, NaN or infinite in 313" in shell.refusal(
        "fit --exclude CUST_ID --k 8", *cards
    )
    result = shell.run("fit --exclude CUST_ID --k 8 --fill mean --log * --standardize", *cards)
    assert (result["rows"], result["dims"]) == (8950, 17)
    assert min(result["sizes"]) > 200
    shell.run("predict", *cards)
    assert np.bincount(shell.labelled()["prediction"]).tolist() == result["sizes"]


def test_mall_customers_have_their_five_known_segments(shell, public_data):
    result = shell.run(
        "fit --features 'Annual Income (k$),Spending Score (1-100)' --k 5 --input",
        public_data / "mall_customers.parquet",
    )
    assert result["cost"] == pytest.approx(44448.46, rel=1e-3)  # the least known


def test_mnist_pixels_with_their_constant_columns(shell, public_data):
    file = public_data / "mnist_test.parquet"
    result = shell.run("fit --features x* --k 10 --max-iter 5 --standardize --input", file)
    pixels = pq.read_table(file).drop(["label"]).to_pandas()
    distances = load_quantizer(shell.model).distances(pixels)
    assert (result["dims"], result["cost"]) == (784, pytest.approx(distances @ distances))


@pytest.mark.parametrize(
    ("name", "features", "cause"),
    [
        ("alltypes_plain", "id,bool_col,*int_col,float_col,double_col", None),
        ("alltypes_tiny_pages", "id,bool_col,*int_col,float_col,double_col", None),
        ("byte_array_decimal", "*", "fast reader"),
        ("byte_stream_split.zstd", "*", "fast reader"),
        ("byte_stream_split_extended.gzip", "*_plain", "float16"),
        ("concatenated_gzip_members", "*", None),
        ("datapage_v2.snappy", "b,c,d", None),
        ("fixed_length_decimal", "*", None),
        ("float16_nonzeros_and_nans", "*", None),
        ("int32_decimal", "*", None),
        ("int32_with_null_pages", "*", None),
        ("list_columns", "int64_list", "length"),
        ("nan_in_stats", "*", None),
        ("nested_structs.rust", "roll_num", None),
        ("null_list", "*", "emptylist"),
        ("single_nan", "*", "all 1 are bad"),
    ],
)
def test_the_formats_own_files_give_pyarrows_values_or_the_cause(
    shell, public_data, name, features, cause
):
    file = public_data / "parquet-testing" / f"{name}.parquet"
    result = shell.outcome("fit --k 1 --bad-rows skip --input", file, "--features", features)
    if "error" in result:
        assert cause and result["outcome"] == "refused", result["error"]
        assert cause in result["error"]
        return
    table = pq.read_table(file).flatten().select(result["features"])
    rows = np.stack([column.cast(pa.float64(), safe=False) for column in table.columns], axis=1)
    rows = rows[np.isfinite(rows).all(axis=1)]
    assert result["rows"] == len(rows)
    np.testing.assert_allclose(load_quantizer(shell.model).centers[0], rows.mean(axis=0))
