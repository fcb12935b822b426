"""Each side of the comparison: from uncached Parquet to centers."""

from pyspark.ml import clustering
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.functions import array_to_vector
from workloads import ITERATIONS, timed

from kmeans_parallel import KMeans

# The one setting that races the single-machine libraries on every workload.
QUICK = {"sample": 0.1, "initSteps": 2, "maxIter": 5}


def ours(frame, workload, **params):
    settings = {"k": workload.k, "featuresCols": workload.features, "maxIter": ITERATIONS, "tol": 0}
    return KMeans(**settings | params).fit(frame)


def as_vectors(frame, workload):
    if workload.array:
        return frame.withColumn("features", array_to_vector("features"))
    return VectorAssembler(inputCols=workload.features, outputCol="features").transform(frame)


def mllib(vectors, k, solver, **params):
    """MLlib caches what it needs by itself."""
    return clustering.KMeans(k=k, maxIter=ITERATIONS, tol=0, solver=solver, seed=1, **params).fit(
        vectors
    )


def best_mllib(spark, workload, prepare, **params):
    """Seconds, model and solver. A trial on a twentieth of the rows warms the JVM and drops a
    solver that takes a third longer than the other; any that is left runs in full."""

    if "JNIBLAS" not in spark._jvm.dev.ludovic.netlib.blas.BLAS.getInstance().toString():
        raise SystemExit("MLlib needs a native BLAS for a fair run: install libopenblas0-serial.")

    def run(size, solver):
        frame = size.frame(spark)
        return timed(lambda: mllib(prepare(frame), size.k, solver, **params))

    trial = workload.scaled(0.05) if workload.rows > 100_000 else workload
    run(workload.scaled(2000 / workload.rows), workload.solvers[-1])
    seconds = {solver: run(trial, solver)[0] for solver in workload.solvers}
    solvers = [solver for solver in seconds if seconds[solver] < 4 / 3 * min(seconds.values())]
    return min(((*run(workload, solver), solver) for solver in solvers), key=lambda each: each[0])


def scikit_learn(workload):
    from sklearn.cluster import KMeans

    return _like_scikit_learn(KMeans, workload)


def intelex(workload):
    from sklearnex.cluster import KMeans

    return _like_scikit_learn(KMeans, workload)


def faiss(workload):
    import faiss

    model = faiss.Kmeans(workload.dims, workload.k, niter=ITERATIONS, max_points_per_centroid=10**6)
    model.train(workload.matrix().astype("float32", copy=False))
    return model.centroids


def _like_scikit_learn(estimator, workload):
    model = estimator(workload.k, n_init=1, max_iter=ITERATIONS, tol=0, random_state=0)
    return model.fit(workload.matrix()).cluster_centers_


SINGLE_MACHINE = {"scikit-learn": scikit_learn, "scikit-learn-intelex": intelex, "faiss": faiss}
