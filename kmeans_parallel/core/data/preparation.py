"""Preprocessing: what is done to a row before it is measured. Fill, log, standardize, normalize."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np
from scipy import sparse

from kmeans_parallel.core.data.matrices import (
    Array,
    Rows,
    broadcast_by_column,
    dense,
    squared_norms,
    stored_values,
    unit_length,
    with_values,
)
from kmeans_parallel.core.data.names import match_names
from kmeans_parallel.core.data.points import Block, Points, R
from kmeans_parallel.core.data.profile import Profile
from kmeans_parallel.options.fitting import FitOptions


@dataclass(frozen=True)
class Preparation:
    """The steps, in order. Each array has one value a feature; None leaves its step out."""

    fill: Array | None = None  # stands in for NaN, in the original units
    log: Array | None = None  # which features become sign(x)·ln(1 + |x|)
    shift: Array | None = None  # subtracted
    scale: Array | None = None  # divided by
    cosine: bool = False  # on rows of unit length, ‖x − c‖²/2 is 1 − cos

    @property
    def changes_rows(self) -> bool:
        return self.cosine or any(
            s is not None for s in (self.fill, self.log, self.shift, self.scale)
        )

    def is_same(self, other: "Preparation", order: Array) -> bool:
        """Whether it does what `other` does, when its own features are taken in this order."""
        own = (step[order] if np.ndim(step) else step for step in astuple(self))
        return all(map(np.array_equal, own, astuple(other)))

    def apply(self, rows: Rows) -> Rows:
        if not self.changes_rows:
            return rows
        rows = rows if self.shift is None else dense(rows)
        values = stored_values(rows).astype(np.float64)
        if self.fill is not None:
            np.copyto(values, broadcast_by_column(rows, self.fill), where=np.isnan(values))
        if self.log is not None:
            logs = np.copysign(np.log1p(np.abs(values)), values)
            np.copyto(values, logs, where=broadcast_by_column(rows, self.log))
        if self.shift is not None:
            values -= self.shift
        if self.scale is not None:
            values /= broadcast_by_column(rows, self.scale)
        return unit_length(with_values(rows, values)) if self.cosine else with_values(rows, values)

    def undo(self, rows: Array) -> Array:
        """The inverse of `apply`: prepared rows in the features' own units."""
        rows = rows if self.scale is None else rows * self.scale
        rows = rows if self.shift is None else rows + self.shift
        if self.log is None:
            return rows
        logs = np.where(self.log, rows, 0)
        return np.where(self.log, np.copysign(np.expm1(np.abs(logs)), logs), rows)

    @classmethod
    def unfitted(cls, options: FitOptions, names: Sequence[str], dims: int) -> "Preparation":
        """The steps that need no statistics of the data."""
        fill = np.full(dims, options.fill) if isinstance(options.fill, float) else None
        logged = np.isin(names, match_names(options.log, names))
        return cls(fill, np.broadcast_to(logged, dims).copy() if options.log else None)

    def fitted(self, profile: Profile, options: FitOptions) -> "Preparation":
        """Adds mean filling, scaling and cosine. `profile` is of rows after the other steps."""
        fill = self.undo(profile.means) if options.fill == "mean" else self.fill
        fitted = replace(self, fill=fill, cosine=options.distance_measure == "cosine")
        if not options.standardize:
            return fitted
        deviations = np.sqrt(profile.variances)
        constant = deviations <= 1e-14 * np.abs(profile.means)
        shift = None if profile.sparse else profile.means
        return replace(fitted, shift=shift, scale=np.where(constant, 1.0, deviations))

    def variances(self, profile: Profile) -> Array | None:
        """Those of the prepared rows, from the profile that it was fitted to."""
        if self.cosine or not profile.moments:
            return None
        return profile.variances / (1 if self.scale is None else self.scale**2)

    def cost(self, squared: Any) -> Any:
        """Converts squared distances between prepared rows to the cost that users see."""
        return squared / 2 if self.cosine else squared

    def distance(self, squared: Array) -> Array:
        return squared / 2 if self.cosine else np.sqrt(squared)


@dataclass(frozen=True)
class PreparedPoints:
    """Points seen through a preparation. Under cosine, rows with no direction are left out."""

    raw: Points
    preparation: Preparation
    key: str = field(default_factory=lambda: uuid4().hex)

    def fold(self, work: Callable[[Block], R], result_bytes: int = 0) -> R:
        prepared: Callable[[Block], Any] = partial(
            _on_prepared, work=work, preparation=self.preparation, key=self.key
        )
        return self.raw.fold(prepared, result_bytes)

    def sorted_by(self, locate: Callable[[Rows], Array]) -> "PreparedPoints":
        prepared = partial(_locate_prepared, locate=locate, preparation=self.preparation)
        return PreparedPoints(self.raw.sorted_by(prepared), self.preparation)


def _locate_prepared(
    rows: Rows, locate: Callable[[Rows], Array], preparation: Preparation
) -> Array:
    return locate(preparation.apply(rows))


def _on_prepared(
    block: Block, work: Callable[[Block], R], preparation: Preparation, key: str
) -> R | None:
    known = block.cache.get("prepared", key)
    if known is None:
        rows = preparation.apply(block.rows)
        usable = squared_norms(rows) > 0 if preparation.cosine else np.ones(len(block), bool)
        known = {"values": stored_values(rows), "usable": usable}
        block.cache.put("prepared", key, known)
    values = known["values"]
    stays_sparse = sparse.issparse(block.rows) and values.ndim == 1
    prepared = replace(block, rows=with_values(block.rows, values) if stays_sparse else values)
    if not known["usable"].all():
        prepared = replace(prepared.take(np.flatnonzero(known["usable"])), cache=block.cache)
    return work(prepared) if len(prepared) else None
