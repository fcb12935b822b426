import os
import subprocess
import time

import pytest

from kmeans_parallel.cli import class_archive as module
from kmeans_parallel.cli.class_archive import ARCHIVE, ARCHIVED, PREFIX, class_archive
from scripts.standalone import SPARK_HOME, wait_until

[JAR] = (SPARK_HOME / "jars").glob("ivy-*.jar")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.delenv("KMEANS_PARALLEL_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "a cache"))
    return tmp_path / "a cache" / "kmeans-parallel"


def java(archive, *options):
    command = ["java", *archive.java_options, *options, "-jar", JAR, "-version"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_a_run_leaves_an_archive_for_the_next_and_a_damaged_one_is_ignored(
    spark, cache, monkeypatch
):
    monkeypatch.setattr(module, "MANY_NEW", 100)
    for name in f"{PREFIX}unused", "java-theirs":
        (cache / name).mkdir(parents=True)
        (cache / name / ARCHIVED).touch()
        os.utime(cache / name, (0, time.time() - module.UNUSED_SECONDS - 1))
    with class_archive([JAR]) as first:
        printed = java(first)
        first.update(spark._jvm.System.getProperty("java.home"), str(JAR))
    wait_until((first.folder / ARCHIVED).exists)
    assert {each.name for each in cache.iterdir()} == {first.folder.name, "java-theirs"}
    with class_archive([JAR]) as second:
        assert "ivy.Main source: shared objects file" in java(second, "-Xlog:class+load")
        (second.folder / ARCHIVE).unlink()
        (second.folder / ARCHIVE).write_bytes(b"damaged" * 1000)
        assert java(second) == printed


def test_there_is_none_without_a_cache(monkeypatch):
    monkeypatch.setenv("KMEANS_PARALLEL_CACHE", os.devnull)
    with class_archive([JAR]) as archive:
        assert archive is None
