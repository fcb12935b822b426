"""The algorithms, in NumPy and SciPy. Nothing here knows of Spark, files or the command line."""
