"""A sweep's options: a fit's, with several k."""

import re
from collections.abc import Sequence
from dataclasses import MISSING, dataclass, fields
from itertools import chain, islice
from typing import Any

from kmeans_parallel.errors import KMeansError
from kmeans_parallel.options.declaration import ValueType, option, whole
from kmeans_parallel.options.fitting import MAX_K, FitOptions

MAX_KS = 500


def _run(part: Any) -> range:
    if found := re.fullmatch(r"\s*(\d+)\.\.(\d+)(?::(\d+))?\s*", str(part)):
        return range(int(found[1]), int(found[2]) + 1, int(found[3] or 1))
    k = whole(1).convert(part)
    return range(k, k + 1)


def _ks(value: Any) -> tuple[int, ...]:
    # One number passes here, since a config file's `k = 50` goes to every command.
    runs = list(map(_run, str(value).split(",") if isinstance(value, str | int) else value))
    ks = list(islice(chain(*runs), MAX_KS + 1))
    if not all(runs) or len(ks) > MAX_KS:
        raise ValueError
    return tuple(sorted(set(ks)))


KS = ValueType(
    f"up to {MAX_KS} whole numbers from 1 to {MAX_K:,}, such as 2..40, 10..100:10 or 10,20,30",
    _ks,
    lambda ks: bool(ks) and ks[0] >= 1 and ks[-1] <= MAX_K,
    "RANGE",
)


@dataclass(frozen=True, kw_only=True)
class SweepOptions(FitOptions):
    k: Sequence[int] = option(  # type: ignore[assignment]
        MISSING, KS, "Numbers of clusters to try: 2..40, 10..100:10 or 10,20,30."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.k) < 2:
            raise KMeansError(f"A sweep takes several k, such as 2..40, and not only {self.k[0]}.")
        if self.initial_centers:
            raise KMeansError("Initial centers suit only one k, so a sweep cannot start from them.")

    def largest_fit(self) -> FitOptions:
        shared = {each.name: getattr(self, each.name) for each in fields(FitOptions)}
        shared["k"] = self.k[-1]
        return FitOptions(**shared)
