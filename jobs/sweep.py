"""spark-submit jobs/sweep.py OPTIONS: the same as `kmeans-parallel sweep OPTIONS`."""

from kmeans_parallel.cli.main import run_job

if __name__ == "__main__":
    run_job("sweep")
