"""spark-submit jobs/fit.py OPTIONS: the same as `kmeans-parallel fit OPTIONS`."""

from kmeans_parallel.cli.main import run_job

if __name__ == "__main__":
    run_job("fit")
