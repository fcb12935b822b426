"""Kills executors, Python workers and drivers at random moments, and checks that nothing is lost.

    scripts/run python -m scripts.kills [--on disk|s3|delta]

Every fit must end with the centers of an undisturbed one, and every predict with each row
labelled once by the current version. A killed driver's command is run again by a new driver.
"""

import argparse
import random
import time
from collections import Counter
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Timer

import numpy as np

from scripts.nightly import Nightly
from scripts.platforms.nightly import NightlyOnS3, NightlyToDelta
from scripts.platforms.packages import connector_settings
from scripts.platforms.s3 import S3
from scripts.standalone import Cluster, Driver, kill

PLAN = {
    ("Python worker", "fit"): 3,
    ("Python worker", "predict"): 2,
    ("executor", "fit"): 2,
    ("executor", "predict"): 2,
    ("driver", "fit"): 2,
    ("driver", "predict"): 4,
}


class Trials:
    def __init__(self, cluster: Cluster, job: Nightly, rng: random.Random, settings: dict) -> None:
        self.cluster, self.job, self.rng, self.settings = cluster, job, rng, settings
        self.driver = Driver(cluster, settings)
        self.driver.run(*job.fit)
        self.centers = job.centers()
        job.check_predict(self.driver.run(*job.predict))
        self.seconds = {"fit": 10.0, "predict": 10.0}  # that a run lasts; a miss corrects it

    def close(self) -> None:
        self.driver.close()

    def attempt(self, victim: str, command: str) -> str | None:
        """Where the command had got to when the victim died, or None if the kill missed."""
        if command == "predict":  # a new version, so that labels left over would show
            self.driver.run(*self.job.fit, "--max-iter", 0, "--warm-start", "--no-distributed")
        self.driver.await_executors()
        words, struck = getattr(self.job, command), []

        def strike() -> None:
            if self._kill(victim):
                struck.append((self.driver.log or ["opening the input"])[-1])

        timer = Timer(self.rng.uniform(0, self.seconds[command]), strike)
        started = time.monotonic()
        timer.start()
        result = self.driver.run(*words)
        in_time = bool(struck) or result["outcome"] == "killed"
        timer.cancel()
        timer.join()
        if not in_time:
            self.seconds[command] = time.monotonic() - started

        if not self.driver.alive:
            # What readers see until the rerun.
            np.testing.assert_allclose(self.job.centers(), self.centers, rtol=1e-9)
            self.job.labelled()
            self.driver = Driver(self.cluster, self.settings)
            result = self.driver.run(*words)
        if command == "fit":
            self.job.check_fit(result, self.centers)
        else:
            self.job.check_predict(result)
        return struck[0] if in_time else None

    def _kill(self, victim: str) -> bool:
        if victim == "driver":
            self.driver.close()
            return True
        pids = self.driver.executors()
        if victim == "Python worker":
            pids = self.driver.python_workers(self.rng.choice(pids))
            return bool(kill(pids))  # all of one executor's, since only one of them is at work
        return bool(kill([self.rng.choice(pids)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", type=int, default=0, help="of the victims' order and the delays")
    parser.add_argument("--times", type=int, default=1, help="to go through the 15 kills")
    parser.add_argument("--on", choices=("disk", "s3", "delta"), default="disk")
    parser.add_argument("--rows", type=int, default=100_000)
    arguments = parser.parse_args()
    rng, started = random.Random(arguments.seed), time.monotonic()
    plan = list(Counter(PLAN).elements()) * arguments.times
    rng.shuffle(plan)
    with TemporaryDirectory() as scratch, ExitStack() as stack:
        folder, make = Path(scratch), {"disk": Nightly, "delta": NightlyToDelta}.get(arguments.on)
        settings = {} if arguments.on == "disk" else connector_settings(folder / "warehouse")
        if not make:
            s3 = stack.enter_context(closing(S3(folder / "s3")))
            make, settings = partial(NightlyOnS3, s3=s3), settings | s3.settings
        cluster, job = (
            stack.enter_context(closing(Cluster(folder))),
            make(folder, arguments.rows, 8),
        )
        with closing(Trials(cluster, job, rng, settings)) as trials:
            for number, (victim, command) in enumerate(plan, 1):
                while (moment := trials.attempt(victim, command)) is None:
                    pass
                print(f"{number:>3}  {victim:<14}{command:<8}after: {moment}", flush=True)
    print(f"{len(plan)} kills, nothing lost, in {time.monotonic() - started:.0f} s")


if __name__ == "__main__":
    main()
