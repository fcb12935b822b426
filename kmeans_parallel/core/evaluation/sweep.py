"""Which of several fitted k to take. docs/evaluation.md gives the rule."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter

from kmeans_parallel.core.data.points import Points
from kmeans_parallel.core.data.profile import Profile
from kmeans_parallel.core.display import Displayed, Overview
from kmeans_parallel.core.evaluation.sample import Sampler, profile_weighted_rows
from kmeans_parallel.core.evaluation.shortlist import Choice, shortlist
from kmeans_parallel.core.evaluation.stability import measure_stability
from kmeans_parallel.core.evaluation.trials import Trial
from kmeans_parallel.core.evaluation.verdict import OVERLAPPING_VALLEY, Judge
from kmeans_parallel.core.model.training import FitResult
from kmeans_parallel.errors import format_names

NOISE = 0.3
VERY_STABLE = 0.85
SHORTLIST_LENGTH = 3


@dataclass(frozen=True, repr=False)
class Sweep(Displayed):
    recommended_k: int | None  # None leaves the choice to the user
    best_k: int
    advice: str
    shortlist: Sequence[Choice]
    trials: Sequence[Trial]

    def _overview(self) -> Overview:
        open_choices = () if self.recommended_k else self.shortlist
        shown = "k", "cost", "silhouette", "stability", "min_cluster_share", "valley", "verdict"
        return (
            [self.advice, *(f"k={each.k}: {'; '.join(each.reasons)}." for each in open_choices)],
            {name: [getattr(each, name) for each in self.trials] for name in shown},
        )


def choose_k(
    points: Points, ks: Sequence[int], fits: Sequence[FitResult]
) -> tuple[Sweep, FitResult]:
    """Compares the fits of these ascending k. Returns the table and the best fit."""
    profile: Profile = points.fold(profile_weighted_rows)
    sampler = Sampler.for_clusters(max(ks), profile)
    sample = sampler.joined(points.fold(sampler))
    distinct = by_k(fits)
    judge = Judge(sample, fits[0].model.preparation)
    stabilities = measure_stability(sample, [fitted.model for fitted in distinct.values()])
    trials = [
        Trial.of(fitted, profile, judge, stability)
        for fitted, stability in zip(distinct.values(), stabilities, strict=True)
    ]
    natural = _best_separated(trials)
    doubt = _reason_to_abstain(natural, trials, ks)
    reasons = {natural.k: [_why_natural(natural)]} if natural else {}
    if doubt:
        reasons = dict(islice((reasons | shortlist(trials) | reasons).items(), SHORTLIST_LENGTH))
    choices = [Choice.of(distinct[k], why, sample) for k, why in reasons.items()]
    best = choices[0].k
    advice = (
        f"{doubt} Choose a k from the shortlist, and fit it."
        if doubt
        else f"Take k={best}: {choices[0].reasons[0]}."
    )
    return Sweep(None if doubt else best, best, advice, choices, trials), distinct[best]


def by_k(fits: Sequence[FitResult]) -> dict[int, FitResult]:
    """Every k beyond the number of distinct rows gives the same clusters, which count once."""
    return dict(sorted({fitted.model.k: fitted for fitted in fits}.items()))


def _best_separated(trials: Sequence[Trial]) -> Trial | None:
    found = [each for each in trials if each.finds_clusters]
    if not found:
        return None
    top = max(found, key=attrgetter("separation"))
    # Valleys are counted on a sample, and the deeper they are, the less they vary.
    noise = NOISE * math.sqrt(max(top.k * OVERLAPPING_VALLEY - top.separation, 0))
    tied = [each for each in found if each.separation >= top.separation - noise]
    best = max(tied, key=lambda each: each.calinski_harabasz or 0)
    # A few rows can show shallow valleys by chance, but then other rows give other clusters.
    return best if best.verdict == "natural" or (best.stability or 1) >= VERY_STABLE else None


def _why_natural(trial: Trial) -> str:
    kind = "are natural" if trial.verdict == "natural" else "overlap but are stable"
    return f"its clusters {kind}, and the best separated of any k"


def _reason_to_abstain(
    best: Trial | None, trials: Sequence[Trial], ks: Sequence[int]
) -> str | None:
    if all(trial.verdict == "withheld" for trial in trials):
        return "No k could be judged: the rows are few, or one cluster has nearly all."
    if not best:
        doubt = "No k in the range gives separated clusters."
        if repeating := max(
            (t for t in trials if t.repeats), key=lambda t: t.stability or 0, default=None
        ):
            names = format_names(repeating.repeats, most=5)
            doubt += f" At k={repeating.k} the clusters only repeat the values of {names}."
        return doubt
    # If every cluster stands apart, none is a piece of another, and no smaller k can do better.
    if best.k >= ks[-1] or (best.k <= ks[0] and best.k > 2 and best.apart < best.k):
        return f"The best k, {best.k}, lies at the edge of the range, so try a wider one."
    return None
