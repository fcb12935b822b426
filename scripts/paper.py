"""Reruns the experiments of "Scalable K-Means++", and prints the tables of docs/paper.md.

    scripts/run python scripts/paper.py [gauss] [spambase] [kdd] [quality] [verdicts]

All but `gauss` read public data from the folder that KMEANS_PARALLEL_DATA names.
"""

import argparse
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from kmeans_parallel.cli.summaries import figure
from kmeans_parallel.core.data.matrices import Array
from kmeans_parallel.core.data.points import MemoryPoints
from kmeans_parallel.core.evaluation.figures import evaluate
from kmeans_parallel.core.model.training import FitResult, TrainingSet, train
from kmeans_parallel.options.fitting import FitOptions

RUNS = 11
TO_THE_END = {"max_iter": 1000, "tol": 0}
PARALLEL = {"rounds": 5, "local_search": False, **TO_THE_END}
METHODS: dict[str, dict[str, Any]] = {
    "random": {"init": "random", **TO_THE_END},
    "k-means++": {"init": "k-means++", **TO_THE_END},
    r"k-means\|\|, ℓ=k/2": {"oversampling": 0.5, **PARALLEL},
    r"k-means\|\|, ℓ=2k": {"oversampling": 2, **PARALLEL},
    "our default": {},
}

# The paper's cells, in the order of METHODS: seed cost / final cost [mean iterations].
GAUSS = {
    1: ["– / 14", "23 / 14", "21 / 14", "17 / 14"],
    10: ["– / 201", "62 / 31", "36 / 28", "27 / 25"],
    100: ["– / 23,337", "30 / 15", "23 / 15", "16 / 15"],
}
SPAMBASE = {
    20: ["– / 1,528 [176.4]", "460 / 233 [38.3]", "310 / 241 [36.9]", "260 / 234 [23.3]"],
    50: ["– / 1,488 [166.8]", "110 / 68 [42.2]", "82 / 65 [30.8]", "69 / 66 [28.1]"],
    100: ["– / 1,384 [60.4]", "40 / 24 [36.6]", "29 / 23 [30.2]", "24 / 24 [29.7]"],
}
# Lloyd's algorithm from the true centroids; on Spambase, Fritzke's breathing k-means.
REFERENCES = [
    ("sipu/s1", 15, 8.91765e12),
    ("sipu/s2", 15, 1.32792e13),
    ("sipu/s4", 15, 1.57056e13),
    ("sipu/a1", 20, 1.21463e10),
    ("sipu/a3", 50, 2.89374e10),
    ("sipu/unbalance", 8, 2.14492e11),
    ("sipu/birch1", 100, 9.27729e13),
    ("sipu/d31", 31, 3393.32),
    ("spambase", 50, 57.70e5),
    ("spambase", 100, 20.11e5),
]
KDD_PICTURE = Path(__file__).parents[1] / "docs" / "images" / "kdd.png"


def gauss() -> None:
    columns = {}
    for spread, published in GAUSS.items():
        rng = np.random.default_rng(spread)
        centers = rng.normal(scale=spread, size=(50, 15))
        rows = centers[rng.integers(50, size=10_000)] + rng.normal(size=(10_000, 15))
        columns |= _beside(f"R={spread}", _problem(rows), 50, 1e4, published)
    _print_by_method("GaussMixture, k=50, cost ×1e4", columns)


def spambase() -> None:
    problem, columns = _problem(_read("spambase")), {}
    for k, published in SPAMBASE.items():
        columns |= _beside(f"k={k}", problem, k, 1e5, published)
    _print_by_method("Spambase, cost ×1e5", columns)


def kdd() -> None:
    rows, copies = np.unique(_read("kddcup99_10pct"), axis=0, return_counts=True)
    problem, rounds, lines = _problem(rows, copies), (1, 2, 3, 5, 8), []
    picture = Figure((9, 3.4), layout="constrained")
    for k, axes in zip((17, 65), picture.subplots(1, 2), strict=True):
        for share in 0.5, 1, 2:
            setting = {"oversampling": share, "local_search": False, "max_iter": 20}
            costs = [_final(_fits(problem, k, 3, rounds=r, **setting)) for r in rounds]
            axes.semilogy(rounds, costs, "o-", label=f"ℓ={share:g}k")
            lines.append([f"k={k}, ℓ={share:g}k", *(f"{cost:.3g}" for cost in costs)])
        plus_plus = _final(_fits(problem, k, 3, init="k-means++", max_iter=20))
        axes.axhline(plus_plus, color="grey", ls="--", label="k-means++")
        axes.set(title=f"k={k}", xlabel="rounds asked for", ylabel="final cost")
        axes.legend(frameon=False)
        lines.append([f"k={k}, k-means++", f"{plus_plus:.3g}", *[""] * len(rounds[1:])])
    picture.savefig(KDD_PICTURE, dpi=90)
    _print("KDD sample, final cost by rounds", ["", *map(str, rounds)], lines)


def quality() -> None:
    lines = []
    for name, k, reference in REFERENCES:
        fits = _fits(_problem(_read(name)), k, 5)
        costs = _final(fits), max(each.cost for each in fits)
        gaps = [f"{cost / reference - 1:+.3%}" for cost in costs]
        lines.append([name, str(k), f"{reference:.6g}", f"{costs[0]:.6g}", *gaps])
    heads = ["set", "k", "reference", "our median", "median's gap", "worst seed's gap"]
    _print("Defaults, 5 seeds", heads, lines)


def verdicts() -> None:
    """The table of docs/evaluation.md."""
    rng, lines = np.random.default_rng(0), []
    cases = [(name, _read(name), k) for name, k, _ in REFERENCES if name.startswith("sipu")]
    mixture = rng.normal(size=(20, 100)).repeat(250, axis=0) + rng.normal(size=(5000, 100))
    cases.append(("mixture, 100-d", mixture, 20))
    for draw in rng.uniform, rng.normal, rng.lognormal:
        cases += [(f"{draw.__name__}, {d}-d", draw(size=(5000, d)), 50) for d in (2, 100)]
    cases += [("mnist_test", _read("mnist_test"), 10), ("KDD, raw", _read("kddcup99_10pct"), 5)]
    for name, rows, k in cases:
        problem = _problem(rows)
        found = evaluate(problem.points, _fits(problem, k, 1)[0].model).verdict
        figures = figure(found.valley, ".2f"), figure(found.crowding, ".1%")
        lines.append([name, str(k), *figures, found.kind])
    _print("Verdicts on the training rows", ["rows", "k", "valley", "crowding", "verdict"], lines)


def _read(name: str) -> Array:
    if not (folder := os.environ.get("KMEANS_PARALLEL_DATA")):
        raise SystemExit(f"Set KMEANS_PARALLEL_DATA to the folder that holds {name}.parquet.")
    table = pd.read_parquet(Path(folder, f"{name}.parquet"))
    # The published costs count Spambase's label as a feature.
    features = table if name == "spambase" else table.drop(columns="label")
    return np.ascontiguousarray(features.to_numpy(float))


def _problem(rows: Array, weights: Array | None = None) -> TrainingSet:
    return TrainingSet(MemoryPoints.of(rows, weights), *rows.shape)


def _fits(problem: TrainingSet, k: int, runs: int, **options: Any) -> list[FitResult]:
    return [train(problem, FitOptions(k=k, seed=seed, **options))[0] for seed in range(runs)]


def _final(fits: Sequence[FitResult]) -> float:
    return float(np.median([each.cost for each in fits]))


def _beside(
    title: str, problem: TrainingSet, k: int, unit: float, published: Sequence[str]
) -> dict[str, Sequence[str]]:
    """Our column of a table, and the paper's."""
    cells = []
    for options in METHODS.values():
        fits = _fits(problem, k, RUNS, **options)
        seed = np.median([each.iteration_costs[0] for each in fits])
        iterations = np.mean([each.iterations for each in fits])
        cells.append(f"{seed / unit:,.1f} / {_final(fits) / unit:,.1f} [{iterations:.1f}]")
    return {f"{title}, ours": cells, f"{title}, paper": [*published, ""]}


def _print_by_method(title: str, columns: Mapping[str, Sequence[str]]) -> None:
    _print(title, ["", *columns], zip(METHODS, *columns.values(), strict=True))


def _print(title: str, heads: Sequence[str], lines: Iterable[Sequence[str]]) -> None:
    table = (f"| {' | '.join(line)} |" for line in (heads, ["---"] * len(heads), *lines))
    print(f"{title}\n", *table, "", sep="\n", flush=True)


if __name__ == "__main__":
    experiments = {each.__name__: each for each in (gauss, spambase, kdd, quality, verdicts)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help=f"of {', '.join(experiments)}; default: all")
    names = parser.parse_args().names or list(experiments)
    if unknown := set(names) - experiments.keys():
        parser.error(f"there is no experiment {unknown.pop()!r}")
    for name in names:
        experiments[name]()
