"""The default fit on the million token vectors, as k grows: large_k.py [K...]"""

import logging
import resource
import sys
import time

from real_vectors import REAL
from workloads import Table, session

from kmeans_parallel import KMeans


def main(ks):
    spark, tokens, lines = session(), REAL["tokens"], []
    KMeans(k=1024, distributed=True).fit(tokens.scaled(1).frame(spark))
    handler, logger = logging.Handler(), logging.getLogger("kmeans_parallel")
    handler.addFilter(lines.append)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    headings = "seconds", "before the last pass", "driver's CPU", "driver's peak MB", "mean cost"
    table = Table("large_k", "k", *headings)
    for k in ks:
        started, busy = time.time(), time.thread_time()
        summary = KMeans(k=k).fit(tokens.frame(spark)).summary
        seconds = time.time() - started, lines[-1].created - started, time.thread_time() - busy
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # in KiB on Linux
        figures = (f"{each:.0f}" for each in (*seconds, peak))
        table.add(f"{k:,}", *figures, f"{summary.trainingCost / tokens.rows:.4f}")


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or [4096, 16_384, 65_536])
