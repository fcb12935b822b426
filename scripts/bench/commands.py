"""Whole commands on one machine, Spark's start included, without and with the class archive."""

import os
import shutil
import subprocess
import sys
import time
from functools import partial

from workloads import OUT, Table, timed

from kmeans_parallel.cli.class_archive import ARCHIVE

HOME = OUT / "commands"
GENERATE = "generate --output lake --rows 1000000 --dims 16 --k 50"
COMMANDS = (
    "fit --input lake --features x* --k 50 --model model",
    "predict --input lake --model model --output labelled",
    "versions --model model",
)
SPARK_ALONE = "import pyspark.sql as s; s.SparkSession.builder.getOrCreate().range(1).count()"


def seconds_of(*command):
    return timed(partial(subprocess.run, command, cwd=HOME, check=True, capture_output=True))[0]


def run(commands, cache):
    os.environ["KMEANS_PARALLEL_CACHE"] = str(cache)
    return [seconds_of("kmeans-parallel", *command.split()) for command in commands]


if __name__ == "__main__":
    shutil.rmtree(HOME, ignore_errors=True)
    HOME.mkdir(parents=True)
    _, *plain = run([GENERATE, *COMMANDS], os.devnull)
    run(COMMANDS[1:2], cache := HOME / "cache")
    while not any(cache.rglob(ARCHIVE)):
        time.sleep(1)
    for folder in "model", "labelled":
        shutil.rmtree(HOME / folder)
    archived = run(COMMANDS, cache)
    table = Table("commands", "command", "seconds", "with the class archive")
    table.add(
        "Spark alone, counting one row", f"{seconds_of(sys.executable, '-c', SPARK_ALONE):.1f}", ""
    )
    for command, *times in zip(COMMANDS, plain, archived, strict=True):
        table.add(command.split()[0], *(f"{each:.1f}" for each in times))
