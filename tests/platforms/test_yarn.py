"""The deployment page's own commands, on YARN and HDFS."""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from kmeans_parallel import KMeansModel
from kmeans_parallel.cli.main import main
from kmeans_parallel.spark.filesystem import HadoopFiles
from scripts.platforms.packages import ROOT, SPARK_JARS
from scripts.standalone import kill, wait_until

pytestmark = pytest.mark.platforms

PAGE = (ROOT / "docs" / "deploying.md").read_text()
CLUSTER, CLIENT = re.findall(r"```sh\n(spark-submit --master yarn.*?)\n```", PAGE, re.DOTALL)
CLUSTER_WITH_ZIP = CLIENT.replace("--master yarn", "--master yarn --deploy-mode cluster")
SITE = {
    "spark.yarn.jars": f"local:{SPARK_JARS}/*",
    # The two small nodes never have room for the executors that conf/cluster.properties asks for.
    "spark.scheduler.minRegisteredResourcesRatio": "0",
    "spark.yarn.report.interval": "200ms",
    "spark.ui.enabled": "false",
}


class Yarn:
    def __init__(self, hadoop, spark):
        self.hadoop, self.files = hadoop, HadoopFiles(spark)
        self.home = f"{hadoop.url}/user/{spark.sparkContext.sparkUser()}"

    def start(self, command, job, flags="", **settings):
        environment = os.environ | self.hadoop.environment | {"job": job}
        environment["SPARK_SUBMIT_OPTS"] = " ".join(f"-D{n}={v}" for n, v in SITE.items())
        more = "".join(f"--conf {name}={value} " for name, value in settings.items())
        command = command.replace("--files", f"{more}--files") + f" {flags}"
        self._log = tempfile.NamedTemporaryFile("w+")  # noqa: SIM115
        self.files.delete(f"{self.home}/runs")
        return subprocess.Popen(
            ["bash", "-c", command], cwd=ROOT, env=environment, stdout=self._log, stderr=self._log
        )

    def finish(self, process, job):
        """The outcome file, YARN's final status and its number of attempts."""
        process.wait(600)
        print(Path(self._log.name).read_text())
        wait_until(lambda: not self.hadoop.containers())
        outcome = json.loads(self.files.read(f"{self.home}/runs/{job}.json"))
        assert (process.returncode == 0) == (outcome["exit_status"] == 0)
        # A killed executor's blocks go with the application's folder, soon after its containers.
        wait_until(lambda: not self.blocks())
        return outcome, *self.hadoop.last_application()

    def run(self, command, job, flags="", **settings):
        return self.finish(self.start(command, job, flags, **settings), job)

    def blocks(self):
        return list(self.hadoop.folder.glob("**/kmeans-parallel-*"))

    def versions(self, model):
        return self.files.list(f"{self.home}/{model}/versions")


@pytest.fixture(scope="module")
def yarn(hadoop, spark):
    subprocess.run([ROOT / "scripts" / "bundle"], check=True)
    yarn = Yarn(hadoop, spark)
    lake = "--output", f"{yarn.home}/lake", "--rows", "20000", "--days", "2", "--spread", "6"
    assert main(["generate", *lake]) == 0
    model = "--model", f"{yarn.home}/models/segments"
    assert main(["fit", "--input", lake[1], *model, "--features", "x*", "--k", "50"]) == 0
    return yarn


QUICK = {("client", "predict")}  # without Hadoop's native library, a node unpacks an archive slowly


@pytest.mark.parametrize(
    ("mode", "job"),
    [
        pytest.param(mode, job, marks=[pytest.mark.slow] * ((mode, job) not in QUICK))
        for mode in ("client", "cluster")
        for job in ("fit", "sweep", "evaluate", "predict")
    ],
)
def test_the_commands_run_as_printed(yarn, spark, mode, job):
    yarn.files.delete(f"{yarn.home}/labelled")
    outcome, *status = yarn.run(CLIENT if mode == "client" else CLUSTER, job)
    assert (outcome["exit_status"], outcome["rows"], status) == (0, 20_000, ["SUCCEEDED", 1])
    if job == "predict":
        assert spark.read.parquet(f"{yarn.home}/labelled").count() == 20_000


def test_a_refusal_fails_the_application(yarn):
    outcome, status, _ = yarn.run(CLUSTER_WITH_ZIP, "fit", "--input nowhere/")
    assert (outcome["outcome"], status) == ("refused", "FAILED")


def test_a_fit_that_is_held_back_is_not_fitted_again_by_the_second_attempt(yarn):
    outcome, *status = yarn.run(CLUSTER_WITH_ZIP, "fit", "--min-cluster-share 0.9 --model held")
    assert (outcome["outcome"], status) == ("held back", ["FAILED", 2])
    assert yarn.versions("held") == [outcome["version"]]


def test_the_second_attempt_resumes_to_the_same_model_and_publishes_once(yarn):
    flags = "--k 30 --features x0,x1 --max-iter 25 --tol 0 --distributed --checkpoint-seconds 0"
    small = {"spark.executor.instances": 2, "spark.executor.cores": 1}
    small |= {
        f"spark.{role}.memory{part}": "1g"
        for role in ("driver", "executor")
        for part in ("", "Overhead")
    }
    process = yarn.start(CLUSTER, "fit", f"{flags} --model killed", **small)
    wait_until(
        lambda: yarn.files.glob(f"{yarn.home}/killed/checkpoints/*/00000[3-9]*") or process.poll()
    )
    assert yarn.blocks()
    assert kill(
        pid for pid, line in yarn.hadoop.containers().items() if "ApplicationMaster" in line
    )
    outcome, *status = yarn.finish(process, "fit")
    assert status == ["SUCCEEDED", 2] and outcome["resumed_at_iteration"] >= 3
    assert yarn.versions("killed") == [outcome["version"]]

    paths = "--input", f"{yarn.home}/lake", "--model", f"{yarn.home}/undisturbed"
    assert main(["fit", *paths, *flags.split()]) == 0
    killed, undisturbed = (KMeansModel.load(f"{yarn.home}/{n}") for n in ("killed", "undisturbed"))
    np.testing.assert_allclose(killed.clusterCenters(), undisturbed.clusterCenters(), rtol=1e-9)
