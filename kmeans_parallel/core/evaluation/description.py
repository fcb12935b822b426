"""What columns that are not features say of each cluster."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class CommonValue:
    value: str | None
    rows: int
    share: float  # of the cluster


@dataclass(frozen=True)
class Description:
    """A column has an entry for each cluster, and then one for all the rows."""

    means: Mapping[str, Sequence[float | None]] = field(default_factory=dict)
    commonest: Mapping[str, Sequence[Sequence[CommonValue]]] = field(default_factory=dict)
    typical: Sequence[
        Sequence[str]
    ] = ()  # for each cluster, the ids of the rows nearest its center


def in_words(values: Sequence[CommonValue]) -> str:
    return ", ".join(f"{'null' if x.value is None else x.value} ({x.share:.0%})" for x in values)
