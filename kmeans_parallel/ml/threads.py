"""Passes over rows in this process's memory, a block to a core."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from kmeans_parallel.core.data.matrices import Array, Rows
from kmeans_parallel.core.data.points import Block, R, merge_all, sort_blocks

T = TypeVar("T")


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def core_count() -> int:
    """As many as BLAS may use, so that a Spark task, or the user's own limit, gets no more."""
    return min((each["num_threads"] for each in _blas().info()), default=os.cpu_count() or 1)


def on_all_cores(work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """The results in order. NumPy releases the GIL, so more than the products is shared."""
    if len(items) < 2 or (cores := core_count()) < 2:
        yield from map(work, items)
        return
    with _blas().limit(limits=1), ThreadPoolExecutor(cores) as threads:
        yield from threads.map(work, items)


@dataclass(frozen=True)
class ThreadedPoints:
    blocks: Sequence[Block]

    def fold(self, work: Callable[[Block], R], result_bytes: int = 0) -> R:
        return merge_all(on_all_cores(work, self.blocks))

    def sorted_by(self, locate: Callable[[Rows], Array]) -> "ThreadedPoints":
        cores = core_count()
        shares = [self.blocks[start::cores] for start in range(cores)]
        parts = on_all_cores(lambda blocks: list(sort_blocks(blocks, locate)), shares)
        return ThreadedPoints([block for part in parts for block in part])
