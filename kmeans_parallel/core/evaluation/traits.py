"""What sets a cluster apart, and a short name made from that."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

NOTABLE, EXTREME = 0.3, 2.0  # standard deviations


@dataclass(frozen=True)
class Trait:
    feature: str
    value: float  # the cluster's mean, in the feature's own units
    overall: float
    deviations: float  # from the overall mean, in standard deviations of the prepared feature


def cluster_names(traits: Sequence[Sequence[Trait]]) -> list[str]:
    """Two traits each; a third, or the cluster's id, where two clusters would share a name."""
    short, long = ([_name(each[:count]) for each in traits] for count in (2, 3))
    uses = Counter(short)
    names = [one if uses[one] == 1 else other for one, other in zip(short, long, strict=True)]
    uses = Counter(names)
    return [name if uses[name] == 1 else f"{name} ({n})" for n, name in enumerate(names)]


def _name(traits: Sequence[Trait]) -> str:
    notable = [each for each in traits if abs(each.deviations) >= NOTABLE]
    return ", ".join(f"{_level(each.deviations)} {each.feature}" for each in notable) or "average"


def _level(deviations: float) -> str:
    return "very " * (abs(deviations) >= EXTREME) + ("high" if deviations > 0 else "low")
