"""Timing the phases of a fit, and reporting the progress of long ones."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeAlias

log = logging.getLogger(__name__)

SECONDS = 2

Listener: TypeAlias = Callable[[str], None]
_listeners: ContextVar[tuple[Listener, ...]] = ContextVar("listeners", default=(log.info,))


def report_progress(message: str, *values: object) -> None:
    for listener in _listeners.get():
        listener(message % values if values else message)


@contextmanager
def listening(*listeners: Listener, muted: bool = False) -> Iterator[None]:
    """Tells these too of this thread's progress, or if `muted` these alone."""
    token = _listeners.set(listeners if muted else (*_listeners.get(), *listeners))
    try:
        yield
    finally:
        _listeners.reset(token)


@dataclass
class Stopwatch:
    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start


class ProgressLog:
    """Logs a line every few seconds at most, so a quick step logs nothing."""

    def __init__(self) -> None:
        self._last = time.monotonic()

    def __call__(self, message: str) -> None:
        if time.monotonic() - self._last > SECONDS:
            self._last = time.monotonic()
            report_progress(message)
