"""PySpark's daemon, for local commands, but silent about the broken pipe of a stopped task.

When one task refuses its rows, Spark closes the sockets of all, and each would print a traceback.
"""

import sys
from contextlib import suppress
from typing import Any

from pyspark import daemon

_worker = daemon.worker


def worker(*arguments: Any) -> int:
    with suppress(BrokenPipeError):
        return _worker(*arguments)
    return 1


def report_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
    """The socket's file fails once more when it is collected."""
    if not isinstance(unraisable.exc_value, BrokenPipeError):
        sys.__unraisablehook__(unraisable)


if __name__ == "__main__":
    daemon.worker = worker  # type: ignore[assignment]
    sys.unraisablehook = report_unraisable
    daemon.manager()
