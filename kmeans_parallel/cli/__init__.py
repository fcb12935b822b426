"""The command line, which `spark-submit` jobs share."""
