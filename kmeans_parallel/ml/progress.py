"""A long fit's progress: a line in a notebook, and the names of its jobs in Spark's UI."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from kmeans_parallel.core.progress import listening
from kmeans_parallel.spark.internals.session import is_spark_frame
from kmeans_parallel.spark.progress import naming_jobs

QUIET_SECONDS = 2


@contextmanager
def showing(action: str, dataset: Any) -> Iterator[None]:
    with ExitStack() as stack:
        if is_spark_frame(dataset):
            stack.enter_context(naming_jobs(dataset.sparkSession, action))
        ipython = sys.modules.get("IPython")
        if ipython and hasattr(ipython.get_ipython(), "kernel"):
            line = _NotebookLine(ipython.display.display)
            stack.enter_context(listening(line))
            stack.callback(line.close)
        yield


class _NotebookLine:
    def __init__(self, display: Any) -> None:
        self._display, self._started = display, time.monotonic()
        self._handle: Any = None

    def __call__(self, step: str) -> None:
        if (seconds := time.monotonic() - self._started) >= QUIET_SECONDS:
            text = {"text/plain": f"{seconds:.0f} s: {step}"}
            self._handle = self._handle or self._display(text, raw=True, display_id=True)
            self._handle.update(text, raw=True)

    def close(self) -> None:
        if self._handle:
            self._handle.update({"text/plain": ""}, raw=True)
