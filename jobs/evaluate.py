"""spark-submit jobs/evaluate.py OPTIONS: the same as `kmeans-parallel evaluate OPTIONS`."""

from kmeans_parallel.cli.main import run_job

if __name__ == "__main__":
    run_job("evaluate")
