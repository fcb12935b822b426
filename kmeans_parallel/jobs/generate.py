"""A synthetic lake: a Gaussian mixture with unit noise, in daily partitions."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from kmeans_parallel.core.data.matrices import slices
from kmeans_parallel.core.data.sampling import generator
from kmeans_parallel.errors import KMeansError
from kmeans_parallel.options.jobs import GenerateOptions
from kmeans_parallel.spark.filesystem import HadoopFiles
from kmeans_parallel.store.secrets import redact

FIRST_DAY = date(2027, 1, 1)
FILE_VALUES = 2**25
BATCH_VALUES = 2**20


@dataclass(frozen=True)
class GenerateResult:
    output: str
    rows: int
    dims: int
    k: int
    days: int


def generate(spark: SparkSession, options: GenerateOptions) -> GenerateResult:
    if HadoopFiles(spark).list(options.output):
        raise KMeansError(f"{redact(options.output)} already holds files. Choose a new folder.")
    files = options.days * math.ceil(options.rows * options.dims / options.days / FILE_VALUES)
    columns = ", ".join(f"x{position} double" for position in range(options.dims))
    schema = (
        f"id long, label int, {'features array<float>' if options.array else columns}, day date"
    )
    make = partial(_files, options=options, files=files)
    lake = spark.range(files, numPartitions=files).mapInArrow(make, schema)
    lake.write.partitionBy("day").parquet(options.output, mode="append")
    return GenerateResult(
        redact(options.output), options.rows, options.dims, options.k, options.days
    )


def _files(
    numbers: Iterable[pa.RecordBatch], options: GenerateOptions, files: int
) -> Iterator[pa.RecordBatch]:
    rng = generator(options.seed)
    centers = rng.normal(scale=options.spread, size=(options.k, options.dims))
    shares = rng.dirichlet(np.full(options.k, 2.0))
    for file in (number for batch in numbers for number in batch[0].to_pylist()):
        rng = generator(options.seed, 1 + file)
        first, last = (options.rows * edge // files for edge in (file, file + 1))
        day = FIRST_DAY + timedelta(file * options.days // files)
        for span in slices(last - first, BATCH_VALUES // options.dims):
            ids = first + np.arange(span.start, span.stop)
            labels = rng.choice(options.k, len(ids), p=shares).astype(np.int32)
            rows = centers[labels] + rng.standard_normal((len(ids), options.dims))
            features = {f"x{position}": column for position, column in enumerate(rows.T)}
            if options.array:
                starts = np.arange(0, rows.size + 1, options.dims, dtype=np.int32)
                features = {
                    "features": pa.ListArray.from_arrays(starts, rows.astype(np.float32).ravel())
                }
            yield pa.RecordBatch.from_pydict(
                {"id": ids, "label": labels, **features, "day": pa.repeat(day, len(ids))}
            )
