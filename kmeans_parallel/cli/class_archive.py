"""A Java class archive (AppCDS) in the user's cache, which spares a JVM loading Spark's classes.

Each run lists the classes that it loads. If many are new, a background process, which is this file
run as a program, makes the archive anew. Java ignores an archive that does not fit.
"""

import fcntl
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from tempfile import NamedTemporaryFile

ARCHIVE, ARCHIVED = "classes.jsa", "classes.txt"
PREFIX = "kmeans-parallel-classes-"  # only such folders are ever removed
MANY_NEW = 1000  # of about 20,000
UNUSED_SECONDS = 35 * 24 * 3600  # longer than a monthly job's pause


@dataclass(frozen=True)
class ClassArchive:
    folder: Path
    loaded: Path  # where this run's JVM lists its classes

    @property
    def java_options(self) -> list[str]:
        options = [f"-XX:DumpLoadedClassList={self.loaded}"]
        if (self.folder / ARCHIVE).exists():
            # Its remarks on an archive that does not fit would go to standard output.
            options += [f"-XX:SharedArchiveFile={self.folder / ARCHIVE}", "-Xlog:cds*=off"]
        return options

    def update(self, java_home: str, class_path: str) -> None:
        if len({*_classes(self.loaded)} - {*_classes(self.folder / ARCHIVED)}) >= MANY_NEW:
            command = [sys.executable, "-m", __name__, str(self.folder), java_home, class_path]
            nowhere = subprocess.DEVNULL
            with self.loaded.open() as loaded:
                subprocess.Popen(command, stdin=loaded, stdout=nowhere, stderr=nowhere)


@contextmanager
def class_archive(installed: Iterable[Path]) -> Iterator[ClassArchive | None]:
    """For these files of Java and Spark, as they are now. None if there is nowhere to keep it."""
    try:
        stamps = repr([(str(each.resolve()), each.stat().st_mtime) for each in installed])
        folder = _cache().absolute() / f"{PREFIX}{sha256(stamps.encode()).hexdigest()[:16]}"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.utime(folder)
        is_own = folder.stat().st_uid == os.getuid()  # the JVM will run what it holds
    except (OSError, RuntimeError):  # the second: a user with no home
        is_own = False
    with NamedTemporaryFile(suffix=".txt") as loaded:
        yield ClassArchive(folder, Path(loaded.name)) if is_own else None


def _cache() -> Path:
    if chosen := os.environ.get("KMEANS_PARALLEL_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kmeans-parallel")


def _classes(listing: Path) -> list[str]:
    return _entries(listing.read_text()) if listing.exists() else []


def _entries(text: str) -> list[str]:
    """The whole lines, without the numbers that only other class loaders' classes need."""
    lines = text.split("\n")[:-1]
    return [line.partition(" id: ")[0] for line in lines if " source: " not in line]


def _build(folder: Path, loaded: list[str], java_home: str, class_path: str) -> None:
    with (folder / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # a later run will add what this one had
        classes = dict.fromkeys([*_classes(folder / ARCHIVED), *loaded])
        (folder / "draft.txt").write_text("".join(f"{each}\n" for each in classes))
        command = [f"{java_home}/bin/java", "-Xshare:dump", "-cp", class_path]
        command += ["-XX:SharedClassListFile=draft.txt", "-XX:SharedArchiveFile=draft.jsa"]
        if not subprocess.run(command, cwd=folder).returncode:
            (folder / "draft.jsa").replace(folder / ARCHIVE)
        (folder / "draft.jsa").unlink(missing_ok=True)
        (folder / "draft.txt").replace(folder / ARCHIVED)  # so that a failure is not repeated


def _remove_unused(cache: Path) -> None:
    for archive in cache.glob(f"{PREFIX}*/{ARCHIVED}"):
        with suppress(OSError):
            if time.time() - archive.parent.stat().st_mtime > UNUSED_SECONDS:
                shutil.rmtree(archive.parent)


if __name__ == "__main__":
    os.nice(19)
    _remove_unused(Path(sys.argv[1]).parent)
    _build(Path(sys.argv[1]), _entries(sys.stdin.read()), *sys.argv[2:])
