"""The main job on real rows: KDD Cup 1999 as a lake, k=500, on two executor JVMs."""

import json
import os
import shutil
import subprocess
import sys
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from pyspark.ml.clustering import KMeans
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import SparkSession
from workloads import OUT, Table, cost, timed

from kmeans_parallel import load_quantizer

HOME, JOBS = OUT / "kdd", Path(__file__).parents[2] / "jobs"
K, DAYS = 500, 8


def submit(job, *arguments):
    """The seconds that the whole command takes, and the object on its last line."""
    command = ["spark-submit", "--master", "local-cluster[2,1,2048]", job, *map(str, arguments)]
    run = partial(subprocess.run, command, check=True, capture_output=True, text=True)
    seconds, done = timed(run)
    return seconds, json.loads(done.stdout.splitlines()[-1])


def fit_with_mllib(solver, rounds):
    spark = SparkSession.builder.getOrCreate()
    lake = spark.read.parquet(str(HOME / "lake")).drop("label", "day")
    vectors = VectorAssembler(inputCols=lake.columns, outputCol="features").transform(lake)
    model = KMeans(k=K, solver=solver, initSteps=int(rounds), seed=1).fit(vectors)
    centers = model.clusterCenters()
    spark.stop()
    print(json.dumps(np.array(centers).tolist()))


def main():
    rows = pq.read_table(Path(os.environ["KMEANS_PARALLEL_DATA"], "kddcup99_10pct.parquet"))
    shutil.rmtree(HOME, ignore_errors=True)
    days = np.arange(len(rows)) * DAYS // len(rows)
    pq.write_to_dataset(rows.append_column("day", [days]), HOME / "lake", ["day"])
    matrix = rows.drop_columns("label").to_pandas().to_numpy(float)
    table = Table("kdd", "spark-submit", "seconds", "cost", "centers")

    common = "--input", HOME / "lake", "--model", HOME / "model", "--json"
    seconds, result = submit(JOBS / "fit.py", *common, "--exclude", "label", "--k", K)
    print({key: result[key] for key in ("distributed", "iterations", "cost", "seconds")})
    centers = load_quantizer(HOME / "model").centers
    table.add("jobs/fit.py", f"{seconds:.0f}", f"{cost(matrix, centers):.4g}", len(centers))
    seconds, result = submit(JOBS / "predict.py", *common, "--output", HOME / "labelled")
    distances = pq.read_table(HOME / "labelled", columns=["distance"])[0].to_numpy()
    table.add("jobs/predict.py", f"{seconds:.0f}", f"{distances @ distances:.4g}", "")
    # MLlib's default of 2 rounds finds too few candidates among such heavy tails.
    for rounds, solver in product((2, 5), ("row", "block")):
        name = f"MLlib, {rounds} rounds, {solver} solver"
        try:
            seconds, centers = submit(__file__, solver, rounds)
            table.add(name, f"{seconds:.0f}", f"{cost(matrix, centers):.4g}", len(centers))
        except subprocess.CalledProcessError as error:
            print(error.stdout[-2000:], file=sys.stderr)
            table.add(name, "failed", "", "")


if __name__ == "__main__":
    fit_with_mllib(*sys.argv[1:]) if sys.argv[1:] else main()
