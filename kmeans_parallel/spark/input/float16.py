"""Decodes float16 values, which Spark can read only as pairs of bytes, on the executors."""

from typing import Any

import numpy as np
import pyarrow as pa


def decode_float16(values: pa.Array) -> pa.Array:
    """Binary values, or nested lists of them, as float32."""
    missing = values.is_null()
    if values.type.num_fields:
        offsets = np.append(0, values.value_lengths().fill_null(0).to_numpy().cumsum())
        inner = decode_float16(values.flatten())
        return pa.ListArray.from_arrays(offsets.astype(np.int32), inner, mask=missing)
    pairs = values.cast(pa.binary()).fill_null(b"\0\0").cast(pa.binary(2))
    halves = np.frombuffer(pairs.buffers()[1], "<f2", len(pairs), 2 * pairs.offset)
    return pa.array(halves.astype(np.float32), mask=missing.to_numpy(zero_copy_only=False))


def decode_float16_pandas(values: Any) -> Any:
    return decode_float16(pa.array(values)).to_pandas()
