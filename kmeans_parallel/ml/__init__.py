"""The estimator and the model for `pyspark.ml`."""
