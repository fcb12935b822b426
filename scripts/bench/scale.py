"""Ten times the rows, on executors that are allowed half the memory that those rows take."""

import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

import contenders
import psutil
from workloads import WORKLOADS, Table, session, timed

HEAP_MB, PYTHON_MB = 600, 1000  # for each of two executors


class PeakHeaps(threading.Thread):
    """The most memory of its own that any one process of each kind has held."""

    def __init__(self):
        super().__init__(daemon=True)
        self.megabytes, self.done = {"driver": 0, "worker": 0}, threading.Event()

    def run(self):
        driver = psutil.Process()
        while not self.done.is_set():
            workers = driver.children(recursive=True)
            # Listing processes is slow, but a peak is brief: rare looks would flatter a short fit.
            for _ in range(25):
                self._look("driver", [driver])
                self._look("worker", workers)
                self.done.wait(0.02)

    def _look(self, kind, processes):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                if process.name() != "java":
                    memory = process.memory_info()
                    own = (memory.rss - memory.shared) >> 20
                    self.megabytes[kind] = max(self.megabytes[kind], own)


def main():
    limits = {
        "spark.driver.memory": "1g",
        "spark.executor.memory": f"{HEAP_MB}m",
        "spark.executor.pyspark.memory": f"{PYTHON_MB}m",
        "spark.executorEnv.PYTHONPATH": str(Path(__file__).parents[2]),
    }
    spark = session(f"local-cluster[2,1,{HEAP_MB + PYTHON_MB}]", limits)
    headings = "rows", "features, GB", "seconds", "iterations", "driver, MB", "largest worker, MB"
    table = Table("scale", *headings)
    tall = WORKLOADS["tall"]
    contenders.ours(tall.frame(spark), tall, maxIter=1)
    for workload in tall, tall.scaled(10):
        frame, heaps = workload.frame(spark), PeakHeaps()
        heaps.start()
        seconds, model = timed(partial(contenders.ours, frame, workload))
        heaps.done.set()
        size = workload.rows * workload.dims * 8 / 1e9
        figures = f"{size:.2f}", f"{seconds:.1f}", model.summary.numIter, *heaps.megabytes.values()
        table.add(f"{workload.rows:,}", *figures)
    spark.stop()


if __name__ == "__main__":
    main()
