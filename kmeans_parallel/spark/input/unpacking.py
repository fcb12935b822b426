"""From Arrow columns to a matrix of rows, on the executors. A missing value becomes NaN."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse

from kmeans_parallel.core.data.matrices import Array, Rows, mark_missing, stack, with_values
from kmeans_parallel.core.model.quantizer import FeatureShape
from kmeans_parallel.errors import KMeansError, format_names

NARROW = 128  # up to this many dimensions, dense rows are faster however many zeros they hold


@dataclass(frozen=True)
class Unpacked:
    rows: Rows
    incomplete: Array  # (n,) whether the row has a missing value
    bad_rows: Counter[str]  # how many rows have one, for each column


@dataclass(frozen=True)
class FeatureColumns:
    """The columns that hold the features, and how to unpack them from Arrow."""

    names: tuple[str, ...]
    shape: FeatureShape
    dims: int
    dims_from: str = "others have"  # for the message about a row of another length

    @property
    def title(self) -> str:
        return f"{'column' if len(self.names) == 1 else 'columns'} {format_names(self.names, 3)}"

    def unpack(self, arrays: Sequence[pa.Array], will_fill: bool) -> Unpacked:
        if self.shape == "vector" and arrays[1].null_count < len(arrays[1]):
            rows = self._mixed_vectors(*arrays, will_fill=will_fill)
        else:
            rows = self._lists(arrays[0])
        return self.inspect(rows)

    def inspect(self, rows: Rows) -> Unpacked:
        """Finds the values that are missing from a matrix."""
        rows, missing = mark_missing(rows)
        if missing is None:
            return Unpacked(rows, np.zeros(rows.shape[0], bool), Counter())
        incomplete = with_values(rows, missing).sum(axis=1) > 0
        counts = missing.sum(axis=0) if self.shape == "columns" else [incomplete.sum()]
        bad_rows = {
            f"column {name!r} is null, NaN or infinite": int(count)
            for name, count in zip(self.names, counts, strict=True)
            if count
        }
        return Unpacked(rows, incomplete, Counter(bad_rows))

    def _lists(self, lists: pa.Array) -> Array:
        present = _numbers(lists.is_valid())
        self._check_lengths(_lengths(lists)[present])
        values = _numbers(lists.flatten()).reshape(-1, self.dims)
        if not lists.null_count:
            return values
        rows = np.full((len(lists), self.dims), np.nan, values.dtype)
        rows[present] = values
        return rows

    def _mixed_vectors(
        self, values: pa.Array, sizes: pa.Array, indices: pa.Array, *, will_fill: bool
    ) -> Rows:
        """Only a sparse vector has a size and indices."""
        present, is_sparse = _numbers(values.is_valid()), _numbers(sizes.is_valid())
        lengths = _lengths(values)
        self._check_lengths(np.where(is_sparse, _numbers(sizes.fill_null(0)), lengths)[present])
        columns = _numbers(indices.flatten())
        if dense_rows := np.count_nonzero(present & ~is_sparse):
            listed, of_sparse = columns, np.repeat(is_sparse, lengths)
            columns = np.empty(len(of_sparse), np.int32)
            columns[of_sparse] = listed
            columns[~of_sparse] = np.tile(np.arange(self.dims), dense_rows)
        starts = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
        entries = (_numbers(values.flatten()), columns, starts)
        rows = sparse.csr_array(entries, (len(values), self.dims), copy=True)
        rows.eliminate_zeros()
        if values.null_count:
            absent = np.zeros((1, self.dims))
            absent[0, : self.dims if will_fill else 1] = np.nan  # one NaN is enough to skip it
            rows = stack([rows, absent])[np.where(present, np.arange(len(values)), -1)]
        return rows.toarray() if self.dims <= NARROW else rows

    def _check_lengths(self, lengths: Array) -> None:
        if len(odd := lengths[lengths != self.dims]):
            raise KMeansError(
                f"Column {self.names[0]!r} has a row of length {odd[0]}, but {self.dims_from} "
                f"length {self.dims}. Filter those rows out, or pad them."
            )


def _numbers(array: pa.Array) -> Array:
    return array.to_numpy(zero_copy_only=False)


def _lengths(lists: pa.Array) -> Array:
    return _numbers(lists.value_lengths().fill_null(0))
