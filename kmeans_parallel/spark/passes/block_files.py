"""A fit's blocks on an executor's local disk, memory-mapped one at a time.

    kmeans-parallel-<fit>/<partition>-<token>/profile
                                             /<block>/rows
                                             /<block>/<slot>.<key>     the block's cache

A partition's folder gets its name only once it is whole, and the token ties the caches to this one
writing of it: another may hold the same rows in another order.
"""

import errno
import os
import pickle
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from uuid import uuid4

import numpy as np
import pyarrow as pa
from scipy import sparse

from kmeans_parallel.core.data.matrices import Array, Rows, stored_values
from kmeans_parallel.core.data.points import Block, sort_blocks
from kmeans_parallel.core.data.profile import Profile
from kmeans_parallel.errors import KMeansError

PREFIX = "kmeans-parallel-"
STALE_SECONDS = 3600  # a fit that has run no pass for this long is over, or can read again


class LostBlocks(Exception):
    """This executor has no whole copy of the partition."""


@dataclass(frozen=True)
class PartitionFiles:
    fit: str
    partition: int

    def write(self, blocks: Iterable[Block], profile: Callable[[], Profile]) -> None:
        """Replaces any earlier copy. `profile` is asked for once the blocks are written."""
        home = self._home()
        _sweep_stale(home.parent)
        draft = home / f"draft-{uuid4().hex}"
        try:
            home.mkdir(mode=0o700, exist_ok=True)
            draft.mkdir()
            count = 0
            for count, block in enumerate(blocks, 1):
                (draft / str(count)).mkdir()
                _write_arrays(draft / str(count) / "rows", _arrays_of(block))
            (draft / "profile").write_bytes(pickle.dumps((count, replace(profile(), moments=None))))
            for older in self._copies():
                shutil.rmtree(older, ignore_errors=True)
            draft.rename(home / f"{self.partition}-{uuid4().hex}")
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise KMeansError(
                f"An executor's local disk, {home.parent}, has no room for its share of the "
                "features. Give spark.local.dir more space, add executors, or fit on a --sample."
            ) from error
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def open(self) -> tuple[Profile, Iterator[Block]]:
        try:
            folder = self._copies()[0]
            count, profile = pickle.loads((folder / "profile").read_bytes())
            os.utime(folder.parent)
        except (IndexError, OSError, EOFError, pickle.UnpicklingError) as error:
            raise LostBlocks from error
        return profile, (_read_block(folder / str(number + 1)) for number in range(count))

    def open_sorted(self, locate: Callable[[Rows], Array]) -> tuple[Profile, Iterator[Block]]:
        """Sorts the partition by region first, unless that has been done."""
        profile, blocks = self.open()
        if (first := next(blocks, None)) and first.regions is None:
            self.write(sort_blocks(chain([first], blocks), locate), lambda: profile)
        return self.open()

    def _home(self) -> Path:
        disks = local_disks()
        return disks[self.partition % len(disks)] / f"{PREFIX}{self.fit}"

    def _copies(self) -> list[Path]:
        return sorted(self._home().glob(f"{self.partition}-*"))


@dataclass(frozen=True)
class FileCache:
    folder: Path

    def get(self, slot: str, key: str) -> Mapping[str, Array] | None:
        return _read_arrays(self.folder / f"{slot}.{key}")

    def put(self, slot: str, key: str, arrays: Mapping[str, Array]) -> None:
        draft = self.folder / f"{slot}.draft-{uuid4().hex}"
        try:
            for older in self.folder.glob(f"{slot}.*"):
                older.unlink()
            _write_arrays(draft, arrays)
            draft.rename(self.folder / f"{slot}.{key}")
        except OSError:  # a full disk makes the next pass slower, and nothing worse
            draft.unlink(missing_ok=True)


def local_disks() -> list[Path]:
    """The executor's own scratch folders, which Spark removes when the application ends."""
    return [Path(folder) for folder in os.environ["SPARK_LOCAL_DIRS"].split(",")]


def remove_fit(fit: str) -> None:
    for disk in local_disks():
        shutil.rmtree(disk / f"{PREFIX}{fit}", ignore_errors=True)


def _sweep_stale(disk: Path) -> None:
    for home in disk.glob(f"{PREFIX}*"):
        with suppress(OSError):
            touched = max(path.stat().st_mtime for path in [home, *home.iterdir()])
            if time.time() - touched > STALE_SECONDS:
                shutil.rmtree(home)


def _arrays_of(block: Block) -> dict[str, Array]:
    arrays = {"values": stored_values(block.rows), "ids": block.ids}
    if sparse.issparse(block.rows):
        arrays |= {"columns": block.rows.indices, "starts": block.rows.indptr}
        arrays["shape"] = np.array(block.rows.shape)
    if (block.weights != 1).any():
        arrays["weights"] = block.weights
    optional = {"classes": block.classes, "regions": block.regions}
    return arrays | {name: array for name, array in optional.items() if array is not None}


def _read_block(folder: Path) -> Block:
    arrays = _read_arrays(folder / "rows")
    if arrays is None:
        raise LostBlocks
    rows, ids = arrays["values"], arrays["ids"]
    if "shape" in arrays:
        rows = sparse.csr_array((rows, arrays["columns"], arrays["starts"]), tuple(arrays["shape"]))
    weights = arrays.get("weights", np.broadcast_to(1.0, len(ids)))
    return Block(
        rows, weights, ids, arrays.get("classes"), arrays.get("regions"), FileCache(folder)
    )


def _write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """As one row of Arrow lists. The format ends in a footer, so a cut file does not open."""
    columns = [
        pa.LargeListArray.from_arrays(np.array([0, array.size]), array.reshape(-1))
        for array in arrays.values()
    ]
    shapes = {name: " ".join(map(str, array.shape)) for name, array in arrays.items()}
    batch = pa.record_batch(columns, names=list(arrays), metadata=shapes)
    with pa.ipc.new_file(str(path), batch.schema) as file:
        file.write_batch(batch)


def _read_arrays(path: Path) -> dict[str, Array] | None:
    try:
        with pa.memory_map(str(path)) as mapped:
            batch = pa.ipc.open_file(mapped).get_batch(0)
    except (OSError, pa.ArrowInvalid):
        return None
    return {
        name.decode(): batch[name.decode()]
        .values.to_numpy(zero_copy_only=False)
        .reshape(*map(int, shape.split()))
        for name, shape in batch.schema.metadata.items()
    }
