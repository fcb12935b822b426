"""Log records on standard error: one live line on a terminal, plain lines under a scheduler."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from kmeans_parallel.store.secrets import redact


class _Redacting(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


class _LiveLine(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        columns = (
            SpinnerColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
        )
        console = Console(stderr=True)
        self.display = Progress(*columns, console=console, transient=True, refresh_per_second=5)
        self._task = self.display.add_task("", total=None)

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.WARNING:
            self.display.update(self._task, description=self.format(record))
        else:
            self.display.console.print(self.format(record), markup=False, style="yellow")


@contextmanager
def showing_progress() -> Iterator[None]:
    live = _LiveLine() if sys.stderr.isatty() else None
    handler = live or logging.StreamHandler()
    handler.setFormatter(_Redacting(None if live else "%(asctime)s %(levelname)s %(message)s"))
    logger = logging.getLogger("kmeans_parallel")
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    # With no handler there, Py4J prints a traceback for each call that is interrupted.
    logging.root.addHandler(quiet := logging.NullHandler())
    if live:
        live.display.start()
    try:
        yield
    finally:
        logger.setLevel(level)
        logger.removeHandler(handler)
        logging.root.removeHandler(quiet)
        if live:
            live.display.stop()
