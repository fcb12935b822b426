"""The benchmarks' data and the session that runs them. Lakes are made once, under out/bench/."""

import json
import os
import platform
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow.dataset as ds
from pyspark.sql import SparkSession
from threadpoolctl import threadpool_info

from kmeans_parallel.jobs.generate import generate
from kmeans_parallel.options.jobs import GenerateOptions

OUT = Path(__file__).resolve().parents[2] / "out" / "bench"
ITERATIONS = 20

# The peers bring older OpenBLAS builds, which take a new processor for a very old one. NumPy's
# knows better, so every process that starts from here is told to use the kernel that it chose.
for library in threadpool_info():
    if library["internal_api"] == "openblas":
        os.environ.setdefault("OPENBLAS_CORETYPE", library["architecture"])


@dataclass(frozen=True)
class Workload:
    """A Gaussian mixture with unit noise and Dirichlet(2) shares."""

    rows: int
    dims: int
    k: int
    true_k: int
    spread: float
    array: bool = True
    days: int = 8
    solvers = ("row", "block")

    @property
    def features(self):
        return ["features"] if self.array else [f"x{i}" for i in range(self.dims)]

    @property
    def path(self):
        kind = "array" if self.array else "columns"
        name = f"{self.rows}x{self.dims}-{self.true_k}-{self.spread}-{kind}-{self.days}"
        return OUT / "lakes" / name

    def frame(self, spark):
        """The uncached Parquet."""
        if not self.path.exists():
            shape = {name: getattr(self, name) for name in ("rows", "dims", "spread", "days")}
            options = GenerateOptions(
                output=str(self.path), k=self.true_k, array=self.array, **shape
            )
            generate(spark, options)
        return spark.read.parquet(str(self.path))

    def matrix(self):
        table = ds.dataset(self.path).to_table(columns=self.features)
        if self.array:
            return table[0].combine_chunks().flatten().to_numpy().reshape(-1, self.dims)
        return np.stack([column.to_numpy() for column in table.columns], axis=1)

    def scaled(self, factor):
        return replace(self, rows=round(self.rows * factor))


WORKLOADS = {
    "tall": Workload(5_000_000, 16, 50, 80, 1.5, array=False),
    "wide": Workload(1_000_000, 128, 256, 400, 0.6),
    "many": Workload(1_000_000, 32, 1000, 1500, 1.5),
    "small": Workload(20_000, 15, 50, 50, 3, array=False, days=2),
}


def session(master="local[*]", more=()):
    """Spark's default settings, on every core, for both sides of each comparison."""
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    quiet = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    settings = {"spark.driver.memory": "10g", "spark.log.level": "ERROR", **quiet, **dict(more)}
    return SparkSession.builder.master(master).config(map=settings).getOrCreate()


def timed(action):
    start = time.perf_counter()
    result = action()
    return time.perf_counter() - start, result


def alone(function, *arguments):
    """Runs a peer in a process of its own, since thread pools get in each other's way."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def median(action):
    """The middle one of three runs. A stall of a second would distort a short run."""
    return sorted((timed(action) for _ in range(3)), key=lambda run: run[0])[1]


def cost(rows, centers, weights=None):
    """By scikit-learn in float64, so that no side reports on itself."""
    from sklearn.metrics import pairwise_distances_argmin_min

    centers = np.asarray(centers, np.float64)
    parts = (
        np.array_split(rows, 1 + len(rows) // 200_000) if isinstance(rows, np.ndarray) else [rows]
    )
    distances = [pairwise_distances_argmin_min(p.astype(np.float64), centers)[1] for p in parts]
    return float((np.concatenate(distances) ** 2 * (1 if weights is None else weights)).sum())


def drain(frame):
    frame.write.format("noop").mode("overwrite").save()


class Table:
    """Prints a Markdown table as its rows are measured, and keeps it in out/bench/NAME.md."""

    def __init__(self, name, *headings):
        OUT.mkdir(parents=True, exist_ok=True)
        self._file = OUT / f"{name}.md"
        self._file.write_text("")
        libraries = {each: version(each) for each in ("pyspark", "numpy", "pyarrow")}
        self._write(
            f"\n{name}: {os.cpu_count()} cores, {platform.machine()}, {json.dumps(libraries)}\n"
        )
        self.add(*headings)
        self.add(*["---"] * len(headings))

    def add(self, *cells):
        self._write(f"| {' | '.join(map(str, cells))} |")

    def _write(self, line):
        print(line, flush=True)
        with self._file.open("a") as file:
            print(line, file=file)
