"""What `predict` asks of S3, and how long its swap takes with 20 ms added to each request."""

import io
import json
import logging
import sys
import time
from contextlib import closing, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

from kmeans_parallel.cli.main import main
from kmeans_parallel.store.files import concurrently
from scripts.platforms.packages import connector_settings
from scripts.platforms.s3 import BUCKET, MAGIC_COMMITTER, S3

DELAY = 0.02


class Lake(logging.Handler):
    def __init__(self, s3: S3) -> None:
        super().__init__()
        self._s3, self._swap = s3, None

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage().startswith("replacing"):
            self._swap = time.perf_counter(), len(self._s3.requests)

    def put(self, days: range) -> None:
        def put_one(day: int) -> None:
            pq.write_table(pa.table({"x": [day, day + 1.0]}), file := pa.BufferOutputStream())
            with self._s3.files.open_output_stream(f"{BUCKET}/lake/day={day}/a.parquet") as sink:
                sink.write(file.getvalue())

        concurrently(put_one, days)

    def run(self, title: str, command: str, *flags: str) -> None:
        paths = (
            ("input", "lake"),
            ("model", "model"),
            *[("output", "labelled")] * (command == "predict"),
        )
        self._s3.requests.clear()
        started, self._swap = time.perf_counter(), None
        with redirect_stdout(io.StringIO()) as printed:
            main(
                [command, *(f"--{n}=s3a://{BUCKET}/{path}" for n, path in paths), *flags, "--json"]
            )
        assert json.loads(printed.getvalue())["exit_status"] == 0, printed.getvalue()
        ended, requests = time.perf_counter(), len(self._s3.requests)
        line = f"{title:<44}{requests:>8,} requests{ended - started:>8.1f} s"
        if self._swap:
            line += f"; the swap {requests - self._swap[1]:,} and {ended - self._swap[0]:.1f} s"
        print(line, flush=True)


def measure(lake: Lake, s3: S3, partitions: int) -> None:
    lake.put(range(10))
    lake.run("fit on 10 days", "fit", "--features=x", "--k=2")
    for days in 10, partitions - 1:
        lake.put(range(10, days))
        lake.run(f"label {days:,} days", "predict", "--only-new")
        lake.put(range(days, days + 1))
        lake.run(f"a new day beside {days:,}, --only-new", "predict", "--only-new")
        lake.run(f"one day beside {days:,}, --where", "predict", f"--where=day = {days}")
    s3.delay = DELAY
    lake.run(f"relabel {partitions:,} days, with the delay", "predict")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, closing(S3(Path(scratch, "s3"))) as store:
        settings = connector_settings(Path(scratch)) | store.settings | MAGIC_COMMITTER
        settings |= {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
        with SparkSession.builder.master("local[*]").config(map=settings).getOrCreate():
            logging.getLogger("kmeans_parallel").addHandler(watched := Lake(store))
            measure(watched, store, int(sys.argv[1]) if sys.argv[1:] else 2000)
