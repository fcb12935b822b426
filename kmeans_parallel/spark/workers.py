"""Cuts the time that a Python worker spends between tasks. docs/speed.md has the figures."""

import gc
import sys
from functools import cache
from zipimport import zipimporter


def reduce_task_overhead() -> None:
    _reduce_overhead(len(sys.modules))


@cache
def _reduce_overhead(modules: int) -> None:
    """Runs once for each number of imported modules. Each chore takes as long as a late pass."""
    # After every task, a worker's garbage collection would walk the objects of pandas and SciPy.
    gc.collect()
    gc.freeze()
    # Before every task, older Sparks make each of these list its archive again. Python remakes
    # any that an import needs.
    for path, finder in list(sys.path_importer_cache.items()):
        if isinstance(finder, zipimporter):
            del sys.path_importer_cache[path]
