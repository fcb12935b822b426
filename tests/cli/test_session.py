"""Commands in a process of their own, as spark-submit or a shell starts them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from kmeans_parallel.cli import session
from kmeans_parallel.store.models import load_quantizer
from scripts.standalone import SPARK_HOME

JOBS = Path(__file__).parents[2] / "jobs"
SUBMIT = [
    SPARK_HOME / "bin" / "spark-submit",
    "--master",
    "local[2]",
    "--conf",
    "spark.ui.enabled=false",
]


def test_a_users_script_keeps_its_logs_and_encrypted_storage_gets_no_plain_copy(shell):
    shell.put(x=[0, 1, 10, 11])
    scratch, script = shell.folder / "scratch", shell.folder / "script.py"
    script.write_text(f"""
import logging, pathlib, runpy, sys
from pyspark.sql import SparkSession

def look(record):
    assert not list(pathlib.Path({str(scratch)!r}).rglob("kmeans-parallel-*"))

watcher = logging.Handler()
watcher.addFilter(look)
logging.getLogger("kmeans_parallel").addHandler(watcher)
sys.argv = {shell.argv("fit --features x --k 2 --rounds 1 --distributed")}
runpy.run_path({str(JOBS / "fit.py")!r}, run_name="__main__")  # a call of exit would end it here
jvm = SparkSession.builder.getOrCreate()._jvm
jvm.org.apache.logging.log4j.LogManager.getLogger("theirs").warn("still logging")
""")
    settings = [
        "--conf",
        "spark.io.encryption.enabled=true",
        "--conf",
        f"spark.local.dir={scratch}",
    ]
    ended = subprocess.run([*SUBMIT, *settings, script], capture_output=True, text=True, check=True)
    assert "working on the executors" in ended.stdout and "still logging" in ended.stderr
    assert sorted(load_quantizer(shell.model).centers.ravel()) == [0.5, 10.5]


@pytest.mark.spark35
def test_sigterm_to_spark_submit_is_an_interruption(shell):
    shell.put(x=np.random.default_rng(0).random(1000))
    outcome = shell.folder / "outcome.json"
    argv = shell.argv(
        "fit --features x --k 200 --init k-means++ --distributed --outcome-file", outcome
    )
    command = [*SUBMIT, JOBS / "fit.py", *argv[1:]]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as job:
        next(line for line in job.stdout if "center 3 of" in line)
        job.terminate()
        job.communicate()
    assert (job.returncode, json.loads(outcome.read_text())["outcome"]) == (130, "interrupted")


def test_a_site_may_choose_the_collector_and_the_jvms_errors_show(shell):
    shell.put(x=[0, 1])
    shell.plant("conf/spark-defaults.conf").write_text("spark.driver.extraJavaOptions -XX:+UseG1GC")
    where = "reflect('java.lang.Thread', 'dumpStack') != ''"  # which prints to standard error
    command = [sys.executable, "-m", "kmeans_parallel", *shell.argv("fit --features x --k 1")]
    environment = os.environ | {"SPARK_CONF_DIR": str(shell.folder / "conf")}
    ended = subprocess.run(
        [*command, "--where", where], env=environment, capture_output=True, text=True
    )
    assert ended.returncode == 0 and "Stack trace" in ended.stderr


def test_a_command_prints_no_banner_and_with_quiet_nothing(shell):
    shell.put(x=[0, 1])
    command = [
        sys.executable,
        "-m",
        "kmeans_parallel",
        *shell.argv("fit --features x --k 1 --quiet"),
    ]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (ended.stdout, ended.stderr) == ("", "")


@pytest.mark.parametrize(("limit", "is_bound"), [(3 * 2**30, True), ("max", False)])
def test_the_heap_fits_a_container(tmp_path, monkeypatch, limit, is_bound):
    (tmp_path / "memory.max").write_text(f"{limit}\n")
    monkeypatch.setattr(session, "CONTAINER_LIMITS", [tmp_path / "memory.max"])
    assert (session._driver_megabytes() <= 1024) == is_bound
