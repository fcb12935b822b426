"""The one interface between the algorithms and the engines that hold the data.

A pass is a pure function of a block's rows and its own arguments. What it leaves in the block's
cache only makes the next pass faster, so an engine may lose a cache, or run a block twice.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeVar

import numpy as np

from kmeans_parallel.core.data.matrices import Array, Rows, slices, stack, take

R = TypeVar("R")

BLOCK_ROWS = 2**18
BLOCK_VALUES = 2**22


class BlockCache(Protocol):
    """Per-row arrays kept between passes. A slot holds one entry, valid only for its key."""

    def get(self, slot: str, key: str) -> Mapping[str, Array] | None: ...

    def put(self, slot: str, key: str, arrays: Mapping[str, Array]) -> None: ...


class MemoryCache:
    def __init__(self) -> None:
        self._slots: dict[str, tuple[str, Mapping[str, Array]]] = {}

    def get(self, slot: str, key: str) -> Mapping[str, Array] | None:
        held_key, arrays = self._slots.get(slot, (None, None))
        return arrays if held_key == key else None

    def put(self, slot: str, key: str, arrays: Mapping[str, Array]) -> None:
        self._slots[slot] = (key, arrays)


@dataclass(frozen=True)
class Block:
    rows: Rows  # (n, d)
    weights: Array  # (n,) float64
    ids: Array  # (n,) uint64: each row's identity, from which its random numbers come
    classes: Array | None = None  # (n,) a number for each row's known group, such as its label
    regions: Array | None = None  # (n,) ascending, once the points are sorted by region
    cache: BlockCache = field(default_factory=MemoryCache)

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, index: Array) -> "Block":
        classes, regions = (None if a is None else a[index] for a in (self.classes, self.regions))
        return Block(take(self.rows, index), self.weights[index], self.ids[index], classes, regions)

    def in_order(self) -> "Block":
        """In an order that no partitioning changes."""
        return self.take(np.argsort(self.ids, kind="stable"))

    @staticmethod
    def join(blocks: Sequence["Block"]) -> "Block":
        classes = [block.classes for block in blocks if block.classes is not None]
        return Block(
            stack([block.rows for block in blocks]),
            np.concatenate([block.weights for block in blocks]),
            np.concatenate([block.ids for block in blocks]),
            np.concatenate(classes) if classes else None,
        )


class Points(Protocol):
    """A set of weighted rows, at least one, in blocks."""

    def fold(self, work: Callable[[Block], R], result_bytes: int = 0) -> R:
        """Run `work` on every block and merge the results, in any order.

        `result_bytes` is a result's rough size, so that an engine can merge large ones early.
        """
        ...

    def sorted_by(self, locate: Callable[[Rows], Array]) -> "Points":
        """The same rows with their `regions`, in blocks that each hold few of them."""
        ...


def merge(left: Any, right: Any) -> Any:
    """Results merge with `+`, tuples of them item by item, and None stands for no result."""
    if left is None or right is None:
        return right if left is None else left
    if isinstance(left, tuple):
        return tuple(map(merge, left, right))
    return left + right


def merge_all(results: Iterable[Any]) -> Any:
    merged = None
    for result in results:
        merged = merge(merged, result)
    return merged


@dataclass(frozen=True)
class MemoryPoints:
    blocks: Sequence[Block]

    @classmethod
    def of(cls, rows: Rows, weights: Array | None = None) -> "MemoryPoints":
        """The rows of one matrix, each identified by its position."""
        count = rows.shape[0]
        weights = np.ones(count) if weights is None else np.asarray(weights, np.float64)
        ids = np.arange(count, dtype=np.uint64)
        return cls(
            [Block(rows[span], weights[span], ids[span]) for span in slices(count, BLOCK_ROWS)]
        )

    def fold(self, work: Callable[[Block], R], result_bytes: int = 0) -> R:
        return merge_all(map(work, self.blocks))

    def sorted_by(self, locate: Callable[[Rows], Array]) -> "MemoryPoints":
        return MemoryPoints(list(sort_blocks(self.blocks, locate)))


def sort_blocks(blocks: Iterable[Block], locate: Callable[[Rows], Array]) -> Iterator[Block]:
    """Sorts dense rows by region, holding one new block at a time. Orders wait in the caches."""
    located, sizes = [], Counter[int]()
    for block in blocks:
        regions = locate(block.rows).astype(np.uint16)
        order = np.argsort(regions, kind="stable")
        found: Mapping[str, Array] = {"order": order, "regions": regions[order]}
        block.cache.put("sorting", "", found)
        located.append((block, block.cache.get("sorting", "") or found))
        sizes.update(dict(enumerate(np.bincount(regions).tolist())))
        most = min(BLOCK_ROWS, BLOCK_VALUES // block.rows.shape[1])
    for edges in _region_ranges(sizes, most) if located else ():
        pending, size = [], 0
        for block, kept in located:
            span = slice(*kept["regions"].searchsorted(np.array(edges, np.uint16)))
            pending.append((block, kept["order"][span], kept["regions"][span]))
            if (size := size + len(pending[-1][1])) >= most:
                yield _gathered(pending)
                pending, size = [], 0
        if size:
            yield _gathered(pending)


def _region_ranges(sizes: Mapping[int, int], most: int) -> Iterator[tuple[int, int]]:
    """Runs of regions that hold at most so many rows, or else are one region."""
    start = size = 0
    for region in range(len(sizes)):
        if size and size + sizes[region] > most:
            yield start, region
            start, size = region, 0
        size += sizes[region]
    yield start, len(sizes)


def _gathered(parts: Sequence[tuple[Block, Array, Array]]) -> Block:
    """A block of the given places in others, which have these regions. Rows are copied once."""
    blocks, indexes, regions = zip(*parts, strict=True)
    order = np.argsort(joined := np.concatenate(regions), kind="stable")
    places = np.split(np.argsort(order), np.cumsum(list(map(len, indexes)))[:-1])
    dtype = np.result_type(*{block.rows.dtype for block in blocks})
    rows, rest = np.empty((len(order), blocks[0].rows.shape[1]), dtype), []
    for block, index, place in zip(blocks, indexes, places, strict=True):
        rows[place] = take(block.rows, index)
        rest.append(replace(block, rows=block.rows[:, :0]).take(index))
    return replace(Block.join(rest).take(order), rows=rows, regions=joined[order].astype(np.int32))


def count_rows(block: Block) -> tuple[int, float]:
    return len(block), float(block.weights.sum())


def as_list(block: Block) -> list[Block]:
    """Wraps a copy of the block with an empty cache. Folding this collects all the blocks."""
    return [replace(block, cache=MemoryCache())]
