"""SIGINT and SIGTERM stop a command's own Spark jobs, and then the command."""

import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING
from uuid import uuid4

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class Interrupts:
    def __init__(self, cleanup: ExitStack) -> None:
        """Everything is put back as it was when `cleanup` closes."""
        self.received = False
        self._cleanup, self._cancel = cleanup, lambda: None

    def catch(self) -> None:
        if threading.current_thread() is threading.main_thread():
            for each in signal.SIGINT, signal.SIGTERM:
                self._cleanup.callback(signal.signal, each, signal.signal(each, self._interrupt))

    def tag_jobs(self, spark: "SparkSession") -> None:
        """Marks this thread's jobs, so that the caller's others are never cancelled."""
        context, tag = spark.sparkContext, f"kmeans-parallel-{uuid4().hex}"
        context.addJobTag(tag)
        self._cancel = lambda: context.cancelJobsWithTag(tag)
        self._cleanup.callback(ignoring_errors, context.removeJobTag, tag)

    def _interrupt(self, number: int, _: object) -> None:
        """Cancels the jobs first, or the clean-up would have to wait for them."""
        if self.received and number == signal.SIGTERM:
            return  # spark-submit's JVM passes on a signal that we may have had ourselves
        self.received = True
        # This thread's connection to the JVM may be in the middle of a call.
        with suppress(Exception), ThreadPoolExecutor(1) as other_thread:
            other_thread.submit(self._cancel)
        raise KeyboardInterrupt


def ignoring_errors(action: Callable[..., object], *arguments: object) -> None:
    """For a clean-up in the JVM, which may be what failed."""
    with suppress(Exception):
        action(*arguments)
