"""The SparkSession of a command: the one that spark-submit set up, or a local one."""

import atexit
import logging
import os
import re
import shlex
import shutil
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from threading import Event, Thread
from typing import Any
from urllib.parse import unquote, urlsplit

import pyspark
from pyspark import SparkFiles
from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession

from kmeans_parallel.cli.class_archive import class_archive
from kmeans_parallel.cli.interrupts import ignoring_errors
from kmeans_parallel.errors import KMeansError
from kmeans_parallel.spark.failures import JVM_ERRORS
from kmeans_parallel.spark.internals.session import forward_signals_of_jvm, jvm, start_jvm
from kmeans_parallel.store.secrets import redact

log = logging.getLogger(__name__)


CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def running() -> SparkSession | None:
    """The caller's session, whichever thread made it. It is not ours to stop."""
    try:
        return SparkSession.active()
    except PySparkRuntimeError:
        return None


@contextmanager
def attach(
    master: str | None, properties: Mapping[str, str], verbose: bool
) -> Iterator[SparkSession]:
    """A session in the JVM that spark-submit has started, which is left as it was found."""
    if master or properties:
        log.warning("spark-submit decides the master and the Spark properties; ours are unused.")
    spark, log4j = SparkSession.builder.getOrCreate(), jvm().org.apache.logging.log4j
    set_level = log4j.core.config.Configurator.setRootLevel
    with ExitStack() as undo:
        if not spark.conf.get("spark.log.level", None):
            undo.callback(ignoring_errors, set_level, log4j.LogManager.getRootLogger().getLevel())
            set_level(log4j.Level.WARN if verbose else log4j.Level.OFF)
        # That JVM outlives us, and would log its shutdown after our last line.
        atexit.register(
            ignoring_errors, log4j.core.config.Configurator.setAllLevels, "", log4j.Level.OFF
        )
        # A scheduler signals the JVM, which would exit with no word to us.
        forward = f"import os; os.kill({os.getpid()}, {signal.SIGTERM:d})"
        with suppress(*JVM_ERRORS):
            undo.callback(ignoring_errors, forward_signals_of_jvm([sys.executable, "-c", forward]))
        undo.callback(ignoring_errors, spark.stop)
        yield spark


@contextmanager
def start(
    master: str | None, properties: Mapping[str, str], verbose: bool
) -> Iterator[SparkSession]:
    java_home = os.environ.get("JAVA_HOME")
    if not (java := Path(java_home, "bin", "java") if java_home else shutil.which("java")):
        raise KMeansError("Spark needs Java 17 or later. Install it, or set JAVA_HOME.")
    builder = SparkSession.builder.appName("kmeans-parallel")
    master = master or properties.get("spark.master", "local[*]")
    with class_archive([Path(java), _spark_home() / "jars"]) as archive:
        options = _java_options(properties, verbose) + (archive.java_options if archive else [])
        settings: dict[str, Any] = {**_properties(master, options), **properties}
        with nullcontext() if verbose else _without_banner(settings | {"spark.master": master}):
            spark = builder.config(map=settings).master(master).getOrCreate()
        try:
            yield spark
        finally:
            ignoring_errors(spark.stop)
            if archive:
                with suppress(Exception):  # the JVM may be what failed
                    ask = jvm().System.getProperty
                    archive.update(ask("java.home"), ask("java.class.path"))


@contextmanager
def _without_banner(settings: Mapping[str, str]) -> Iterator[None]:
    """What the JVM prints while Spark starts is shown only if that fails. The rest passes."""
    (source, sink), banner, started = os.pipe(), list[str](), Event()

    def forward() -> None:
        with open(source, errors="replace") as lines:
            for line in lines:
                sys.stderr.write(line) if started.is_set() else banner.append(line)

    (reader := Thread(target=forward, daemon=True)).start()
    try:
        with open(sink, "wb"):
            start_jvm(settings, sink)
        yield
    except Exception:
        reader.join(1)
        sys.stderr.writelines(map(redact, banner))
        raise
    started.set()


def is_alive(spark: SparkSession) -> bool:
    with suppress(Exception):
        return bool(spark.conf.get("spark.master"))
    return False


def shipped_file(spark: SparkSession, name: str) -> Path:
    """Where the driver finds a file of --files. In client mode, YARN leaves it where it was."""
    for uri in map(urlsplit, str(spark.conf.get("spark.yarn.dist.files", "")).split(",")):
        if uri.scheme == "file" and name == (uri.fragment or Path(unquote(uri.path)).name):
            return Path(unquote(uri.path))
    return Path(SparkFiles.get(name))


def _spark_home() -> Path:
    return Path(os.environ.get("SPARK_HOME") or Path(pyspark.__file__).parent)


def _java_options(given: Mapping[str, str], verbose: bool) -> list[str]:
    logging_setup = Path(__file__).with_name("log4j2.properties").as_uri()
    quiet = [] if verbose else [f"-Dlog4j2.configurationFile={logging_setup}"]
    # ParallelGC takes a tenth off a short command, but the JVM will not start if another is set.
    site = Path(os.environ.get("SPARK_CONF_DIR") or _spark_home() / "conf")
    texts = [
        each.read_text(errors="replace")
        for each in site.glob("*")
        if os.access(each, os.R_OK) and each.is_file()
    ]
    chosen = re.search(
        r"-XX:\+Use\w+GC\b", " ".join([*given.values(), *os.environ.values(), *texts])
    )
    return quiet if chosen else ["-XX:+UseParallelGC", *quiet]


def _properties(master: str, java_options: Sequence[str]) -> dict[str, str]:
    properties = {
        "spark.driver.defaultJavaOptions": shlex.join(java_options),
        "spark.driver.memory": f"{_driver_megabytes()}m",
        "spark.driver.maxResultSize": "4g",
        "spark.ui.showConsoleProgress": "false",
        # It records a call site for each column, which takes seconds on a wide table.
        "spark.python.sql.dataFrameDebugging.enabled": "false",
    }
    if not master.startswith("local"):
        return properties
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    return properties | {
        "spark.ui.enabled": "false",
        "spark.python.daemon.module": "kmeans_parallel.spark.daemon",
        "spark.python.unix.domain.socket.enabled": "true",
    }


def _driver_megabytes() -> int:
    """The JVM only decodes Parquet; the rest of the memory is better spent caching blocks."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for file in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # "max" is no limit
            limits.append(int(Path(file).read_text()))
    return max(min(min(limits) // 2**20 // 3, 3072 + 512 * (os.cpu_count() or 1)), 512)
