"""S3, HDFS and YARN on loopback, and Spark's connectors for them and for table formats."""
