"""Every use of Spark's private APIs, and every check of its version.

tests/spark/test_internals.py and the other tests marked spark35 run these on each supported Spark.
"""
