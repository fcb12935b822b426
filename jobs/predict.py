"""spark-submit jobs/predict.py OPTIONS: the same as `kmeans-parallel predict OPTIONS`."""

from kmeans_parallel.cli.main import run_job

if __name__ == "__main__":
    run_job("predict")
