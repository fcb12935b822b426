"""Vector, sparse, weighted, cosine and standardized fits, beside MLlib's faster solver."""

import sys
from dataclasses import dataclass
from functools import partial

import contenders
import numpy as np
import pyarrow as pa
from pyspark.ml.feature import HashingTF, StandardScaler
from pyspark.sql import functions as F
from workloads import ITERATIONS, OUT, Table, Workload, session, timed

from kmeans_parallel import KMeans

DENSE = Workload(1_000_000, 32, 50, 80, 1.5)


@dataclass(frozen=True)
class Documents:
    """Hashed counts of 40 words: half from a topic's vocabulary, and half from a common one."""

    rows: int
    k: int = 50
    dims: int = 50_000
    solvers = ("row",)  # the block solver is made for dense rows

    def frame(self, spark):
        path = OUT / "lakes" / f"documents-{self.rows}"
        if not path.exists():
            rng = np.random.default_rng(0)
            words = rng.zipf(1.3, (self.rows, 40)) % 10**6
            words[:, :20] += 10**6 * rng.integers(1, 80, (self.rows, 1))
            lists = pa.ListArray.from_arrays(np.arange(0, words.size + 1, 40), words.ravel())
            texts = spark.createDataFrame(pa.table({"words": lists})).repartition(8)
            hashing = HashingTF(numFeatures=self.dims, inputCol="words", outputCol="features")
            hashing.transform(texts).select("features").write.parquet(str(path))
        return spark.read.parquet(str(path))

    def scaled(self, factor):
        return Documents(round(self.rows * factor))


def vectors(frame):
    return contenders.as_vectors(frame, DENSE)


def weighted(frame):
    return vectors(frame).withColumn("weight", (F.col("id") % 7 + 1).cast("double"))


def scaled_by_mllib(frame):
    raw = vectors(frame).withColumnRenamed("features", "raw")
    return (
        StandardScaler(inputCol="raw", outputCol="features", withMean=True).fit(raw).transform(raw)
    )


def as_stored(frame):
    return frame


# name: the data, each side's frame, params for both, params for ours alone
PATHS = {
    "vector": (DENSE, vectors, vectors, {}, {}),
    "sparse": (Documents(200_000), as_stored, as_stored, {}, {}),
    "weighted": (DENSE, weighted, weighted, {"weightCol": "weight"}, {}),
    "cosine": (DENSE, vectors, vectors, {"distanceMeasure": "cosine"}, {}),
    "standardized": (DENSE, vectors, scaled_by_mllib, {}, {"standardize": True}),
}


def main(names):
    spark = session()
    table = Table("paths", "path", "ours, seconds", "MLlib, seconds", "solver", "ratio", "our cost")
    for name in names:
        data, for_ours, for_mllib, both, own = PATHS[name]
        their_seconds, theirs, solver = contenders.best_mllib(spark, data, for_mllib, **both)
        estimator = KMeans(k=data.k, maxIter=ITERATIONS, tol=0, **both, **own)
        warm_up = {estimator.distributed: True, estimator.maxIter: 1}
        estimator.fit(for_ours(data.scaled(0.05).frame(spark)), warm_up)
        seconds, model = timed(partial(estimator.fit, for_ours(data.frame(spark))))
        print(name, model.summary.numIter, model.summary.seconds, file=sys.stderr)
        # Both sets of centers are measured the same way.
        their_cost = (
            type(model)
            .fromMLlib(theirs)
            .setParams(**both)
            .computeCost(for_mllib(data.frame(spark)))
        )
        costs = f"{model.summary.trainingCost / their_cost:.3f} of MLlib's"
        times = f"{seconds:.1f}", f"{their_seconds:.1f}"
        table.add(name, *times, solver, f"{their_seconds / seconds:.1f}", costs)


if __name__ == "__main__":
    main(sys.argv[1:] or list(PATHS))
