"""A standalone Spark cluster on loopback, and drivers on it whose processes can be killed.

The fault tests and scripts/kills.py share it. Run as a program, this file is such a driver.
"""

import io
import json
import logging
import os
import pickle
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import redirect_stdout, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

import pyspark
from pyspark import cloudpickle
from pyspark.sql import SparkSession

from kmeans_parallel.cli.main import main

SPARK_HOME = Path(pyspark.__file__).parent
PATIENCE_SECONDS = 600
HOSTS = ("127.0.0.1", "localhost")  # Spark speculates only on a host of another name

ENVIRONMENT = {
    "SPARK_HOME": str(SPARK_HOME),
    "SPARK_LOCAL_IP": "127.0.0.1",
    "PYSPARK_PYTHON": sys.executable,
    "JDK_JAVA_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",  # these JVMs live briefly
}
SETTINGS = {
    "spark.cores.max": "2",
    "spark.executor.cores": "1",
    "spark.executor.memory": "600m",
    "spark.scheduler.minRegisteredResourcesRatio": "1",
    "spark.scheduler.maxRegisteredResourcesWaitingTime": f"{PATIENCE_SECONDS}s",
    "spark.locality.wait": "1s",
    "spark.sql.shuffle.partitions": "2",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}


class Cluster:
    """A master and two workers, with room for two applications of two executors each."""

    def __init__(self, folder: Path, environment: Mapping[str, str] | None = None) -> None:
        self.folder, self._daemons = folder, []
        self.environment = {**os.environ, **ENVIRONMENT, **(environment or {})}
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.url = f"spark://127.0.0.1:{port}"
        self._start("master", "master.Master", f"--host 127.0.0.1 --port {port}")
        wait_until(lambda: "elected leader" in (folder / "master" / "log").read_text())
        for host in HOSTS:
            self._start(host, "worker.Worker", f"--host {host} --cores 2 --memory 2g {self.url}")

    def close(self) -> None:
        for daemon in self._daemons:
            kill([*descendants(daemon.pid), daemon.pid])
            daemon.wait()

    def executors(self, application: str) -> list[int]:
        family = {
            pid: line for each in self._daemons for pid, line in descendants(each.pid).items()
        }
        return [pid for pid, line in family.items() if f"--app-id {application}" in line]

    def block_files(self) -> list[Path]:
        return sorted(self.folder.glob("*/spark-*/*/blockmgr-*/kmeans-parallel-*/*/*/*"))

    def _start(self, name: str, role: str, flags: str) -> None:
        home = self.folder / name
        home.mkdir(parents=True)
        own = {
            "SPARK_LOCAL_DIRS": str(home),
            "SPARK_WORKER_DIR": str(home / "work"),
            "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false "
            "-Dspark.deploy.maxExecutorRetries=-1",
        }
        command = [SPARK_HOME / "bin" / "spark-class", f"org.apache.spark.deploy.{role}"]
        command += ["--webui-port", "0", *flags.split()]
        self._daemons.append(_spawn(command, home, self.environment | own))


class Driver:
    """One application, in a process of its own, that runs commands and waits at each log line."""

    def __init__(self, cluster: Cluster, settings: Mapping[str, str] | None = None) -> None:
        self._cluster = cluster
        self.log: list[str] = []  # of the last command
        home = cluster.folder / f"driver-{time.time_ns()}"
        home.mkdir()
        own = {"spark.master": cluster.url, "spark.local.dir": str(home)}
        self._pipe, theirs = Pipe()
        with theirs:
            command = [sys.executable, __file__, str(theirs.fileno())]
            command.append(json.dumps({**SETTINGS, **own, **(settings or {})}))
            self.process = _spawn(command, home, cluster.environment, [theirs.fileno()])
        self.application = self.call(lambda spark: spark.sparkContext.applicationId)

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def run(self, *argv: object, at: Mapping[str, Callable[[], object]] | None = None) -> dict:
        """The command's result. Each fault in `at` strikes at the first line that it matches."""
        faults, self.log = dict(at or {}), []

        def strike(line: str) -> None:
            self.log.append(line)
            for pattern in [each for each in faults if re.match(each, line)]:
                faults.pop(pattern)()

        words = [*map(str, argv), "--json"]
        try:
            result = self.call(words, strike)
        except (EOFError, ConnectionError):
            result = {"outcome": "killed"}
        assert not faults, f"{list(faults)} never came: {self.log}, {result}"
        return result

    def call(self, request: object, on_log: Callable[[str], None] = lambda line: None):
        """Has the driver run a command's words, or a function of its SparkSession."""
        self._pipe.send_bytes(cloudpickle.dumps(request))
        while self._pipe.poll(PATIENCE_SECONDS):
            kind, value = self._pipe.recv()
            if kind == "answer":
                return value
            on_log(value)
            self._pipe.send(None)
        raise TimeoutError(f"The driver hangs after {self.log[-1:]}")

    def executors(self) -> list[int]:
        return self._cluster.executors(self.application)

    def await_executors(self) -> None:
        def registered(spark: SparkSession) -> int:
            return spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() - 1

        wait_until(lambda: len(self.executors()) == self.call(registered) == len(HOSTS))

    def python_workers(self, executor: int) -> list[int]:
        """The processes that run an executor's tasks, which a daemon forks."""
        return [pid for child in descendants(executor) for pid in descendants(child)]

    def close(self) -> None:
        """SIGKILL, for both its Python and its JVM."""
        if self.alive:
            kill([self.process.pid, *descendants(self.process.pid)])
            self.process.wait()


def descendants(ancestor: int) -> dict[int, str]:
    """The command line of each live process below this one."""
    table = subprocess.check_output(["ps", "-Aww", "-o", "pid=,ppid=,stat=,args="], text=True)
    rows = [line.split(None, 3) for line in table.splitlines()]

    def below(parent: int) -> dict[int, str]:
        children = {int(r[0]): r[-1] for r in rows if int(r[1]) == parent and r[2][0] != "Z"}
        return children | {pid: line for each in children for pid, line in below(each).items()}

    return below(ancestor)


def kill(pids: Iterable[int], how: int = signal.SIGKILL) -> int:
    """Returns how many of them were there to be signalled."""
    count = 0
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, how)
            count += 1
    return count


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.3)


def _spawn(command: list, home: Path, environment: Mapping[str, str], fds: Iterable[int] = ()):
    with (home / "log").open("w") as log:
        return subprocess.Popen(
            command, cwd=home, env=environment, stdout=log, stderr=log, pass_fds=tuple(fds)
        )


class _Server(logging.Handler):
    def __init__(self, pipe: Connection, spark: SparkSession) -> None:
        super().__init__()
        self._pipe, self._spark = pipe, spark

    def emit(self, record: logging.LogRecord) -> None:
        self._pipe.send(("log", record.getMessage()))
        self.serve()

    def serve(self) -> None:
        """Answers requests until it is told to go on."""
        while request := pickle.loads(self._pipe.recv_bytes()):
            answer = request(self._spark) if callable(request) else _result_of(request)
            self._pipe.send(("answer", answer))


def _result_of(words: list[str]) -> dict:
    with redirect_stdout(io.StringIO()) as printed:
        main(words)
    return json.loads(printed.getvalue())


if __name__ == "__main__":
    session = SparkSession.builder.config(map=json.loads(sys.argv[2])).getOrCreate()
    server = _Server(Connection(int(sys.argv[1])), session)
    logging.getLogger("kmeans_parallel").addHandler(server)
    server.serve()
